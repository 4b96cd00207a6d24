"""A strategy of one's own. docs/own-strategy.md shows how to name it in the configuration."""

from crlmaze.inputs import Count, Model, NonNegative
from crlmaze.strategies.base import Strategy


class SlowAnchor(Strategy):
    """Pull the weights towards a snapshot that is renewed at intervals."""

    class Settings(Model):
        pull: NonNegative = 0.1
        every: Count = 100

    def after_update(self, rollout):
        learner = self.learner
        if learner.updates % self.settings.every == 0:
            learner.penalty.clear()
            learner.consolidate(learner.weights, self.settings.pull)
