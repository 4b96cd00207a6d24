"""Synaptic Intelligence (Zenke et al., 2017)."""

__lazy_modules__ = ["crlmaze.agent.rollout"]

from typing import Annotated

from pydantic import Field

from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Model, NonNegative
from crlmaze.strategies.base import Supervised


class SynapticIntelligence(Supervised):
    """A weight's importance is how much its moves lowered the loss, over how far it moved."""

    class Settings(Model):
        pull: NonNegative
        damping: Annotated[NonNegative, Field(gt=0)]

    def before_step(self, rollout: Rollout) -> None:
        learner, weights = self.learner, self.learner.weights.detach().clone()
        self.state.setdefault("start", weights)
        # Without the penalty's gradient, or each map's importance would feed on the last one's.
        self.state["step"] = [weights, learner.gradient - learner.penalty.gradient(weights)]

    def after_step(self, rollout: Rollout) -> None:
        before, gradient = self.state.pop("step")
        gain = before.sub(self.learner.weights).mul_(gradient)
        self.state["gain"] = gain.add_(self.state.get("gain", 0))

    def before_map_change(self) -> None:
        learner, settings = self.learner, self.settings
        distance = (learner.weights - self.state.pop("start")).square()
        importance = self.state.pop("gain").clamp(min=0) / (distance + settings.damping)
        learner.consolidate(learner.weights, settings.pull * importance + learner.penalty.clear())
