"""Making the network and the optimiser that the settings name."""

import inspect
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from crlmaze.agent.network import ACTIONS, Network
from crlmaze.config.parts import NETWORKS, OPTIMISERS
from crlmaze.config.settings import AgentSettings
from crlmaze.envs.frames import FRAME_SHAPE
from crlmaze.errors import InputError

TRIAL_FRAMES = 2


def build_network(settings: AgentSettings, seed: int) -> nn.Module:
    """The same weights for a seed, whatever the strategy or the device."""
    kind = NETWORKS.load(settings.network)
    arguments = _if_taken(kind, activation=settings.activation) | settings.network_settings
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        try:
            network = kind(**arguments)
            if kind is not Network:
                _try_out(network)
        except Exception as error:
            raise InputError(
                f"network {settings.network}: {type(error).__name__}: {error}"
            ) from error
    return network


def build_optimiser(settings: AgentSettings, network: nn.Module) -> Optimizer:
    kind = OPTIMISERS.load(settings.optimiser)
    if "lr" in settings.optimiser_settings:
        raise InputError("optimiser_settings.lr: set learning_rate instead")
    arguments = _if_taken(kind, fused=True) | settings.optimiser_settings
    try:
        return kind(network.parameters(), lr=settings.learning_rate, **arguments)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"optimiser {settings.optimiser}: {error}") from error


def _if_taken(kind: type, **arguments: Any) -> dict[str, Any]:
    taken = inspect.signature(kind).parameters
    return {name: value for name, value in arguments.items() if name in taken}


@torch.no_grad()
def _try_out(network: nn.Module) -> None:
    """Check the outputs' shapes. This also gives lazy layers their weights."""
    outputs = network.eval()(torch.zeros(TRIAL_FRAMES, *FRAME_SHAPE, dtype=torch.uint8))
    network.train()
    shapes = [list(o.shape) for o in (outputs if isinstance(outputs, tuple | list) else [outputs])]
    logits = [TRIAL_FRAMES, ACTIONS]
    if shapes not in ([logits, [TRIAL_FRAMES]], [logits, [TRIAL_FRAMES, 1]]):
        raise ValueError(
            f"forward must return logits [N, {ACTIONS}] and values [N]; "
            f"for N = {TRIAL_FRAMES} it returned {shapes}"
        )
    if {parameter.dtype for parameter in network.parameters()} != {torch.float32}:
        raise ValueError(
            "needs parameters, all of them float32; `precision` lowers the arithmetic's"
        )
