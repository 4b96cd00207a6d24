from itertools import islice
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import TINY, smoke

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.penalty import Penalty
from crlmaze.config import Experiment
from crlmaze.config.parts import STRATEGIES
from crlmaze.envs.batch import Batch
from crlmaze.errors import InputError
from crlmaze.runs.loop import Trainer
from crlmaze.strategies.agem import without_conflict
from crlmaze.strategies.base import Supervised
from crlmaze.strategies.packnet import FREE, PackNet, claim_largest
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario


class TwoWeights:
    """A learner whose importance is always [1, 9], so that sums can be done by hand."""

    def __init__(self):
        self.weights, self.penalty, self.updates, self.events = torch.zeros(2), Penalty(), 0, []
        self.random = np.random.default_rng(0)

    def squared_gradient(self, episodes):
        return torch.tensor([1.0, 9])

    def gradient_moment(self, objective, power, episodes):
        assert (objective(torch.tensor([1.0, 2, 0]), torch.tensor(3.0)).item(), power) == (14, 1)
        return torch.tensor([1.0, 9])

    def consolidate(self, anchor, stiffness):
        self.penalty.add(anchor, stiffness)
        self.note("consolidation")

    def note(self, event):
        self.events.append((self.updates, event))


def make(name, **options):
    kind = STRATEGIES.load(name)
    settings = kind.Settings(**Experiment().job("texture", name).options | options)
    return kind(TwoWeights(), settings)


def feed(strategy, rewards):
    for reward in rewards:
        strategy.learner.updates += 1
        strategy.learner.weights += 1
        strategy.after_update(SimpleNamespace(mean_reward=reward))
    return strategy.learner


@pytest.mark.parametrize(
    ("name", "options", "stiffness", "anchor"),
    [
        ("sup", {"strength": 2, "fisher_clip": 4}, [4, 16], 1.5),
        ("sup", {"strength": 2, "fisher_clip": 4, "terms": "first"}, [2, 8], 1),
        ("online_ewc", {"strength": 2, "fisher_clip": 4, "decay": 0.5}, [3, 12], 2),
        ("l2", {"pull": 3}, [3, 3], 2),
        ("mas", {"pull": 2}, [4, 36], 2),
    ],
)
def test_the_penalty_after_two_maps(name, options, stiffness, anchor):
    strategy = make(name, **options)
    for _ in range(2):
        learner = feed(strategy, [0])
        strategy.before_map_change()
    assert (learner.penalty.stiffness.tolist(), learner.penalty.anchor.tolist()) == (
        stiffness,
        [anchor] * 2,
    )


def test_static_consolidates_at_fixed_intervals():
    learner = feed(make("static", fisher_every=3), [0] * 7)
    assert learner.events == [(3, "consolidation"), (6, "consolidation")]


def test_unsup_consolidates_the_latest_saved_pair_once():
    options = {"short_window": 1, "long_window": 4, "threshold": -30, "fisher_every": 3}
    strategy = make("unsup", strength=2, fisher_clip=4, **options)
    # At update 2 nothing is saved yet. At 7, short minus long is 0 - 30. At 8 it is still low.
    learner = feed(strategy, [100, 0, 100, 40, 40, 40, 0, -99])
    assert learner.events == [(2, "alarm"), (7, "alarm"), (7, "consolidation")]
    assert (learner.penalty.anchor.tolist(), learner.penalty.stiffness.tolist()) == ([6, 6], [2, 8])


def test_synaptic_intelligence_by_hand():
    strategy = make("si", pull=3, damping=1)
    learner = strategy.learner
    learner.penalty.add(torch.ones(2), 2.0)
    # The loss's own gradients are [-4, 1] and [-2, 1], and both weights move by 1 at each step.
    for gradient in ([-6.0, -1], [-2.0, 1]):
        learner.gradient = torch.tensor(gradient)
        strategy.before_step(None)
        learner.weights += 1
        strategy.after_step(None)
    strategy.before_map_change()
    assert learner.penalty.stiffness.tolist() == pytest.approx([2 + 3 * 6 / (4 + 1), 2])


def test_agem_removes_only_the_part_that_conflicts():
    reference = torch.tensor([2.0, 0])
    assert without_conflict(torch.tensor([-3.0, 1]), reference).tolist() == [0, 1]
    assert without_conflict(torch.tensor([3.0, 1]), reference).tolist() == [3, 1]


