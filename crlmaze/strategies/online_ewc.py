from crlmaze.inputs import Fraction
from crlmaze.strategies.base import Supervised
from crlmaze.strategies.ewc import EWC, FisherSettings


class OnlineEWC(EWC, Supervised):
    """Online EWC (Schwarz et al., 2018): one decaying importance, anchored at the last weights."""

    class Settings(FisherSettings):
        decay: Fraction

    def before_map_change(self) -> None:
        learner, settings = self.learner, self.settings
        stiffness = settings.strength * self.estimate_importance()
        stiffness += settings.decay * learner.penalty.clear()
        learner.consolidate(learner.weights, stiffness)
