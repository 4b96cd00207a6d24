from crlmaze.inputs import NonNegative
from crlmaze.strategies.sup import Sup


class Shrinking(Sup):
    class Settings(Sup.Settings):
        keep: NonNegative = 0.99

    def after_update(self, rollout):
        self.learner.weights.mul_(self.settings.keep)
