"""Strategies that are tested with several networks."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import forget_code, game, smoke

from crlmaze.agent.hardware import choose_hardware
from crlmaze.config.parts import STRATEGIES
from crlmaze.envs.batch import Batch
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.errors import InputError
from crlmaze.runs import evaluate as evaluate_run
from crlmaze.runs import records
from crlmaze.runs import train as train_run
from crlmaze.runs.identity import training_identity
from crlmaze.strategies.switching import Switching, SwitchingPolicy
from crlmaze.wad.build import compile_scenario

PACKAGE = """
from crlmaze.strategies.switching import Switching
from .actions import always

class Mine(Switching):
    def after_update(self, rollout):
        self.state.update(networks=[always(self.learner.network, a) for a in (2, 0)], cues=1)

    @staticmethod
    def chooser(cues):
        return lambda frame: cues
"""
HELPER = """
def always(network, action):
    weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    weights["policy.3.bias"][action] = 1e9
    return weights
"""


def test_nothing_passes_between_episodes_or_across_the_batch():
    episodes = []

    def chooser(cues):
        episodes.append(cues)
        return lambda frame: cues.append(frame) or 0

    with Batch(game("texture"), 2, "160x120") as batch:
        policy = SwitchingPolicy(batch, [lambda frames: [0] * len(frames)], chooser, cues=[])
        play_test_episodes(batch, policy, 1, episodes=3, seed=0)
    assert [len(frames) for frames in episodes] == [250] * 3
    assert all(frame.base is None for frames in episodes for frame in frames)


def test_each_frame_gets_the_action_of_the_network_that_it_chose():
    networks = [lambda frames: frames[:, 1], lambda frames: -frames[:, 1]]
    starting = SimpleNamespace(starting=True)
    policy = SwitchingPolicy(starting, networks, lambda _: lambda frame: frame[0], None)
    assert policy(np.array([[1, 5], [0, 6], [1, 7]])) == [-5, 6, -7]
    with pytest.raises(InputError, match="must return 0 to 1"):
        policy(np.array([[-1, 0]] * 3))


def test_a_missing_chooser_is_refused_before_training():
    with pytest.raises(InputError, match="needs a static method chooser"):
        Switching(None, None)


def test_a_users_package_is_trained_tested_and_hashed(tmp_path, scenario):
    (tmp_path / "__init__.py").write_text(PACKAGE)
    (tmp_path / "actions.py").write_text(HELPER)
    kind, folder = f"{tmp_path}/__init__.py:Mine", tmp_path / "run"
    with pytest.raises(InputError, match="pass the --config that names it"):
        STRATEGIES.require_configured(kind)

    experiment = smoke(strategy_settings={"mine": {"class": kind}})
    job, hardware = experiment.job("texture", "mine"), choose_hardware("cpu")
    short = compile_scenario(scenario("{episode_tics: 40, maps: [{}]}"))
    train_run.train(job, short, 0, folder, hardware, checkpoint_seconds=99)
    evaluate_run.evaluate(folder, job, short, experiment.config.evaluation, hardware)
    # The second network only turns.
    assert (folder / records.MATRIX).read_text().endswith("1,1,-40.0\n")
    assert torch.load(folder / "weights/map1-kept.pt").keys() == {"networks", "cues"}

    (tmp_path / "actions.py").write_text(HELPER.replace("1e9", "1e8"))
    forget_code()
    assert training_identity(job, short).stamp.code != records.RunRecord.read(folder).stamp.code
