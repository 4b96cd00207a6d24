"""The interface between the training loop and a strategy."""

# Planning reads a strategy's settings, and should not wait for torch.
__lazy_modules__ = ["torch", "crlmaze.agent.rollout"]

from functools import cache
from typing import Any, ClassVar

from torch import Tensor

from crlmaze.agent.hooks import refuse_uncalled
from crlmaze.agent.learner import Learner
from crlmaze.agent.rollout import Rollout
from crlmaze.errors import InputError
from crlmaze.inputs import Model

# The hooks that only some strategies get, each with the class to derive from.
SPECIAL_HOOKS = {
    "before_map_change": "Supervised",
    "chooser": "Switching",
    "network_for": "Labelled",
}


class Strategy:
    """Sees the learner and its rollouts, and nothing of maps or of their schedule."""

    class Settings(Model):
        """The keys that the strategy takes from the configuration."""

    # Whether the strategy relies on the layers of the paper's network.
    needs_papers_network: ClassVar[bool] = False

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

    def before_update(self) -> None:
        """Called before the next rollout is played."""

    def extra_loss(self, rollout: Rollout) -> Tensor | None:
        """A term to add to the loss of the optimiser's next step."""
        return None

    def before_step(self, rollout: Rollout) -> None:
        """Called after the backward pass, when the gradients can be read and changed."""

    def after_step(self, rollout: Rollout) -> None:
        """Called after each step of the optimiser. A learner may take several in an update."""

    def after_update(self, rollout: Rollout) -> None:
        """Called once the weights have learned from `rollout`."""

    @classmethod
    @cache
    def check_hooks(cls) -> None:
        if issubclass(cls, Joint) and issubclass(cls, Supervised):
            raise InputError(f"{cls.__name__}: a Joint strategy's maps never change")
        bases = {base.__name__ for base in cls.__mro__}
        hooks = ["before_update", "extra_loss", "before_step", "after_step", "after_update"]
        hooks += [hook for hook, base in SPECIAL_HOOKS.items() if base in bases]
        refuse_uncalled(cls, hooks, SPECIAL_HOOKS)


class Supervised(Strategy):
    """A strategy that is told where the maps change."""

    def before_map_change(self) -> None:
        """Called while fresh rollouts still come from the map that is ending."""


class Labelled(Supervised):
    """A strategy that is also told, in testing, which map it is playing."""

    @staticmethod
    def network_for(task: int, network: dict[str, Tensor], memory: Any) -> dict[str, Tensor]:
        """The `state_dict` to test map `task` with, counting from 0.

        `network` is the learner's, and `memory` is `self.state["memory"]`, as they were saved.
        """
        return network


class Joint(Strategy):
    """A strategy that plays all maps at once, for `updates` updates in all."""
