"""Any network, learner and strategy in the one loop, and what the loop measures on the way."""

import re
from itertools import islice
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest
import torch
from conftest import SMALL_NETWORK, TINY, contents, make, plan_of, smoke
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from crlmaze.agent.building import build_network
from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config import Experiment
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.inputs import Layer
from crlmaze.runs import loop
from crlmaze.runs.checkpoints import load_weights, save_plain
from crlmaze.strategies.packnet import PackNet
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

SETTINGS = {
    "learning_rate": 2e-4,
    "samples": 2,
    "replayed": 2,
    "capacity": 5,
    "prune_after": 2,
    "every": 2,
    "dormant_below": 0.9,
}
ANY_SHAPE = [
    "sup",
    "static",
    "unsup",
    "multienv",
    "online_ewc",
    "l2",
    "mas",
    "replay",
    "si",
    "agem",
    "packnet",
    "scratch",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mine")
    (folder / "tiny.yaml").write_text(TINY)
    (folder / "small.py").write_text(SMALL_NETWORK)
    return folder


@pytest.fixture(scope="module")
def batch(folder):
    with Batch(compile_scenario(load_scenario(folder / "tiny.yaml")), 2, "160x120") as batch:
        yield batch


@pytest.fixture(scope="module")
def trainer(folder, batch):
    def made(strategy, network="small", **override):
        network = f"{folder}/small.py:Small" if network == "small" else network
        job = smoke(override={**SETTINGS, "network": network, **override}).job("texture", strategy)
        return loop.Trainer(job, 0, batch, choose_hardware("cpu"))

    return made


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        *((name, {}) for name in ANY_SHAPE),
        *((name, {"network": "paper"}) for name in ("unsup", "replay", "redo")),
        *((name, {"learner": "ppo", "optimiser": "rmsprop"}) for name in ("sup", "replay", "si")),
        ("packnet", {"weight_averaging": 0.5}),
        ("sup", {"network": "impala", "precision": "fp32"}),
    ],
    ids=str,
)
def test_each_strategy_changes_training_and_resumes_exactly(trainer, batch, name, parts, tmp_path):
    naive, whole = trainer("naive", **parts), trainer(name, **parts)
    list(naive.run())
    log = list(whole.run())
    assert whole.learner.weights.isfinite().all()
    assert not torch.equal(whole.learner.weights, naive.learner.weights)
    has_no_penalty = name in ("multienv", "agem", "packnet", "redo", "scratch")
    assert any(update.penalty for update in log) != has_no_penalty

    resumed, again = trainer(name, **parts), []
    for count in (3, 1, 2, 2):
        again += islice(resumed.run(), count)
        save_plain(tmp_path / "state.pt", resumed.state())
        batch.start(2, [7, 8])
        resumed = trainer(name, **parts)
        resumed.restore(load_weights(tmp_path / "state.pt"))
    assert again == log and torch.equal(resumed.learner.weights, whole.learner.weights)
    assert torch.equal(resumed.learner.average, whole.learner.average)


def test_what_a_strategy_has_frozen_stays_frozen_after_resuming(trainer):
    first, second = trainer("naive"), trainer("naive")
    next(first.run())
    first.learner.network.trunk.eval().requires_grad_(False)
    second.restore(first.state())
    assert not any(p.requires_grad for p in second.learner.network.trunk.parameters())
    assert not second.learner.network.trunk[1].training and second.learner.network.policy.training


@pytest.mark.parametrize("network", ["small", "paper"])
def test_measuring_and_testing_leave_training_as_it_was(trainer, monkeypatch, network):
    plain = trainer("sup", network)
    list(plain.run())
    monkeypatch.setattr(loop, "PLASTICITY_EVERY", 2)
    watched = trainer("sup", network, test_every=3, test_episodes=3)
    log = list(watched.run())
    torch.testing.assert_close(
        watched.learner.network.state_dict(), plain.learner.network.state_dict(), rtol=0, atol=0
    )
    assert [update.update for update in log if "test_map2" in update.scalars] == [3, 6]
    assert log[-1].scalars.keys() == {
        "weight_norm",
        "gradient_norm",
        "dormant_share",
        "effective_rank",
    }
    assert log[-1].scalars["weight_norm"] == pytest.approx(
        plain.learner.weights.double().norm().item(), rel=1e-4
    )


def test_scratch_starts_each_map_from_the_initial_weights(trainer):
    made = trainer("scratch")
    start = made.learner.weights.clone()
    distances = [(made.learner.weights - start).abs().max().item() for _ in made.run()]
    # Adam's first step moves each weight by the learning rate.
    assert distances[0] == pytest.approx(distances[4], rel=0.01) and distances[3] > 2 * distances[4]


def test_a_refresh_averages_torchs_own_batch_norm_with_dropout_off(trainer, batch):
    learner, seen = trainer("naive").learner, []
    policy = GreedyPolicy(
        learner.network.state_dict(), learner.settings, choose_hardware("cpu", "fp32")
    )
    trunk = policy.network.trunk
    trunk[6].register_forward_pre_hook(lambda _, x: seen.append((x[0], trunk[4].training)))
    policy.refresh_statistics(EpisodeStream(batch, [1], 0, Purpose.REFRESH), 6)
    inputs, dropping = zip(*seen, strict=True)
    torch.testing.assert_close(trunk[6].running_mean, torch.cat(inputs).mean(0))
    assert dropping == (False,) * 6 and not trunk[6].training


