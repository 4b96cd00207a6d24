"""Strategies that are tested with several networks, and the policy that plays them."""

__lazy_modules__ = ["torch", "crlmaze.envs.batch", "crlmaze.envs.frames", "crlmaze.envs.protocol"]

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from torch import Tensor

from crlmaze.agent.learner import Learner
from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import Pixels
from crlmaze.envs.protocol import BatchPolicy
from crlmaze.errors import InputError
from crlmaze.strategies.base import Strategy

# Given one episode's frames in turn, says which network acts on each.
type Chooser = Callable[[Pixels], int]


class Switching(Strategy):
    """Tested with `state["networks"]`, among which each episode chooses by `state["cues"]`."""

    def __init__(self, learner: Learner, settings: Any) -> None:
        # Now, and not when training is over.
        if type(self).chooser is Switching.chooser:
            raise InputError(f"{type(self).__name__}: needs a static method chooser(cues)")
        super().__init__(learner, settings)

    @staticmethod
    def unpack(network: Any) -> dict[str, Tensor]:
        """The `state_dict` of one of `state["networks"]`."""
        return network

    @staticmethod
    def chooser(cues: Any) -> Chooser:
        """Called for each test episode, with a copy of the cues."""
        raise NotImplementedError


def networks_and_cues(strategy: Switching) -> dict[str, Any]:
    """What is saved after each map. Not a hook, which would tell the strategy that a map ends."""
    state = strategy.state
    if not state.get("networks") or "cues" not in state:
        raise InputError(f"{type(strategy).__name__}: self.state must hold networks and cues")
    return {"networks": state["networks"], "cues": state["cues"]}


class SwitchingPolicy:
    """Plays a batch's episodes, none of which learns anything of the others."""

    def __init__(
        self,
        batch: Batch,
        policies: Sequence[BatchPolicy],
        chooser: Callable[[Any], Chooser],
        cues: Any,
    ) -> None:
        self._batch, self._policies, self._chooser, self._cues = batch, policies, chooser, cues
        self._choosers: list[Chooser] = []

    def __call__(self, frames: Pixels) -> list[int]:
        if self._batch.starting:
            self._choosers = [self._chooser(deepcopy(self._cues)) for _ in frames]
        groups: dict[int, list[int]] = {}
        for row, (choose, frame) in enumerate(zip(self._choosers, frames, strict=True)):
            # A view would lead to the whole batch.
            groups.setdefault(choose(frame.copy()), []).append(row)
        actions: dict[int, int] = {}
        for choice, rows in groups.items():
            if choice not in range(len(self._policies)):
                raise InputError(
                    f"the chooser must return 0 to {len(self._policies) - 1}, got {choice!r}"
                )
            actions.update(zip(rows, self._policies[choice](frames[rows]), strict=True))
        return [actions[row] for row in range(len(frames))]
