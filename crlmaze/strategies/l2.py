from crlmaze.inputs import Model, NonNegative
from crlmaze.strategies.base import Supervised


class L2(Supervised):
    """Pull every weight, equally, towards where it stood at the end of the previous map."""

    class Settings(Model):
        pull: NonNegative

    def before_map_change(self) -> None:
        self.learner.penalty.clear()
        self.learner.consolidate(self.learner.weights, self.settings.pull)
