"""Equation 1's penalty, for any number of consolidations at the cost of one."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Penalty:
    """The sum over terms of stiffness/2 (weights - anchor)^2, which is itself one quadratic."""

    terms: int = 0
    stiffness: Tensor | None = None
    anchor: Tensor | None = None
    # What the terms still cost at the shared anchor.
    minimum: float = 0.0

    def add(self, anchor: Tensor, stiffness: Tensor | float) -> None:
        """`stiffness` is equation 1's lambda times F."""
        anchor = anchor.detach()
        stiffness = (torch.ones_like(anchor) * stiffness).detach()
        self.terms += 1
        if self.stiffness is None or self.anchor is None:
            self.stiffness, self.anchor = stiffness, anchor.clone()
            return
        total, shift = self.stiffness + stiffness, anchor - self.anchor
        share = torch.where(total > 0, stiffness / total, 0)
        self.minimum += (self.stiffness * share).dot(shift * shift).item() / 2
        self.stiffness, self.anchor = total, self.anchor + share * shift

    def clear(self) -> Tensor | float:
        """Drop all terms, and return their total stiffness."""
        stiffness = 0.0 if self.stiffness is None else self.stiffness
        self.terms, self.stiffness, self.anchor, self.minimum = 0, None, None, 0.0
        return stiffness

    def gradient(self, weights: Tensor) -> Tensor:
        gradient = torch.zeros_like(weights)
        self.add_gradient(weights.detach(), gradient)
        return gradient

    def add_gradient(self, weights: Tensor, gradient: Tensor) -> float:
        """Add the penalty's gradient to `gradient`, and return its value."""
        if self.stiffness is None or self.anchor is None:
            return 0.0
        # In pieces that stay in a CPU's cache between the four passes.
        piece = 2**16 if weights.is_cpu else len(weights)
        vectors = (weights, self.anchor, self.stiffness, gradient)
        doubled = weights.new_zeros(())
        for here, anchor, stiffness, total in zip(*(v.split(piece) for v in vectors), strict=True):
            shift = here - anchor
            pull = stiffness * shift
            total += pull
            doubled += pull.dot(shift)
        return self.minimum + doubled.item() / 2
