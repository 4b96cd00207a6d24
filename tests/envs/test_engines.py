import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import engines_in, game, wait_for

from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.cores import available_cores
from crlmaze.envs.vizdoom import watchdog
from crlmaze.errors import EngineError, InputError
from crlmaze.wad.build import compile_scenario

ACTIONS = np.random.default_rng(0).choice(3, (60, 2), p=[0.2, 0.2, 0.6])
OWNER = """
import gymnasium, time
envs = gymnasium.make_vec("crlmaze:CRLMaze-v0", 4)
envs.reset()
time.sleep(100)
"""


def outcome(batch, disturb=lambda: None):
    batch.start(2, [1, 2])
    for step, actions in enumerate(ACTIONS):
        if step == 30:
            disturb()
        batch.step(actions)
    return batch.frames.tobytes(), batch.returns


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_an_engine_that_dies_or_hangs_is_replaced_and_nothing_changes(sign, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 3)
    with Batch(game("texture"), 2) as batch:
        expected, pid = outcome(batch), batch.engines[0].pid
        assert outcome(batch, lambda: os.kill(pid, sign)) == expected
        assert batch.engines[0].pid != pid and not psutil.pid_exists(pid)


def test_engines_start_from_several_threads():
    for _ in range(8):
        # Wakes the BLAS thread pool, whose fork handler is not safe to run twice at once.
        np.ones((300, 300)) @ np.ones((300, 300))
        with Batch(game("texture"), 2, threads=2) as batch:
            batch.start(1, [1, 1])
            assert np.array_equal(*batch.frames)


def test_an_engine_that_cannot_start_gives_an_error():
    with Batch(game("texture"), 1) as batch, pytest.raises(EngineError, match="3 times"):
        vizdoom = batch.engines[0]._launcher.with_name("vizdoom")
        vizdoom.unlink()
        vizdoom.symlink_to("/bin/false")
        batch.start(1, [0])


def test_an_episode_replays_whatever_the_engine_did_meanwhile():
    with Batch(game("texture"), 2) as batch:
        expected, episodes = outcome(batch), batch.episodes
        batch.start(3, [8, 9])
        batch.step([0, 0])
        batch.play(episodes)
        assert (batch.frames.tobytes(), batch.returns) == expected
        assert len(os.sched_getaffinity(0)) == available_cores()


@pytest.mark.parametrize("group", [False, True])
@pytest.mark.parametrize(
    ("sign", "started"),
    [(signal.SIGKILL, 2), (signal.SIGKILL, 4), (signal.SIGTERM, 4), (signal.SIGINT, 3)],
)
def test_nothing_outlives_its_owner_and_others_are_untouched(
    sign, started, group, private_tmp, tmp_path
):
    folder, environment = private_tmp
    with Batch(game("texture"), 2) as other:
        expected, pids = outcome(other), [engine.pid for engine in other.engines]
        owner = subprocess.Popen(
            [sys.executable, "-c", OWNER], env=environment, cwd=tmp_path, start_new_session=True
        )
        engines = wait_for(lambda: len(found := engines_in(folder)) >= started and found)
        ids = [
            (line := engine.info["cmdline"])[line.index("+viz_instance_id") + 1]
            for engine in engines
        ]
        (os.killpg if group else os.kill)(owner.pid, sign)
        owner.wait(20)
        wait_for(lambda: not engines_in(folder) and not any(folder.iterdir()), 20)
        assert not [path for id in ids for path in Path("/dev/shm").glob(f"*{id}")]
        assert list(tmp_path.iterdir()) == [folder]
        assert outcome(other) == expected and [engine.pid for engine in other.engines] == pids


def test_stray_files_in_the_working_directory_do_not_change_the_game(tmp_path, monkeypatch):
    with Batch(game("texture"), 2) as batch:
        expected = outcome(batch)
    monkeypatch.chdir(tmp_path)
    for name in ("doom2.wad", "vizdoom", "_vizdoom.ini"):
        Path(name).write_text("not that")
    with Batch(game("texture"), 2) as batch:
        assert outcome(batch) == expected
    Path("_vizdoom.cfg").write_text("living_reward = 5")
    with pytest.raises(InputError, match=r"_vizdoom\.cfg"):
        Batch(game("texture"), 1)


def test_returns_beyond_the_engines_fixed_point_range(scenario):
    rich = compile_scenario(scenario("maps: [{tic_reward: 100}]"))
    with Batch(rich, 1) as batch:
        batch.start(1, [0])
        assert {batch.step([0])[0] for _ in range(200)} == {400}
        batch.play(batch.episodes)
        assert (batch.step([0]), batch.returns) == (400, [80_400])


def test_training_never_meets_a_test_episode():
    assert {seed % 2 for seed in episode_seeds(500, 3, Purpose.TEST)} == {0}
    assert {
        seed % 2 for purpose in list(Purpose)[1:] for seed in episode_seeds(99, 3, purpose)
    } == {1}
    assert episode_seeds(100, 3, Purpose.TEST)[:7] == episode_seeds(7, 3, Purpose.TEST)
