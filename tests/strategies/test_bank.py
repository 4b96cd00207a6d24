"""Our strategy, and the rules that it plays by."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import game, seeded_network, smoke
from torch.utils._pytree import tree_leaves

from crlmaze.agent.a2c import A2C
from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.network import Network
from crlmaze.config import Experiment
from crlmaze.envs.batch import Batch
from crlmaze.inputs import Layer
from crlmaze.runs.checkpoints import load_weights, save_plain
from crlmaze.runs.loop import Trainer
from crlmaze.strategies.bank import Bank, packing, shapes, signatures
from crlmaze.strategies.base import Supervised
from crlmaze.wad.build import compile_scenario


def plain(*greys):
    return torch.tensor(greys, dtype=torch.uint8).view(-1, 1, 1, 1).repeat(1, 120, 160, 3)


def bank(**options):
    job = smoke(override={"precision": "fp32"}).job("texture", "bank")
    learner = A2C(job.training, 0, choose_hardware("cpu", "fp32"), fresh_games=None)
    return Bank(learner, Bank.Settings(**job.options | options))


def show(strategy, grey, earned=1):
    frames = plain(*[grey] * 12)[None]
    strategy.after_update(
        SimpleNamespace(frames=frames, rewards=torch.ones(1, 12), mean_reward=earned)
    )


def test_a_cell_counts_once_a_frame_however_few_its_pixels():
    frames = plain(0, 0, 255)
    frames[0, 0, 0] = 255
    counts = signatures.signature(frames)["counts"]
    # Black in six bands, twice. White in six bands once, and in the top one twice.
    assert sorted(counts[counts > 0].tolist()) == [1] * 5 + [2] * 7


def test_novelty_by_hand():
    known = {"counts": torch.tensor([500.0, 9.9, 0, 800]), "frames": 1000}
    seen = {"counts": torch.tensor([10.0, 10, 5, 0]), "frames": 10}
    # The second cell is just within the leeway. The third is allowed 0.01 of its 0.5.
    assert signatures.novelty(seen, known) == pytest.approx(0.49 / 2.5)


def test_the_recogniser_adds_up_an_episodes_evidence():
    choose = signatures.Recogniser([signatures.signature(plain(grey)) for grey in (0, 255)])
    assert [choose(frame) for frame in plain(255, 255, 0, 0, 0).numpy()][2::2] == [1, 0]


def test_packing_errs_by_half_a_level_in_the_large_layer_alone():
    network = seeded_network("selu", 0).state_dict()
    again = packing.unpack(packing.pack(network))
    large, rounded = network.pop("linear.weight"), again.pop("linear.weight")
    assert ((large - rounded).abs().amax(1) / large.abs().amax(1)).max() < 1.001 / 15
    torch.testing.assert_close(again, dict(network), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "most"), [("bank", 12), ("bank_shapes", 28)])
def test_all_that_is_kept_stays_within_four_networks(name, most):
    options = Experiment().job("texture", name).options
    with pytest.raises(ValueError, match=f"{most} fit"):
        bank(**options | {"contexts": most + 1})
    strategy = bank(**options)
    for grey in range(0, 8 * (most + 2), 8):
        show(strategy, grey)
    assert strategy.learner.events == ["alarm"] * (most + 1)
    assert len(strategy.state["networks"]) == most
    tensors = [leaf for leaf in tree_leaves(strategy.state) if torch.is_tensor(leaf)]
    kept = sum(tensor.untyped_storage().nbytes() for tensor in tensors)
    assert 3.9 < 1 + kept / strategy.learner.weights.nbytes < 4
    assert not any(tensor.shape[-3:] == (120, 160, 3) for tensor in tensors)


def test_a_context_keeps_its_average_and_gets_it_back():
    strategy = bank(store_every=1, averaging=0.75)
    bias = strategy.learner.network.linear.bias.detach()
    for value, grey in [(0, 0), (4, 0), (9, 0), (50, 255), (60, 255), (70, 0)]:
        bias.fill_(value)
        show(strategy, grey)
    # The average of 0 and 4 was stored. That with 9 had not been measured when the change came.
    assert bias.unique().tolist() == [1] and strategy.state["context"] == 0
    assert strategy.state["networks"][1]["linear.bias"].unique().tolist() == [50]
    assert strategy.learner.events == ["alarm", "alarm", "recall"]


@pytest.mark.parametrize(
    ("earnings", "players"),
    [([5], [3]), ([-9, 5], [1, 1]), ([-9, -1, -5], [1, 2, 1]), ([-1, -9, -5], [1, 2, 3])],
)
def test_a_new_context_starts_from_the_first_network_to_earn_or_else_the_best(earnings, players):
    strategy = bank(auditions=2)
    bias = strategy.learner.network.linear.bias.detach()
    for number in (1, 2, 3):
        bias.fill_(number)
        show(strategy, 40 * number)
    for earned, player in zip(earnings, players, strict=True):
        show(strategy, 255, earned)
        assert bias.unique().tolist() == [player]
    show(strategy, 255, -99)
    started_from = strategy.state["candidate"]["linear.bias"]
    assert bias.unique().tolist() == started_from.unique().tolist() == players[-1:]


def test_a_stored_network_has_its_own_statistics():
    strategy = bank(store_every=2, novelty=1)
    frames = torch.randint(256, (3, 1, 4, 120, 160, 3), generator=torch.manual_seed(0)).byte()
    for rollout in frames:
        strategy.after_update(SimpleNamespace(frames=rollout))
        strategy.learner.weights.mul_(2)
    stored, network = Bank.unpack(strategy.state["networks"][0]), Network()
    network.load_state_dict(stored)
    network.heads(torch.stack([network.linear(network.convolve(f)) for f in frames[1:, 0]]))
    torch.testing.assert_close(dict(network.state_dict()), stored, rtol=1e-3, atol=1e-4)


def test_one_setting_serves_all_scenarios():
    experiment = Experiment()
    for scenario in experiment.config.scenarios:
        job = experiment.job(scenario, "bank")
        assert job.options == experiment.job("gradual", "bank").options
        assert job.training == experiment.job(scenario, "unsup").training


def test_it_sees_changes_at_once_with_no_signal_and_no_steps_of_its_own(tmp_path):
    settings = {"rollout_steps": 6, "updates": 3, "store_every": 2}
    job = Experiment([Layer("test", {"override": settings})]).job("revisit", "bank")
    with Batch(game("revisit"), 20) as batch:
        whole, resumed = (Trainer(job, 100, batch, choose_hardware("cpu")) for _ in range(2))
        assert not isinstance(whole.strategy, Supervised)
        whole.learner._fresh_games = None
        updates = whole.run()
        log = list(islice(updates, 8))
        save_plain(tmp_path / "state.pt", whole.state())
        log += islice(updates, 2)
        resumed.restore(load_weights(tmp_path / "state.pt"))
        assert list(islice(resumed.run(), 2)) == log[8:]
        torch.testing.assert_close(resumed.strategy.state, whole.strategy.state, rtol=0, atol=0)

        events = {update.update: update.event for update in log if update.event}
        assert events == {4: "alarm", 7: "alarm", 10: "alarm recall"}
        for map in (1, 2, 3):
            batch.start(map, range(0, 40, 2))
            choices = [Bank.chooser(whole.strategy.state["cues"])(f) for f in batch.frames]
            assert np.mean(np.equal(choices, map - 1)) >= 0.9


def test_a_low_rank_keeps_the_strongest_directions():
    network, generator = seeded_network("selu", 0).state_dict(), torch.manual_seed(0)
    strong = torch.randn(128, 3, generator=generator) @ torch.rand(3, 31_968, generator=generator)
    network["linear.weight"] += strong
    again = packing.unpack(packed := packing.pack(network, 8))["linear.weight"]
    assert (again - strong).norm() < 0.2 * strong.norm() and len(packed["linear.weight"]) == 8


def test_shape_novelty_by_hand():
    known = torch.tensor([[98.5, 0.5, 0], [0, 0, 0], [300, 300, 300]])
    seen = torch.tensor([[0.0, 10, 10], [0, 0, 0], [60, 0, 0]])
    # The first hue is a fifth as common. Its cells may be 1 + 4 x (0.5 + 0.5) / 5 and 1.4.
    assert shapes.novelty(seen, known) == pytest.approx((8.2 + 8.6) / 520)


def test_shapes_tell_swapped_colours_apart_where_colours_cannot(scenario):
    colours = "objects: {column: {colour: '%s'}, lantern: {colour: '%s'}}"
    pair = "#00c000", "#0000ff"
    maze = compile_scenario(scenario(f"maps: [{{{colours % pair}}}, {{{colours % pair[::-1]}}}]"))
    strategies = [bank(**Experiment().job("drift", n).options) for n in ("bank", "bank_shapes")]
    random = np.random.default_rng(0)
    with Batch(maze, 20) as batch:
        for turn, map in enumerate([1, 2, 1]):
            batch.start(map, range(40 * turn + 1, 40 * turn + 41, 2))
            for _ in range(2):
                frames = []
                for _ in range(20):
                    frames.append(batch.frames)
                    batch.step(random.choice(3, 20, p=[0.3, 0, 0.7]))
                # As if each instance had picked something up.
                rewards = torch.ones(20, 20).index_fill(0, torch.tensor(0), 100)
                for strategy in strategies:
                    played = torch.from_numpy(np.stack(frames))
                    strategy.after_update(SimpleNamespace(frames=played, rewards=rewards))
        assert [s.learner.events for s in strategies] == [[], ["alarm", "alarm", "recall"]]
        for map in (1, 2):
            batch.start(map, range(0, 40, 2))
            choosers = [Bank.chooser(strategies[1].state["cues"]) for _ in batch.frames]
            for _ in range(20):
                choices = [choose(f) for choose, f in zip(choosers, batch.frames, strict=True)]
                batch.step([0] * 20)
            assert np.mean(np.equal(choices, map - 1)) >= 0.9
