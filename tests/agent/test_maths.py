import math

import pytest
import torch
from conftest import seeded_network
from torch import tensor
from torch.testing import assert_close

from crlmaze.agent import losses
from crlmaze.agent.fast.pointwise import selu_, selu_backward
from crlmaze.agent.importance import add_gradient_powers, fisher_terms
from crlmaze.agent.network import BatchNorm
from crlmaze.agent.penalty import Penalty
from crlmaze.agent.plasticity import dormant_units, effective_rank
from crlmaze.agent.rollout import Rollout
from crlmaze.strategies.replay import cloning_losses, vtrace


def test_returns_are_discounted_and_cut_at_an_episodes_end():
    returns = losses.n_step_returns(tensor([1.0, 2, 3]), tensor([0.5, 0, 0.5]), tensor(10.0))
    assert returns.tolist() == [2, 2, 8]


def test_loss_by_hand():
    # Returns: 0.01 x 100 + 0.5 x 4 = 3 and, at an episode's end, 0.01 x -50 = -0.5.
    rollout = Rollout(
        frames=None,
        features=None,
        actions=tensor([[0, 2], [1, 1]]),
        rewards=tensor([[100.0, -50], [999, 999]]),
        ended=tensor([[False, True], [False, False]]),
        logits=torch.zeros(2, 2, 3),
        values=tensor([[1.0, 0], [4, 7]]),
    )
    policy, huber = math.log(3) * (2 - 0.5) / 2, (1.5 + 0.125) / 2
    assert losses.a2c_loss(rollout, 0.5, 0.01).item() == pytest.approx(policy + huber)
    assert rollout.mean_reward == (1099 + 949) / 2


def test_norm_term_and_its_gradient():
    gradient = torch.ones(2)
    assert losses.write_norm_gradient(tensor([3.0, 4]), gradient, 10).item() == 50
    assert gradient.tolist() == [6, 8]
    assert losses.write_norm_gradient(torch.zeros(2), gradient, 10).item() == 0
    assert gradient.tolist() == [0, 0]


def test_ppos_terms_by_hand():
    # The deltas are 1 + 0.5 x 4 - 2 = 1 and, at an episode's end, 2 - 4 = -2.
    rewards, discounts, values = tensor([1.0, 2]), tensor([0.5, 0]), tensor([2.0, 4, 99])
    assert losses.generalised_advantages(rewards, discounts, values, 0.5).tolist() == [0.5, -2]
    # Gains are clipped, and losses are not.
    ratios, advantages = tensor([2, 2, 0.25, 0.25]), tensor([1.0, -1, 1, -1])
    assert losses.clipped_surrogate_loss(ratios, advantages, 0.5) == -(1.5 - 2 + 0.25 - 0.5) / 4
    assert losses.entropy(torch.zeros(2, 3)).item() == pytest.approx(math.log(3))


def test_plasticity_by_hand():
    assert dormant_units(tensor([[0.0, -2, 0.1], [0.02, 4, -0.1]]), 0.025).tolist() == [
        True,
        False,
        False,
    ]
    assert effective_rank(torch.diag(tensor([2.0, 1, 1, 0]))) == pytest.approx(2**1.5)


def test_penalty_by_hand():
    penalty, gradient = Penalty(), torch.zeros(2)
    penalty.add(tensor([1.0, 1]), tensor([2.0, 0]))
    penalty.add(tensor([3.0, 5]), tensor([6.0, 0]))
    assert penalty.add_gradient(tensor([0.0, 9]), gradient) == 2 / 2 * 1 + 6 / 2 * 9
    assert gradient.tolist() == [-20, 0]


@pytest.mark.parametrize("terms", [1, 2, 15])
def test_one_quadratic_equals_the_sum_of_its_terms(terms):
    torch.manual_seed(terms)
    size = 70_000
    weights, penalty, total = torch.randn(size, requires_grad=True), Penalty(), 0
    for _ in range(terms):
        anchor, stiffness = torch.randn(size), torch.randn(size).relu()
        penalty.add(anchor, stiffness)
        total = total + (stiffness / 2 * (weights - anchor) ** 2).sum()
    total.backward()
    gradient = torch.zeros(size)
    assert penalty.add_gradient(weights.detach(), gradient) == pytest.approx(total.item(), rel=1e-4)
    assert_close(gradient, weights.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.bfloat16, 2**-7)])
