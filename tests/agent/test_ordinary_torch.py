"""What a strategy writes in ordinary torch, on the fast path, against plain fp32 autograd."""

import copy
from dataclasses import replace

import pytest
import torch
from conftest import game, smoke
from torch.nn.utils import parameters_to_vector, parametrize

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.losses import a2c_loss
from crlmaze.agent.passes import FastPasses
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.runs.loop import Trainer
from crlmaze.strategies.base import Strategy

INSTANCES = 5


@pytest.fixture(scope="module")
def batch():
    with Batch(game("texture"), INSTANCES, "160x120") as batch:
        yield batch


class Case:
    """A learner, and beside it a plain copy of its network to do the same to."""

    def __init__(self, batch, **override):
        given = {"instances": INSTANCES, "rollout_steps": 3, "norm_penalty": 0.01, **override}
        self.batch, job = batch, smoke(override=given).job("texture", "naive")
        self.trainer = Trainer(job, 0, batch, choose_hardware("cpu", "fp32"))
        self.learner, self.strategy = self.trainer.learner, self.trainer.strategy
        self.fast, self.plain = self.learner.network, copy.deepcopy(self.learner.network)

    def play(self):
        return self.learner.play(EpisodeStream(self.batch, [1], 0, Purpose.TRAINING).start())

    def update(self, **hooks):
        """Returns the rollout as the plain network sees it, and that network's loss."""
        rollout = self.play()
        self.learner.update(rollout, type("Mine", (Strategy,), hooks)(self.learner, None))
        again = self.plainly(rollout)
        norms = sum(parameter.norm() for parameter in self.plain.parameters())
        return again, a2c_loss(again, 0.99, 0.01) + 0.01 * norms

    def plainly(self, rollout):
        logits, values = map(torch.stack, zip(*map(self.plain, rollout.frames), strict=True))
        return replace(rollout, logits=logits, values=values)

    def assert_same_gradients(self):
        for ours, theirs in zip(self.fast.parameters(), self.plain.parameters(), strict=True):
            assert (ours.grad is None) == (theirs.grad is None)
            if theirs.grad is not None:
                assert_near(ours.grad, theirs.grad)


@pytest.fixture
def case(batch):
    return Case(batch)


def assert_near(actual, expected):
    assert (actual - expected).norm() <= 5e-3 * expected.norm() + 1e-5


def test_a_loss_on_the_weights_and_on_the_last_steps_outputs(case):
    def extra(weights, rollout):
        return (weights - 0.01).square().sum() + rollout.values[-1].square().sum()

    assert isinstance(case.learner._runner.passes(), FastPasses)
    again, loss = case.update(extra_loss=lambda self, r: extra(self.learner.weights, r))
    (loss + extra(parameters_to_vector(case.plain.parameters()), again)).backward()
    case.assert_same_gradients()


def test_a_copy_of_the_weights_made_in_a_loss_stays_a_fixed_anchor(case):
    def extra_loss(rollout):
        weights = case.learner.weights
        return (
            1e6
            * (weights - case.strategy.state.setdefault("anchor", weights.clone())).square().sum()
        )

    vars(case.strategy)["extra_loss"] = extra_loss
    updates = case.trainer.run()
    next(updates)
    moved = case.learner.weights - case.strategy.state["anchor"]
    next(updates)
    assert_near(case.learner.gradient, 2e6 * moved)


def test_frozen_parameters_get_no_gradient_and_do_not_move(case):
    for network in (case.fast, case.plain):
        network.convolutions[1].requires_grad_(False)
        network.linear.weight.requires_grad_(False)
    case.update()[1].backward()
    case.assert_same_gradients()
    assert torch.equal(case.fast.linear.weight, case.plain.linear.weight)
    assert not torch.equal(case.fast.convolutions[0].weight, case.plain.convolutions[0].weight)


