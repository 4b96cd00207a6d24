"""Recycling dormant units (Sokar et al., 2023)."""

__lazy_modules__ = ["torch", "crlmaze.agent.plasticity", "crlmaze.agent.rollout"]

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from crlmaze.agent.plasticity import dormant_units
from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Model, NonNegative
from crlmaze.strategies.base import Strategy


class ReDo(Strategy):
    """Gives a dormant unit new incoming weights, and outgoing weights of zero."""

    class Settings(Model):
        every: Count
        dormant_below: NonNegative

    needs_papers_network = True

    def after_update(self, rollout: Rollout) -> None:
        if self.learner.updates % self.settings.every:
            return
        network, seen = self.learner.network, []
        first, second, third = network.convolutions
        (policy, *_, logits), (value, *_, values) = network.policy, network.value
        # In the order of their activations, each with the layers that read it.
        layers = [
            *((first, [second]), (second, [third]), (third, [network.linear])),
            *((network.linear, [policy, value]), (policy, [logits]), (value, [values])),
        ]
        with torch.no_grad():
            with network.activation.register_forward_hook(lambda *call: seen.append(call[2])):
                network(rollout.frames[-1].to(first.weight.device))
            masks = [dormant_units(each, self.settings.dormant_below) for each in seen]
            for (layer, _), mask in zip(layers, masks, strict=True):
                fresh = deepcopy(layer)
                fresh.reset_parameters()
                self._reset(layer.weight, mask, fresh.weight[mask])
                self._reset(layer.bias, mask, fresh.bias[mask])
            for (_, readers), mask in zip(layers, masks, strict=True):
                for reader in readers:
                    # The large layer reads each channel once at every position.
                    columns = mask.repeat(reader.weight.shape[1] // len(mask))
                    self._reset(reader.weight, (slice(None), columns), 0)
        if any(mask.any() for mask in masks):
            self.learner.restart_average()
        self.learner.log(recycled_units=sum(mask.sum() for mask in masks))

    def _reset(self, parameter: Tensor, where: Any, values: Tensor | float) -> None:
        parameter[where] = values
        for moment in self.learner.optimiser.state[parameter].values():
            if isinstance(moment, Tensor) and moment.shape == parameter.shape:
                moment[where] = 0
