"""Batch norm's statistics for a packed network, from the frames that training sees anyway."""

from dataclasses import replace

import torch
from torch import Tensor

from crlmaze.agent.building import build_network
from crlmaze.agent.learner import Learner
from crlmaze.agent.passes import Runner
from crlmaze.strategies.bank.packing import unpack


class StatisticsEstimator:
    """Working memory only: it holds nothing that the packed network does not."""

    def __init__(self, learner: Learner) -> None:
        self._network = build_network(learner.settings, 0).to(learner.hardware.device)
        self._runner = Runner(self._network, replace(learner.hardware, threads=1))
        self._loaded: dict[str, Tensor] | None = None

    @torch.no_grad()
    def measure(self, packed: dict[str, Tensor], frames: Tensor, count: int) -> None:
        """Make `packed`'s statistics the mean over `count` rollouts, of which this is the last."""
        if packed is not self._loaded:
            self._network.load_state_dict(unpack(packed))
            self._loaded = packed
        self._runner.outputs(frames)
        for name, statistic in self._network.named_buffers():
            packed[name].lerp_(statistic.cpu(), 1 / count)
