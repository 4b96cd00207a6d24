"""The paper's learner."""

__lazy_modules__ = ["torch", "crlmaze.agent.losses", "crlmaze.agent.rollout"]

from torch import Tensor

from crlmaze.agent.learner import Learner
from crlmaze.agent.losses import a2c_loss
from crlmaze.agent.rollout import Rollout


class A2C(Learner):
    """Advantage actor-critic (Mnih et al., 2016): one step of the optimiser for each rollout."""

    def loss(self, batch: Rollout) -> Tensor:
        return a2c_loss(batch, self.settings.discount, self.settings.reward_scale)
