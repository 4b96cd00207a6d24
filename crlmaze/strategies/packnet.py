"""PackNet (Mallya and Lazebnik, 2018)."""

__lazy_modules__ = ["torch", "crlmaze.agent.rollout"]

from typing import Any

import torch
from torch import Tensor

from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Fraction, Model
from crlmaze.strategies.base import Labelled

# The owner of a weight that no map has claimed. It is above every map's number.
FREE = 2**15 - 1


def claim_largest(weights: Tensor, owners: Tensor, task: int, share: float) -> None:
    """Give that share of the free weights to `task`, and set the other free ones to zero."""
    sizes = torch.where(owners == FREE, weights.abs(), -1).flatten()
    owners.view(-1)[sizes.topk(round(share * int((owners == FREE).sum()))).indices] = task
    weights[owners == FREE] = 0


class PackNet(Labelled):
    """Each map claims some of every matrix. Biases and batch norm are kept whole for each map."""

    class Settings(Model):
        keep: Fraction
        prune_after: Count

    def __init__(self, learner: Any, settings: Any) -> None:
        super().__init__(learner, settings)
        owners = {
            name: torch.full_like(weights, FREE, dtype=torch.int16)
            for name, weights in learner.split(learner.weights).items()
            if weights.dim() > 1
        }
        self.state.update(memory={"owners": owners, "unshared": []}, age=0, fixed={})

    def after_step(self, rollout: Rollout) -> None:
        # Put back, since a zero gradient would not stop Adam's momentum.
        weights = self.learner.split(self.learner.weights)
        for name, (mask, values) in self.state["fixed"].items():
            torch.where(mask, values, weights[name], out=weights[name])

    def after_update(self, rollout: Rollout) -> None:
        self.state["age"] += 1
        if self.state["age"] == self.settings.prune_after:
            self._prune()

    def before_map_change(self) -> None:
        # What is frozen must be what is tested.
        self.learner.weights = self.learner.average
        if self.state["age"] < self.settings.prune_after:
            self._prune()
        memory, network = self.state["memory"], self.learner.network.state_dict()
        memory["unshared"].append({k: v.clone() for k, v in network.items() if v.dim() < 2})
        self._fix(lambda owners: owners != FREE)
        self.state["age"] = 0

    @staticmethod
    def network_for(task: int, network: dict[str, Tensor], memory: Any) -> dict[str, Tensor]:
        if task >= len(memory["unshared"]):
            return network
        masked = {name: network[name] * (o <= task) for name, o in memory["owners"].items()}
        return network | masked | memory["unshared"][task]

    def _prune(self) -> None:
        memory, weights = self.state["memory"], self.learner.split(self.learner.weights)
        task = len(memory["unshared"])
        for name, owners in memory["owners"].items():
            claim_largest(weights[name], owners, task, self.settings.keep)
        self._fix(lambda owners: owners != task)
        self.learner.restart_average()
        self.learner.note("pruning")

    def _fix(self, is_fixed: Any) -> None:
        weights, owners = self.learner.split(self.learner.weights), self.state["memory"]["owners"]
        self.state["fixed"] = {k: [is_fixed(owners[k]), weights[k].clone()] for k in owners}
