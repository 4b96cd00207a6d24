from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crlmaze.strategies.sup import Sup

if TYPE_CHECKING:
    from crlmaze.agent.learner import Learner


class SupSameStart(Sup):
    """CRL-Sup from seed 0's initial weights in every run, as in the authors' code."""

    def __init__(self, learner: Learner, settings: Any) -> None:
        from crlmaze.agent.network import seeded_network

        super().__init__(learner, settings)
        learner.network.load_state_dict(seeded_network(learner.settings.activation, 0).state_dict())
