__lazy_modules__ = ["crlmaze.agent.rollout"]

from statistics import fmean
from typing import Self

from pydantic import model_validator

from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import BadKey, Count, Number
from crlmaze.strategies.ewc import EWC


class Unsup(EWC):
    """CRL-Unsup: consolidate the latest saved weights when the reward drops (equation 2)."""

    class Settings(EWC.Settings):
        fisher_every: Count
        threshold: Number
        short_window: Count
        long_window: Count

        @model_validator(mode="after")
        def _short_is_shorter(self) -> Self:
            if self.short_window >= self.long_window:
                raise BadKey(("short_window",), f"must be below long_window, {self.long_window}")
            return self

    def after_update(self, rollout: Rollout) -> None:
        settings, state, learner = self.settings, self.state, self.learner
        if learner.updates % settings.fisher_every == 0 and self.wants_another_term:
            state["saved"] = [learner.weights.clone(), self.estimate_importance()]

        rewards = [*state.get("rewards", []), rollout.mean_reward][-settings.long_window :]
        dropped = fmean(rewards[-settings.short_window :]) - fmean(rewards) <= settings.threshold
        if dropped and not state.get("dropped"):
            learner.note("alarm")
        state.update(rewards=rewards, dropped=dropped)

        if dropped and "saved" in state:
            weights, importance = state.pop("saved")
            learner.consolidate(weights, settings.strength * importance)