def test_a_network_that_breaks_the_interface_is_named(folder):
    (folder / "bad.py").write_text(SMALL_NETWORK.replace("(width, 3)", "(width, 4)"))
    for given, message in [
        ({"network": f"{folder}/bad.py:Small"}, "must return logits [N, 3] and values [N]"),
        ({"network": "impala", "network_settings": {"depth": 2}}, "keyword argument 'depth'"),
    ]:
        with pytest.raises(InputError, match=re.escape(message)):
            build_network(smoke(override=given).job("texture", "naive").training, 0)


def test_a_strategys_scalars_reach_the_log_and_tensorboard(working_copy):
    make(
        plan_of(
            "config/smoke.yaml",
            given="{scenarios: tiny, strategies: redo, override: {every: 4, dormant_below: 99}}",
        )
    )
    run = Path("results/smoke/runs/tiny/redo/seed0")
    units = 3 * 32 + 3 * 128
    assert pd.read_csv(run / "log.csv")["recycled_units"].dropna().to_dict() == {3: units, 7: units}
    assert [e.step for e in EventAccumulator(str(run)).Reload().Scalars("recycled_units")] == [4, 8]


@pytest.mark.parametrize("name", ["loss", "=cmd()", "test_map1"])
def test_a_scalar_cannot_take_a_name_that_would_mislead(trainer, name):
    made = trainer("naive")
    made.learner.log(**{name: 1})
    with pytest.raises(InputError, match="cannot name a column"):
        next(made.run())


def test_packnet_earns_on_an_earlier_map_what_it_did_at_first(working_copy):
    override = "{network: 'small.py:Small', prune_after: 2, learning_rate: 0.05}"
    given = f"{{scenarios: tiny, strategies: packnet, override: {override}}}"
    make(plan_of("config/smoke.yaml", given=given))
    run = Path("results/smoke/runs/tiny/packnet/seed0")
    first, last, memory = (load_weights(run / f"weights/map{n}.pt") for n in ("1", "2", "2-kept"))
    torch.testing.assert_close(
        PackNet.network_for(0, last, memory["memory"]), first, rtol=0, atol=0
    )
    assert not torch.equal(first["policy.weight"], last["policy.weight"])
    episodes = (
        pd.read_csv(run / "episodes.csv")
        .query("tested_on == 1")
        .groupby("trained_through")["return"]
    )
    assert episodes.get_group(1).tolist() == episodes.get_group(2).tolist()


def test_the_page_for_newcomers_works_as_written(working_copy, cli):
    page = (SHIPPED / "docs/own-method.md").read_text()
    for name, text in re.findall(r"`(\w+\.(?:py|yaml))`[^`]*:\n\n```\w+\n(.*?)```", page, re.S):
        Path(name).write_text(text)
    plan = plan_of("config/smoke.yaml", "idea.yaml", given="{scenarios: tiny, seeds: 1}")
    make(plan)
    logs = {contents(plan.place(run).folder)[Path("log.csv")] for run in plan.runs}
    assert len(logs) == len(plan.runs) == 4
    options = ["--config", "config/smoke.yaml", "--config", "idea.yaml", "--steps", "2"]
    assert "return" in cli("record", "results/smoke/runs/tiny/my_network/seed100", *options)


@pytest.mark.parametrize("parts", [{}, {"learner": "ppo"}, {"network": "impala"}], ids=str)
def test_the_agent_really_learns_to_act_on_what_it_sees(scenario, parts):
    # Walking pays between the one map's walls, and costs as much between the other's.
    walls = scenario(
        "{episode_tics: 40, every_map: {tic_reward: 0},"
        " maps: [{forward_reward: 10}, {wall: BRICK7, forward_reward: -10}]}"
    )
    settings = {
        "instances": 8,
        "rollout_steps": 5,
        "discount": 0,
        "learning_rate": 2e-4,
        "updates": 30,
    }
    job = smoke(override=settings | parts).job("texture", "multienv")
    with Batch(compile_scenario(walls), 8, "160x120") as batch:
        log = loop.Trainer(job, 100, batch, choose_hardware("cpu")).run()
        returns = [update.episode_return for update in log if update.episode_return is not None]
    # A blind policy earns 0 on average, and a perfect one 200.
    assert fmean(returns[-5:]) > 100, returns


@pytest.mark.slow
def test_the_agent_really_learns_the_papers_game():
    job = Experiment([Layer("test", {"override": {"resolution": "160x120"}})]).job("texture", "sup")
    with Batch(compile_scenario(load_scenario("texture")), 20, "160x120") as batch:
        log = islice(loop.Trainer(job, 100, batch, choose_hardware("cpu")).run(), 250)
        returns = (update.episode_return for update in log if update.episode_return is not None)
        # Walking into a wall earns -300.
        assert next(returns) < -400 and any(earned > 0 for earned in returns)
