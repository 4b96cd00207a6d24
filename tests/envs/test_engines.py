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
from crlmaze.envs.vizdoom import watchdog
from crlmaze.errors import EngineError, InputError
from crlmaze.wad.build import compile_scenario

ACTIONS = np.random.default_rng(0).choice(3, (60, 2), p=[0.2, 0.2, 0.6])
OWNER = """
import time
from crlmaze.envs.batch import Batch
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario
batch = Batch(compile_scenario(load_scenario("texture")), 4)
batch.start(1, range(4))
time.sleep(100)
"""


def outcome(batch, disturb=lambda: None):
    batch.start(2, [1, 2])
    for step, actions in enumerate(ACTIONS):
        if step == 30:
            disturb()
        batch.step(actions)
    return batch.frames.tobytes(), batch.returns, batch.pickups


@pytest.fixture(scope="module")
def bystander():
    with Batch(game("texture"), 2) as batch:
        yield batch


@pytest.fixture(scope="module")
def expected(bystander):
    return outcome(bystander)


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_an_engine_that_dies_or_hangs_is_replaced_and_nothing_changes(sign, expected, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 3)
    with Batch(game("texture"), 2) as batch:
        batch.start(1, [0, 0])
        pid = batch.engines[0].pid
        assert outcome(batch, lambda: os.kill(pid, sign)) == expected
        assert batch.engines[0].pid != pid and not psutil.pid_exists(pid)


def test_engines_start_from_several_threads():
    for _ in range(8):
        # Wakes the BLAS thread pool, whose fork handler is not safe to run twice at once.
        np.ones((300, 300)) @ np.ones((300, 300))
        with Batch(game("texture"), 2, threads=2) as batch:
            batch.start(1, [1, 1])
            assert np.array_equal(*batch.frames)


def test_an_engine_that_cannot_start_says_why():
    with Batch(game("texture"), 1) as batch:
        vizdoom = batch.engines[0]._launcher.with_name("vizdoom")
        program = vizdoom.read_bytes()
        vizdoom.unlink()
        vizdoom.write_bytes(program.replace(b"libm.so.6", b"libX.so.6"))
        vizdoom.chmod(0o755)
        with pytest.raises(EngineError, match=r"3 times in a row: .* cannot open shared object"):
            batch.start(1, [0])


def test_an_episode_replays_whatever_the_engine_did_meanwhile(bystander, expected):
    outcome(batch := bystander)
    episodes = batch.episodes
    batch.start(3, [8, 9])
    batch.step([0, 0])
    batch.play(episodes)
    assert (batch.frames.tobytes(), batch.returns, batch.pickups) == expected
    assert any(count for pickups in batch.pickups for count in pickups.values())


def test_stepping_lets_go_of_the_core(bystander):
    before = os.sched_getaffinity(0)
    # From all cores, since an earlier step that kept its core would have left us only one.
    os.sched_setaffinity(0, range(os.cpu_count()))
    allowed = os.sched_getaffinity(0)
    outcome(bystander)
    after = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before)
    assert after == allowed


def test_a_batch_knows_where_its_episodes_stand(scenario):
    with Batch(compile_scenario(scenario("episode_tics: 8\nmaps: [{}]")), 1) as batch:
        batch.start(1, [0])
        stages = [(batch.starting, batch.finished)]
        for _ in range(2):
            batch.step([0])
            stages.append((batch.starting, batch.finished))
        assert stages == [(True, False), (False, False), (False, True)]
        with pytest.raises(InputError, match="episodes are over"):
            batch.step([0])
    with pytest.raises(EngineError, match="closed"):
        batch.start(1, [0])


@pytest.mark.parametrize("group", [False, True])
@pytest.mark.parametrize(
    ("sign", "started"),
    [(signal.SIGKILL, 2), (signal.SIGKILL, 4), (signal.SIGTERM, 4), (signal.SIGINT, 3)],
)
def test_nothing_outlives_its_owner_and_others_are_untouched(
    sign, started, group, private_tmp, tmp_path, bystander, expected
):
    folder, environment = private_tmp
    pids = [engine.pid for engine in bystander.engines]
    owner = subprocess.Popen(
        [sys.executable, "-c", OWNER], env=environment, cwd=tmp_path, start_new_session=True
    )
    engines = wait_for(lambda: len(found := engines_in(folder)) >= started and found)
    ids = [
        (line := engine.info["cmdline"])[line.index("+viz_instance_id") + 1] for engine in engines
    ]
    (os.killpg if group else os.kill)(owner.pid, sign)
    owner.wait(20)
    wait_for(lambda: not engines_in(folder) and not any(folder.iterdir()), 20)
    assert not [path for id in ids for path in Path("/dev/shm").glob(f"*{id}")]
    assert list(tmp_path.iterdir()) == [folder]
    assert outcome(bystander) == expected and [engine.pid for engine in bystander.engines] == pids


def test_stray_files_in_the_working_directory_do_not_change_the_game(
    tmp_path, monkeypatch, expected
):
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
