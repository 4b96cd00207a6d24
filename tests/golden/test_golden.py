"""What the benchmark computes. A failure here means that stored runs no longer describe it.

Either undo the change, or raise the revision of the part that changed (see docs/developing.md)
and renew the values with `python tests/golden/test_golden.py`.
"""

import hashlib
import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config import Experiment
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.envs.stream import EpisodeStream
from crlmaze.inputs import Layer
from crlmaze.runs.loop import Trainer
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

VALUES = Path(__file__).with_name("values.json")
SCENARIOS = ["light", "texture", "object", "all"]
STRATEGIES = [
    "naive",
    "sup",
    "static",
    "unsup",
    "multienv",
    "bank",
    "online_ewc",
    "l2",
    "mas",
    "replay",
]
SMALL = {
    **{"instances": 6, "rollout_steps": 4, "updates": 2, "precision": "fp32"},
    # Random actions, since rounding could turn a greedy one and so change the frames.
    **{"exploration": 1, "learning_rate": 1e-5, "resolution": "160x120"},
    **{"fisher_samples": 6, "fisher_every": 1, "samples": 6, "replayed": 2, "pull": 1},
    **{"short_window": 1, "long_window": 2, "threshold": 1000, "store_every": 1},
}


def scripted_play(scenario):
    """Each map's frames and returns over an episode's end, in a stream of training episodes."""
    actions = np.random.default_rng(0).choice(3, (260, 1), p=[0.2, 0.2, 0.6])
    outcomes = []
    with Batch(compile_scenario(load_scenario(scenario)), 1) as batch:
        for map in (1, 2, 3):
            games, seen = (
                EpisodeStream(batch, [map], 7, Purpose.TRAINING, map).start(),
                hashlib.sha256(),
            )
            for action in actions:
                seen.update(games.frames.tobytes())
                seen.update(games.step(action)[0].tobytes())
            outcomes.append([seen.hexdigest()[:16], *games.take_returns()])
    return outcomes


def small_batch():
    return Batch(compile_scenario(load_scenario("all")), 6, "160x120")


def trainer(batch, strategy):
    job = Experiment([Layer("golden", {"override": SMALL})]).job("all", strategy)
    return Trainer(job, 7, batch, choose_hardware("cpu", "fp32"))


def first_updates(batch, strategy):
    made = trainer(batch, strategy)
    network = made.learner.network
    start = {name: weight.detach().clone() for name, weight in network.named_parameters()}
    log = list(islice(made.run(), 4))
    moves = [w.detach() - start[name] for name, w in network.named_parameters() if w.dim() > 1]
    return {
        "events": [update.event for update in log],
        "rewards": [update.reward for update in log],
        "losses": [update.loss for update in log],
        "penalties": [update.penalty for update in log],
        "moves": [move.norm().item() for move in moves],
        "directions": [move.flatten()[:: move.numel() // 16][:16].tolist() for move in moves],
    }


def protocol(batch):
    """The statistics that a refresh gives a network that only walks, and its test returns."""
    learner = trainer(batch, "naive").learner
    network = learner.network
    with torch.no_grad():
        network.policy[3].bias[2] = 1e6
    policy = GreedyPolicy(network.state_dict(), learner.settings, choose_hardware("cpu", "fp32"))
    policy.refresh_statistics(EpisodeStream(batch, [2], 7, Purpose.REFRESH), 30)
    return {
        "statistics": [buffer[:4].tolist() for buffer in policy.network.buffers()],
        "returns": play_test_episodes(batch, policy, 1, 3, 7),
    }


@pytest.fixture(scope="module")
def golden():
    return json.loads(VALUES.read_text())


@pytest.fixture(scope="module")
def batch():
    with small_batch() as batch:
        yield batch


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_frames_and_rewards_exactly(golden, scenario):
    assert scripted_play(scenario) == golden["game"][scenario]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_first_updates_within_rounding(golden, batch, strategy):
    seen, expected = first_updates(batch, strategy), golden["training"][strategy]
    assert (seen["events"], seen["rewards"]) == (expected["events"], expected["rewards"])
    assert seen["losses"] == pytest.approx(expected["losses"], rel=0.02, abs=2e-3)
    assert seen["penalties"] == pytest.approx(expected["penalties"], rel=0.03)
    assert seen["moves"] == pytest.approx(expected["moves"], rel=0.01)
    directions = (torch.tensor(side["directions"]).flatten() for side in (seen, expected))
    assert torch.cosine_similarity(*directions, dim=0) > 0.99


def test_the_test_protocol(golden, batch):
    seen, expected = protocol(batch), golden["protocol"]
    assert seen["returns"] == expected["returns"]
    np.testing.assert_allclose(seen["statistics"], expected["statistics"], rtol=1e-3, atol=1e-5)


if __name__ == "__main__":
    with small_batch() as engines:
        values = {
            "game": {scenario: scripted_play(scenario) for scenario in SCENARIOS},
            "training": {strategy: first_updates(engines, strategy) for strategy in STRATEGIES},
            "protocol": protocol(engines),
        }
    VALUES.write_text(json.dumps(values, separators=(",", ":")) + "\n")
