import subprocess
import sys

from conftest import engines_in, run, wait_for

PYTHON = [sys.executable, "-W", "ignore::DeprecationWarning", "-c"]
FORKS = """
import gc, os, signal, sys, gymnasium, psutil

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0

def play():
    return [envs.step([2, 0])[0].tobytes() for _ in range(3)]

def play_as_expected():
    assert play() == expected

def drop():
    global envs
    del envs
    gc.collect()

envs = gymnasium.make_vec("crlmaze:CRLMaze-v0", 2, threads=2)
in_child(lambda: None)
envs.reset(seed=0), play()
expected = play()
envs.reset(seed=0), play()
helpers = set(psutil.Process().children())
for work in (lambda: None, lambda: envs.close(), drop, play_as_expected):
    in_child(work)
play_as_expected()
assert set(psutil.Process().children()) == helpers
"""
KILLED_PARENT = """
import os, signal, sys, gymnasium
env = gymnasium.make("crlmaze:CRLMaze-v0")
env.reset()
if os.fork():
    os.kill(os.getpid(), signal.SIGKILL)
sys.stdin.read()
"""


def test_a_child_may_end_close_drop_or_play_its_parents_environment(private_tmp):
    folder, environment = private_tmp
    assert run([*PYTHON, FORKS], env=environment) == ""
    assert not engines_in(folder) and not any(folder.iterdir())


def test_a_living_child_does_not_keep_its_dead_parents_engines(private_tmp):
    folder, environment = private_tmp
    command = [*PYTHON, KILLED_PARENT]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as parent:
        assert parent.wait(60) == -9
        assert wait_for(lambda: not engines_in(folder) and not any(folder.iterdir()), 20)
