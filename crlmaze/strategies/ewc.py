"""Elastic weight consolidation (Kirkpatrick et al., 2017), as the paper's strategies share it."""

__lazy_modules__ = ["torch"]

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from crlmaze.inputs import Count, Model, NonNegative, lower_case
from crlmaze.strategies.base import Strategy

Samples = Annotated[Count, Field(le=10_000)]


class FisherSettings(Model):
    strength: NonNegative
    importance: Annotated[Literal["rollout_gradient", "per_sample"], lower_case]
    fisher_samples: Samples
    fisher_clip: NonNegative


class EWC(Strategy):
    class Settings(FisherSettings):
        terms: Annotated[Literal["all", "first"], lower_case]

    @property
    def wants_another_term(self) -> bool:
        return self.settings.terms == "all" or not self.learner.penalty.terms

    def estimate_importance(self) -> Tensor:
        per_sample = self.settings.importance == "per_sample"
        estimate = self.learner.fisher_diagonal if per_sample else self.learner.squared_gradient
        return estimate(self.settings.fisher_samples).clamp_(max=self.settings.fisher_clip)

    def consolidate_now(self) -> None:
        if self.wants_another_term:
            importance = self.estimate_importance()
            self.learner.consolidate(self.learner.weights, self.settings.strength * importance)
