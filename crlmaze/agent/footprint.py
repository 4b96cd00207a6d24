"""How much memory and arithmetic a network takes, so that a job can ask for enough."""

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from crlmaze.agent.building import build_network, build_optimiser
from crlmaze.config.settings import AgentSettings
from crlmaze.envs.frames import FRAME_SHAPE

FRAMES = 4
# Of the paper's network, for one frame's forward pass.
PAPERS_FLOP = 56e6


def measure_network(settings: AgentSettings) -> tuple[float, float, float]:
    """The weights' MB, the MB kept of each frame, and the arithmetic over the paper's network's."""
    network, kept = build_network(settings, 0), {}
    build_optimiser(settings, network)
    weights = {p.untyped_storage().data_ptr(): p.nbytes for p in network.parameters()}

    def note(tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            kept[storage.data_ptr()] = storage

    with (
        torch.autograd.graph.saved_tensors_hooks(note, torch.empty),
        FlopCounterMode(display=False) as flop,
    ):
        network(torch.zeros(FRAMES, *FRAME_SHAPE, dtype=torch.uint8))
    frame_bytes = sum(storage.nbytes() for storage in kept.values()) / FRAMES
    return (
        sum(weights.values()) / 1e6,
        frame_bytes / 1e6,
        flop.get_total_flops() / FRAMES / PAPERS_FLOP,
    )