def test_packnet_by_hand():
    weights, owners = torch.tensor([[0.1, -5, 1], [2, -3, 0.5]]), torch.full((2, 3), FREE)
    owners[0, 0] = 0
    claim_largest(weights, owners, task=1, share=0.4)
    assert weights.flatten().tolist() == pytest.approx([0.1, -5, 0, 0, -3, 0])
    assert owners.tolist() == [[0, 1, FREE], [FREE, 1, FREE]]
    memory = {"owners": {"w": owners}, "unshared": [{"b": 7}]}
    first, latest = (PackNet.network_for(task, {"w": weights, "b": 8}, memory) for task in (0, 1))
    assert (first["w"].count_nonzero(), first["b"], latest["w"].count_nonzero(), latest["b"]) == (
        1,
        7,
        3,
        8,
    )


def test_redo_recycles_dormant_units_and_leaves_the_outputs_as_they_were(batch):
    job = smoke(override={"every": 1, "dormant_below": 0, "activation": "relu"}).job(
        "texture", "redo"
    )
    made = Trainer(job, 0, batch, choose_hardware("cpu", "fp32"))
    learner, layer = made.learner, made.learner.network.convolutions[2]
    batch.start(1, [1, 3])
    frames = torch.from_numpy(batch.frames)
    with torch.no_grad():
        layer.bias[5] = -1e3
    moment = learner.optimiser.state[layer.weight]["exp_avg"] = torch.ones_like(layer.weight)
    before = learner.network.linear(learner.network.convolve(frames))
    was = learner.network.linear.bias.clone()
    made.strategy.after_update(SimpleNamespace(frames=frames[None]))
    kept = learner.network.linear.bias == was
    after = learner.network.linear(learner.network.convolve(frames))
    torch.testing.assert_close(after[:, kept], before[:, kept])
    assert layer.bias[5].abs() < 1 and not moment[5].any() and kept.sum() > 64
    assert not learner.network.linear.weight[:, 5::32].any()


def test_replays_reservoir_is_bounded_and_even():
    strategy = make("replay", capacity=200)
    for update in range(100):
        fields = dict.fromkeys(
            ["frames", "actions", "rewards", "ended", "logits", "values"],
            torch.full((2, 20), update),
        )
        strategy.after_update(SimpleNamespace(**fields))
    ages = [stored["actions"][0].item() for stored in strategy.state["stored"]]
    assert len(ages) == 200 and fmean(ages) == pytest.approx(49.5, abs=6)


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "tiny.yaml"
    path.write_text(TINY)
    with Batch(compile_scenario(load_scenario(path)), 2, "160x120") as batch:
        yield batch


def trainer(batch, name, seed=0):
    job = smoke(override={"learning_rate": 2e-4, "samples": 2, "replayed": 2, "capacity": 5}).job(
        "texture", name
    )
    return Trainer(job, seed, batch, choose_hardware("cpu"))


@pytest.mark.parametrize("name", ["naive", "static", "unsup"])
def test_only_sup_is_told_where_the_maps_change(batch, name):
    made = trainer(batch, name)
    assert set(vars(made.strategy)) == {"learner", "settings", "state"}
    vars(made.strategy)["before_map_change"] = lambda: pytest.fail("told of a change")
    assert [update.map for update in made.run()] == [1] * 4 + [2] * 4
    assert not isinstance(made.strategy, Supervised)
    assert not hasattr(made.learner.settings, "updates")


def test_a_strategy_cannot_keep_state_that_a_checkpoint_would_lose():
    with pytest.raises(InputError, match=r"keep 'best' in self\.state"):
        make("naive").best = 0


def test_torchs_generator_is_seeded_for_strategies(batch):
    def draws(seed):
        return [torch.rand(()).item() for _ in islice(trainer(batch, "naive", seed).run(), 2)]

    assert draws(0) == draws(0) != draws(1) and len(set(draws(0))) == 2


def test_sup_estimates_on_the_map_that_is_ending(batch, monkeypatch):
    made, maps = trainer(batch, "sup"), []
    play = made.learner.play
    monkeypatch.setattr(
        made.learner, "play", lambda *given: maps.append(batch.episodes[0].map) or play(*given)
    )
    assert [update.update for update in made.run() if update.event] == [4]
    assert maps == [1] * 5 + [2] * 4


def test_multienv_plays_all_maps_at_once(batch):
    updates = trainer(batch, "multienv").run()
    assert next(updates).map is None
    assert sorted(episode.map for episode in batch.episodes) == [1, 2]


def test_the_same_start_study_shares_initial_weights(batch):
    study = smoke(strategy_settings={"same": {"like": "sup", "class": "sup_same_start"}})
    same = Trainer(study.job("texture", "same"), 5, batch, choose_hardware("cpu"))
    assert torch.equal(same.learner.weights, trainer(batch, "sup", seed=0).learner.weights)