def test_a_hook_on_a_parameter_sees_its_whole_gradient(case):
    mask = torch.arange(128)[:, None] % 2
    for network in (case.fast, case.plain):
        network.linear.weight.register_hook(lambda gradient: gradient * mask)
    case.update()[1].backward()
    case.assert_same_gradients()
    assert torch.equal(case.fast.linear.weight[::2], case.plain.linear.weight[::2])


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.convolutions[1].register_forward_hook(
            lambda *call: call[2].flip(1)
        ),
        lambda network: network.activation.register_forward_pre_hook(lambda _, x: x[0] + 1),
        lambda network: network.linear.register_full_backward_hook(lambda _, g, __: (3 * g[0],)),
        lambda network: parametrize.register_parametrization(
            network.convolutions[0], "bias", torch.nn.Tanh()
        ),
        lambda network: setattr(network, "activation", torch.nn.Tanh()),
    ],
)
def test_hooks_on_modules_and_replaced_layers(case, change):
    change(case.fast)
    change(case.plain)
    case.update()[1].backward()
    case.assert_same_gradients()


def test_gradients_can_be_read_and_changed_before_the_step(batch):
    case, seen = Case(batch, optimiser="sgd", learning_rate=0.5), []

    def before_step(self, rollout):
        seen.append(self.learner.gradient.clone())
        self.learner.network.linear.weight.grad = torch.ones(128, 31_968)
        self.learner.gradient.mul_(2)

    case.update(
        before_step=before_step, after_step=lambda *_: seen.append(case.learner.weights.clone())
    )[1].backward()
    assert_near(seen[0], parameters_to_vector(p.grad for p in case.plain.parameters()))
    case.plain.linear.weight.grad.fill_(1)
    assert_near(seen[1], parameters_to_vector(p - p.grad for p in case.plain.parameters()))


def test_autograd_grad_and_a_gradient_of_a_gradient(case):
    def gradients(network, outputs):
        weights = [network.convolutions[0].weight, network.linear.weight]
        first = torch.autograd.grad(outputs.values.square().sum(), weights, retain_graph=True)
        (inner,) = torch.autograd.grad(outputs.logits.square().sum(), weights[0], create_graph=True)
        return *first, *torch.autograd.grad(inner.square().sum(), weights)

    rollout = case.play()
    pairs = gradients(case.fast, rollout), gradients(case.plain, case.plainly(rollout))
    for ours, theirs in zip(*pairs, strict=True):
        assert_near(ours, theirs)


@pytest.mark.parametrize("hooked", [False, True])
def test_forward_after_an_update_uses_the_new_weights(batch, hooked):
    case = Case(batch, learning_rate=1e-3)
    case.learner.update(rollout := case.play(), case.strategy)
    case.plain.load_state_dict(case.fast.state_dict())
    if hooked:
        case.fast.register_forward_hook(lambda *_: None)
    frames = rollout.frames[0].flip(2)
    logits, _ = case.learner.forward(frames, rollout)

    plain, count = case.plain, 3 * INSTANCES

    def normalised(norm, x):
        return (x - x[:count].mean(0)) / (x[:count].var(0) + 1e-5).sqrt() * norm.weight + norm.bias

    features = plain.linear(plain.convolve(torch.cat([*rollout.frames, frames])))
    hidden = plain.policy[:2](plain.activation(normalised(plain.norm, features)))
    expected = plain.policy[3](normalised(plain.policy[2], hidden))[count:]
    assert_near(logits, expected)
    theirs = torch.autograd.grad(expected.square().sum(), plain.convolutions[0].weight)[0]
    assert_near(
        case.learner.split(case.learner.gradient_of(logits.square().sum()))[
            "convolutions.0.weight"
        ],
        theirs,
    )


def test_the_weights_stay_live_when_a_parameters_data_is_replaced(case):
    case.fast.linear.bias.data = torch.full((128,), 3.0)
    case.learner.weights *= 2
    assert case.fast.linear.bias.unique().tolist() == [6]
