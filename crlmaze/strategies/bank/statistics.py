"""Batch norm's statistics for a packed network, from the frames that training sees anyway."""

import torch
from torch import Tensor

from crlmaze.agent.fast.trunk import Encoder
from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.learner import Learner
from crlmaze.agent.network import seeded_network
from crlmaze.strategies.bank.packing import unpack


class Meter:
    """Working memory only: it holds nothing that the packed network does not."""

    def __init__(self, learner: Learner) -> None:
        settings, device = learner.settings, learner.weights.device
        self._network = seeded_network(settings.activation, 0).to(device)
        self._encoder = Encoder(self._network, choose_hardware(str(device), settings.precision))
        self._loaded: dict[str, Tensor] | None = None

    @torch.no_grad()
    def measure(self, packed: dict[str, Tensor], frames: Tensor, count: int) -> None:
        """Make `packed`'s statistics the mean over `count` rollouts, of which this is the last."""
        if packed is not self._loaded:
            self._network.load_state_dict(unpack(packed))
            self._encoder.reload()
            self._loaded = packed
        self._network.heads(torch.stack([self._encoder.forward(step) for step in frames]))
        for name, statistic in self._network.named_buffers():
            packed[name].lerp_(statistic.cpu(), 1 / count)
