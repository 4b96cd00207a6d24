"""The interface between the training loop and a strategy.

Strategies are imported to validate the configuration, so the built-in ones leave torch unloaded.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crlmaze.errors import InputError
from crlmaze.inputs import Model

if TYPE_CHECKING:
    from torch import Tensor

    from crlmaze.agent.a2c import Rollout
    from crlmaze.agent.learner import Learner


class Strategy:
    """Sees the learner and its rollouts, and nothing of maps or of their schedule."""

    class Settings(Model):
        """The keys that the strategy takes from the configuration."""

    def __init__(self, learner: Learner, settings: Any) -> None:
        self.learner = learner
        self.settings = settings
        # Checkpoints keep this and nothing else of the strategy: tensors, numbers, strings,
        # and lists and dicts of them.
        self.state: dict[str, Any] = {}

    def __setattr__(self, name: str, value: object) -> None:
        # It would be lost at an interruption, and the run would go on with a wrong result.
        if name not in ("learner", "settings", "state"):
            raise InputError(
                f"{type(self).__name__}: keep {name!r} in self.state, which is checkpointed, "
                "or derive it in a functools.cached_property"
            )
        super().__setattr__(name, value)

    def extra_loss(self, rollout: Rollout) -> Tensor | None:
        """A term to add to this update's loss."""
        return None

    def after_update(self, rollout: Rollout) -> None:
        """Called once the weights have learned from `rollout`."""


class Supervised(Strategy):
    """A strategy that is told where the maps change."""

    def before_map_change(self) -> None:
        """Called while fresh rollouts still come from the map that is ending."""


class Joint(Strategy):
    """A strategy that plays all maps at once, for `updates` updates in all."""
