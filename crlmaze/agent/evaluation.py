"""A saved network as a test policy."""

import torch
from torch import Tensor, nn

from crlmaze.agent.encoder import Encoder
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import Network
from crlmaze.envs.frames import Pixels
from crlmaze.envs.games import Games


class GreedyPolicy:
    """Frozen weights and frozen statistics, so that each frame is judged on its own."""

    def __init__(self, weights: dict[str, Tensor], activation: str, hardware: Hardware) -> None:
        self.network = Network(activation)
        self.network.load_state_dict(weights)
        self.network.to(hardware.device).eval()
        self._encoder = Encoder(self.network, hardware)

    @torch.no_grad()
    def __call__(self, frames: Pixels) -> list[int]:
        logits, _ = self.network.heads(self._encoder.forward(torch.from_numpy(frames)))
        return logits.argmax(1).tolist()

    def refresh_statistics(self, games: Games, steps: int) -> None:
        """Re-estimate batch norm's statistics, which in training lag behind the weights."""
        if not steps:
            return
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.reset_running_stats()
                # A plain average over the steps.
                module.momentum = None
        self.network.train()
        games.start()
        for _ in range(steps):
            games.step(self(games.frames))
        self.network.eval()
