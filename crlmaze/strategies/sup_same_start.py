__lazy_modules__ = ["crlmaze.agent.building"]

from typing import Any

from crlmaze.agent.building import build_network
from crlmaze.agent.learner import Learner
from crlmaze.strategies.sup import Sup


class SupSameStart(Sup):
    """CRL-Sup from seed 0's initial weights in every run, as in the authors' code."""

    def __init__(self, learner: Learner, settings: Any) -> None:
        super().__init__(learner, settings)
        learner.network.load_state_dict(build_network(learner.settings, 0).state_dict())
