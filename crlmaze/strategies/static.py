__lazy_modules__ = ["crlmaze.agent.rollout"]


from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count
from crlmaze.strategies.ewc import EWC


class Static(EWC):
    """CRL-Static: consolidate at fixed intervals."""

    class Settings(EWC.Settings):
        fisher_every: Count

    def after_update(self, rollout: Rollout) -> None:
        if self.learner.updates % self.settings.fisher_every == 0:
            self.consolidate_now()
