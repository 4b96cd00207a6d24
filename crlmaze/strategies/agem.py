"""Averaged gradient episodic memory (Chaudhry et al., 2019)."""

__lazy_modules__ = ["torch", "crlmaze.agent.losses", "crlmaze.agent.rollout"]

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from crlmaze.agent.losses import a2c_loss
from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Model
from crlmaze.strategies.base import Supervised

STORED = ("frames", "actions", "rewards", "ended")


def without_conflict(gradient: Tensor, reference: Tensor) -> Tensor:
    """Equation 11: the nearest gradient that does not point against `reference`."""
    overlap = gradient.dot(reference)
    return gradient - overlap / reference.dot(reference) * reference if overlap < 0 else gradient


class AGEM(Supervised):
    """Keeps each map's last rollout, and takes no step that would raise the loss on those."""

    class Settings(Model):
        replayed: Annotated[Count, Field(le=256)]

    def before_step(self, rollout: Rollout) -> None:
        if not (memory := self.state.get("memory")):
            return
        learner = self.learner
        chosen = learner.random.integers(memory["actions"].shape[1], size=self.settings.replayed)
        old = {key: memory[key][:, chosen] for key in STORED}
        logits, values = learner.forward(old["frames"], rollout)
        replayed = replace(rollout, **old, logits=logits, values=values)
        loss = a2c_loss(replayed, learner.settings.discount, learner.settings.reward_scale)
        learner.gradient = without_conflict(learner.gradient, learner.gradient_of(loss))

    def after_update(self, rollout: Rollout) -> None:
        self.state["latest"] = {key: getattr(rollout, key) for key in STORED}

    def before_map_change(self) -> None:
        parts = [self.state[name] for name in ("memory", "latest") if name in self.state]
        self.state["memory"] = {key: torch.cat([p[key] for p in parts], dim=1) for key in STORED}
