from __future__ import annotations

from typing import TYPE_CHECKING

from crlmaze.inputs import Count
from crlmaze.strategies.ewc import EWC

if TYPE_CHECKING:
    from crlmaze.agent.a2c import Rollout


class Static(EWC):
    """CRL-Static: consolidate at fixed intervals."""

    class Settings(EWC.Settings):
        fisher_every: Count

    def after_update(self, rollout: Rollout) -> None:
        if self.learner.updates % self.settings.fisher_every == 0:
            self.consolidate_now()
