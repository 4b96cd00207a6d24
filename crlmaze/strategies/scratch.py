from copy import deepcopy
from typing import Any

from crlmaze.agent.learner import Learner
from crlmaze.strategies.base import Supervised


class Scratch(Supervised):
    """The reference for forward transfer: start each map from the first one's initial weights."""

    def __init__(self, learner: Learner, settings: Any) -> None:
        super().__init__(learner, settings)
        self.state["start"] = deepcopy(learner.network.state_dict())

    def before_map_change(self) -> None:
        # Not yet, since the network is still to be saved and tested.
        self.state["is_due"] = True

    def before_update(self) -> None:
        if self.state.pop("is_due", False):
            self.learner.network.load_state_dict(self.state["start"])
            self.learner.optimiser.state.clear()
            self.learner.restart_average()
