"""A saved network as a test policy."""

import torch
from torch import Tensor

from crlmaze.agent.fast.trunk import Encoder
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import Network
from crlmaze.envs.frames import Pixels
from crlmaze.envs.stream import EpisodeStream


class GreedyPolicy:
    """Frozen weights and frozen statistics, so that each frame is judged on its own."""

    def __init__(self, weights: dict[str, Tensor], activation: str, hardware: Hardware) -> None:
        self.network = Network(activation)
        self.network.load_state_dict(weights)
        self.network.to(hardware.device).eval()
        self._encoder = Encoder(self.network, hardware)

    @torch.no_grad()
    def __call__(self, frames: Pixels) -> list[int]:
        return self.network.best_actions(self._encoder.forward(torch.from_numpy(frames)))

    @torch.no_grad()
    def refresh_statistics(self, games: EpisodeStream, steps: int) -> None:
        """Re-estimate batch norm's statistics, which were stored before the last update."""
        if not steps:
            return
        self.network.train()
        games.start()
        features = []
        for _ in range(steps):
            features.append(self._encoder.forward(torch.from_numpy(games.frames)))
            games.step(self.network.best_actions(features[-1]))
        self.network.heads(torch.stack(features))
        self.network.eval()
