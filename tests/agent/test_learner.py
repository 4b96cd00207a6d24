"""The fast paths against plain fp32 autograd, on frames from the engine."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import game, seeded_network, smoke

from crlmaze.agent import losses
from crlmaze.agent.fast.trunk import Trunk
from crlmaze.agent.hardware import Hardware, choose_hardware
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import DivergedError
from crlmaze.runs.loop import Trainer

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
needs_bf16 = pytest.mark.skipif(
    not choose_hardware("cpu", "bf16").tiled_layers, reason="other processor"
)
PATHS = [
    pytest.param(Hardware(CPU, "fp32", 1), id="fp32"),
    pytest.param(choose_hardware("cpu", "fp32"), id="fp32-tiled"),
    pytest.param(Hardware(CPU, "bf16", 1), id="bf16"),
    pytest.param(Hardware(CPU, "bf16", 1, True), id="bf16-tiled", marks=needs_bf16),
    pytest.param(Hardware(CUDA, "fp32", 1), id="cuda-fp32", marks=needs_cuda),
    pytest.param(Hardware(CUDA, "bf16", 1), id="cuda-bf16", marks=needs_cuda),
]
INSTANCES = 11


@pytest.fixture(scope="module")
def batch():
    with Batch(game("texture"), INSTANCES) as batch:
        yield batch


def trainer(batch, hardware, strategy="naive", **override):
    job = smoke(override={"instances": INSTANCES, **override}).job("texture", strategy)
    return Trainer(job, 0, batch, hardware)


def error(actual, expected):
    return ((actual.cpu() - expected).norm() / expected.norm()).item()


def plain_loss(network, rollout, settings):
    logits, values = map(torch.stack, zip(*map(network, rollout.frames), strict=True))
    on_cpu = {key: getattr(rollout, key).cpu() for key in ("actions", "rewards", "ended")}
    again = replace(rollout, logits=logits, values=values, **on_cpu)
    norms = sum(parameter.norm() for parameter in network.parameters())
    return (
        losses.a2c_loss(again, settings.discount, settings.reward_scale)
        + settings.norm_penalty * norms
    )


@pytest.mark.parametrize("activation", ["selu", "relu"])
@pytest.mark.parametrize("hardware", PATHS)
def test_trunk_and_each_of_its_gradients(batch, hardware, activation):
    batch.start(1, range(INSTANCES))
    frames, plain = torch.from_numpy(batch.frames), seeded_network(activation, 0)
    exact = hardware.precision == "fp32"
    if not exact:
        # Round what the reference multiplies, or the two would differ on which side of the
        # activation's kink some values lie, and the tolerance would hide real faults.
        plain.bfloat16().float()
        for layer in plain.convolutions:
            layer.register_forward_pre_hook(lambda _, x: x[0] + (x[0].bfloat16() - x[0]).detach())
    fast = copy.deepcopy(plain).to(hardware.device)
    direction = torch.randn(INSTANCES, 128, generator=torch.manual_seed(0))
    expected = plain.linear(plain.convolve(frames))
    expected.backward(direction)
    trunk = Trunk(fast, hardware)
    trunk.reload()
    features = trunk.features([trunk.run(frames)])[0]
    features.backward(direction.to(hardware.device))

    # cuDNN rounds once more, before it adds the bias.
    tolerance = 5e-3 if exact else 0.03 if hardware.device == CPU else 0.1
    assert error(features, expected) < (1e-5 if exact else 0.01)
    for (name, ours), theirs in zip(fast.named_parameters(), plain.parameters(), strict=True):
        if theirs.grad is not None:
            assert error(ours.grad, theirs.grad) < tolerance, name


@pytest.mark.parametrize("hardware", PATHS)
def test_an_updates_gradient_with_a_penalty(batch, hardware):
    made = trainer(batch, hardware, norm_penalty=0.01)
    learner, plain = made.learner, seeded_network("selu", 0)
    anchor = learner.weights.cpu() + 1e-3
    learner.consolidate(anchor.to(hardware.device), 0.5)
    rollout = learner.play(EpisodeStream(batch, [1], 0, Purpose.TRAINING).start())
    loss, penalty = learner.update(rollout, made.strategy)

    weights = torch.cat([parameter.flatten() for parameter in plain.parameters()])
    expected = plain_loss(plain, rollout, learner.settings)
    (expected + 0.25 * (weights - anchor).square().sum()).backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in plain.parameters()])
    exact = hardware.precision == "fp32"
    assert loss == pytest.approx(expected.item(), rel=1e-4 if exact else 0.02)
    assert penalty == pytest.approx(0.25e-6 * len(weights), rel=1e-3)
    assert error(learner.gradient, gradient) < (5e-3 if exact else 0.15)


def test_updates_follow_torchs_adam(batch):
    made = trainer(batch, Hardware(CPU, "fp32", 1))
    learner, plain = made.learner, seeded_network("selu", 0)
    start, games = learner.weights.clone(), EpisodeStream(batch, [1], 0, Purpose.TRAINING).start()
    adam = torch.optim.Adam(plain.parameters(), learner.settings.learning_rate)
    for _ in range(3):
        learner.update(rollout := learner.play(games), made.strategy)
        adam.zero_grad()
        plain_loss(plain, rollout, learner.settings).backward()
        adam.step()
    weights = torch.cat([parameter.detach().flatten() for parameter in plain.parameters()])
    assert error(learner.weights - start, weights - start) < 0.05


def test_importance_is_the_squared_gradient_of_the_a2c_loss_alone(batch, monkeypatch):
    made = trainer(batch, Hardware(CPU, "fp32", 1))
    learner, rollouts = made.learner, []
    next(made.run())
    learner.consolidate(learner.weights + 1, 100)
    play = learner.play
    monkeypatch.setattr(
        learner, "play", lambda *given: rollouts.append(play(*given)) or rollouts[-1]
    )
    importance = learner.squared_gradient(2 * INSTANCES)

    plain = seeded_network("selu", 0)
    plain.load_state_dict(learner.network.state_dict())
    assert len(rollouts) == 2
    (sum(plain_loss(plain, rollout, learner.settings) for rollout in rollouts) / 2).backward()
    assert error(importance, torch.cat([p.grad.flatten() for p in plain.parameters()]) ** 2) < 0.01


@pytest.mark.parametrize("importance", ["rollout_gradient", "per_sample"])
def test_estimates_leave_no_trace_in_training(batch, importance):
    def weights(strategy):
        made = trainer(
            batch,
            choose_hardware("cpu"),
            strategy,
            updates=1,
            learning_rate=1e-4,
            strength=0,
            fisher_every=2,
            importance=importance,
            rollout_steps=2,
        )
        events = [update.event for update in made.run()]
        return made.learner.weights, events

    (naive, _), (static, events) = weights("naive"), weights("static")
    assert events == ["", "estimate consolidation", ""]
    assert torch.equal(naive, static)


@pytest.mark.parametrize("hardware", PATHS[:4])
def test_the_number_of_threads_does_not_change_the_result(batch, hardware):
    def weights(threads):
        made = trainer(batch, replace(hardware, threads=threads), updates=1, rollout_steps=2)
        assert len(list(made.run())) == 3
        return made.learner.weights

    assert torch.equal(weights(1), weights(3))


def test_a_seed_decides_the_initial_weights():
    first, again, other = (seeded_network("selu", seed).linear.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    scales = seeded_network("selu", 1).norm.weight
    assert 0 <= scales.min() < 0.1 and 0.9 < scales.max() <= 1


@pytest.mark.parametrize(("exploration", "low", "high"), [(0, 1, 1), (1, 0.15, 0.55)])
def test_acting_is_greedy_except_when_exploring(batch, exploration, low, high):
    learner = trainer(batch, choose_hardware("cpu"), exploration=exploration).learner
    rollout = learner.play(EpisodeStream(batch, [1], 0, Purpose.TRAINING).start())
    assert low <= (rollout.actions == rollout.logits.argmax(-1)).float().mean() <= high


def test_ppo_samples_from_its_policy(batch):
    learner = trainer(batch, choose_hardware("cpu"), learner="ppo").learner
    actions = learner.act(torch.tensor([0.6, 0.3, 0.1]).log().repeat(5000, 1), learner.random)
    assert np.bincount(actions) / 5000 == pytest.approx([0.6, 0.3, 0.1], abs=0.02)


def test_ppo_learns_from_each_step_once_an_epoch_starting_from_the_acting_policy(batch):
    options = {"epochs": 2, "minibatches": 2}
    learner = trainer(
        batch, choose_hardware("cpu", "fp32"), learner="ppo", learner_settings=options
    ).learner
    rollout = learner.play(EpisodeStream(batch, [1], 0, Purpose.TRAINING).start())
    batches = list(learner.batches(rollout))
    assert [len(each.actions) for each in batches] == [2, 1, 2, 1]
    for epoch in (batches[:2], batches[2:]):
        values = torch.cat([each.values for each in epoch]).flatten().sort().values
        torch.testing.assert_close(
            values, rollout.values[:-1].flatten().sort().values, atol=1e-4, rtol=0
        )


def test_a_loss_that_is_not_finite_stops_training(batch):
    made = trainer(batch, choose_hardware("cpu"), learning_rate=1e30)
    with pytest.raises(DivergedError, match=r"the loss is (nan|inf) at update 2"):
        list(made.run())


def test_saved_weights_keep_the_names_and_shapes_of_format_1():
    shapes = {name: list(t.shape) for name, t in seeded_network("selu", 0).state_dict().items()}
    norm = ("weight", "bias", "mean", "variance")
    expected = {f"{at}.{name}": [128] for at in ("norm", "policy.2", "value.2") for name in norm}
    layers = {f"convolutions.{i}": [32, inputs, 3, 3] for i, inputs in enumerate((3, 32, 32))}
    layers |= {"linear": [128, 31_968], "policy.0": [128, 128], "value.0": [128, 128]}
    for name, shape in (layers | {"policy.3": [3, 128], "value.3": [1, 128]}).items():
        expected |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    assert shapes == expected