def test_selu_matches_torchs(dtype, tolerance):
    x = torch.cat([torch.linspace(-30, 30, 9999), tensor([-1e-6, -1e9, math.nan])]).to(dtype)
    reference = x.float().clone().requires_grad_()
    torch.selu(reference).sum().backward()
    y = selu_(x.clone())
    assert_close(y.float(), torch.selu(reference), atol=0, rtol=tolerance, equal_nan=True)
    slopes = selu_backward(torch.ones_like(y), y).float()
    assert_close(slopes[:-1], reference.grad[:-1], atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("objective", "power"),
    [(fisher_terms, 2), (lambda logits, value: (logits.square().sum() + value**2)[None], 1)],
)
@pytest.mark.parametrize("is_the_papers", [True, False])
def test_per_frame_gradients_match_a_plain_loop(objective, power, is_the_papers):
    network = seeded_network("selu", 0).eval()
    if not is_the_papers:
        network.activation = torch.nn.Tanh()
    frames = torch.randint(256, (2, 120, 160, 3), generator=torch.manual_seed(0)).byte()
    expected = 0
    for frame in frames:
        logits, values = network(frame[None])
        for term in objective(logits[0], values[0]):
            parts = torch.autograd.grad(
                term, [*network.parameters()], retain_graph=True, materialize_grads=True
            )
            expected = expected + torch.cat([part.flatten() for part in parts]).abs() ** power
    totals = torch.zeros_like(expected)
    add_gradient_powers(network, frames, objective, power, network.split(totals))
    assert (totals - expected).norm() < 1e-3 * expected.norm()


def test_fisher_terms_give_the_softmaxs_fisher_information():
    logits = tensor([0.5, 0.3, 0.2]).log()
    jacobian = torch.func.jacrev(fisher_terms)(logits, None)
    assert_close(jacobian.square().sum(0), tensor([0.25, 0.21, 0.16]))


def test_vtrace_by_hand():
    rewards, discounts, values = tensor([1.0, 2, 0]), torch.full((3,), 0.5), tensor([1.0, 2, 4])
    targets, advantages = vtrace(rewards, discounts, values, tensor([3.0, 0.5, 1]))
    # Last: 0.5 (2 + 0.5 x 4 - 2) = 1. First, with its ratio clipped: 1 + 0.5 x 3 - 1 = 1.5.
    assert (targets.tolist(), advantages.tolist()) == ([2.5, 3], [1.5, 1])
    on_policy, _ = vtrace(rewards, discounts, values, torch.ones(3))
    assert_close(on_policy, losses.n_step_returns(rewards[:-1], discounts[:-1], values[-1]))


def test_cloning_losses_by_hand():
    old, new = tensor([[0.5, 0.25, 0.25]]).log(), torch.zeros(1, 3)
    policy, value = cloning_losses(new, tensor([3.0]), old, tensor([1.0]))
    assert policy.item() == pytest.approx(0.5 * math.log(1.5) + 0.5 * math.log(0.75), rel=1e-5)
    assert value.item() == 4


def test_batch_norm_takes_each_step_on_its_own_and_stores_the_average():
    ours, torchs = BatchNorm(), torch.nn.BatchNorm1d(128, momentum=None)
    torchs.weight.data = ours.weight.data
    rollout = 5 + 3 * torch.randn(4, 6, 128, generator=torch.manual_seed(0))
    expected = torch.stack([torchs(step) for step in rollout])
    assert_close(ours(rollout), expected)
    assert_close(ours.eval()(rollout[0]), torchs.eval()(rollout[0]))
    ours.train().momentum = None
    ours.reset_running_stats()
    assert_close(torch.stack([ours(step) for step in rollout]), expected)
    assert_close(ours.eval()(rollout[0]), torchs(rollout[0]))
