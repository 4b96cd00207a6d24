"""A trained network as a test policy."""

import torch
from torch import Tensor

from crlmaze.agent.building import build_network
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.passes import Runner
from crlmaze.config.settings import AgentSettings
from crlmaze.envs.frames import Pixels
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import InputError


class GreedyPolicy:
    """Frozen weights and frozen statistics, so that each frame is judged on its own."""

    def __init__(
        self, weights: dict[str, Tensor], settings: AgentSettings, hardware: Hardware
    ) -> None:
        self.network = build_network(settings, 0)
        try:
            self.network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"the weights do not fit network {settings.network}: {error}"
            ) from None
        self._runner = Runner(self.network.to(hardware.device).eval(), hardware)
        self._passes = self._runner.passes()

    @torch.no_grad()
    def __call__(self, frames: Pixels) -> list[int]:
        return self._passes.logits(torch.from_numpy(frames)).cpu().argmax(1).tolist()

    @torch.no_grad()
    def refresh_statistics(self, games: EpisodeStream, steps: int) -> None:
        """Average batch norm's statistics anew, since the stored ones predate the last update."""
        # Only layers with buffers train here: dropout, for one, would distort the statistics.
        layers = [m for m in self.network.modules() if list(m.buffers(recurse=False))]
        if not steps or not layers:
            return
        for layer in layers:
            layer.training = True
            if callable(reset := getattr(layer, "reset_running_stats", None)):
                reset()
                vars(layer)["momentum"] = None
        passes = self._runner.passes()
        games.start()
        for _ in range(steps):
            logits = passes.add(torch.from_numpy(games.frames))()
            games.step(logits.cpu().argmax(1).tolist())
        # The fast passes store their statistics here.
        passes.outputs()
        self.network.eval()
