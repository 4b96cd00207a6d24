"""Running a network on frames: any module as it is, and the paper's on quicker kernels.

Batch norm's batch is always the instances at one step, so frames come a step at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from crlmaze.agent.fast.trunk import Pass, Trunk, can_stand_in
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import BatchNorm, Network
from crlmaze.agent.rollout import Rollout
from crlmaze.envs.frames import FRAME_SHAPE
from crlmaze.errors import InputError


class Outputs(NamedTuple):
    """Each is [steps, instances, ...]."""

    features: Tensor | None
    logits: Tensor
    values: Tensor


class PlainPasses:
    """Calls the module. The acting passes keep their graphs, so learning needs no second pass."""

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self._network, self._hardware = network, hardware
        self._steps: list[Outputs] = []

    def logits(self, frames: Tensor) -> Tensor:
        """Of frames that need not be remembered."""
        return self._call(frames).logits

    def add(self, frames: Tensor) -> Callable[[], Tensor]:
        """Take a step's frames into `outputs`, and return a function that gives their logits."""
        self._steps.append(self._call(frames))
        return self._steps[-1].logits.detach

    def outputs(self) -> Outputs:
        return Outputs(*(_stacked(each) for each in zip(*self._steps, strict=True)))

    def beside(self, frames: Tensor, rollout: Rollout, is_current: bool) -> tuple[Tensor, Tensor]:
        """Logits and values of `frames`, with batch norm's statistics taken from the rollout."""
        is_papers = isinstance(self._network, Network)
        # Another network may normalise anywhere, so that these frames need a pass of their own.
        reference = rollout.frames.flatten(end_dim=1) if is_papers else rollout.frames[0]
        with _statistics_from(self._network, len(reference)):
            _, logits, values = self._call(torch.cat([reference, frames.to(reference.device)]))
        return logits[len(reference) :], values[len(reference) :]

    def _call(self, frames: Tensor) -> Outputs:
        network, hardware, features = self._network, self._hardware, []
        with ExitStack() as stack:
            if hardware.precision == "bf16":
                stack.enter_context(torch.autocast(hardware.device.type, hardware.dtype))
            if isinstance(network, Network):
                keep = network.linear.register_forward_hook(lambda *call: features.append(call[2]))
                stack.enter_context(keep)
            logits, values = network(_checked(frames).to(hardware.device, non_blocking=True))
        return Outputs(
            features[0].float() if features else None, logits.float(), values.float().flatten()
        )


class FastPasses:
    """The same for the paper's network. The small heads run again, for all steps at once."""

    def __init__(self, network: Network, trunk: Trunk) -> None:
        self._network, self._trunk = network, trunk
        self._steps: list[Pass] = []
        trunk.reload()

    @torch.no_grad()
    def logits(self, frames: Tensor) -> Tensor:
        return self._network.logits(self._trunk.run(_checked(frames)).features)

    def add(self, frames: Tensor) -> Callable[[], Tensor]:
        self._steps.append(step := self._trunk.run(_checked(frames)))
        return torch.no_grad()(lambda: self._network.logits(step.features))

    def outputs(self) -> Outputs:
        features = self._trunk.features(self._steps)
        return Outputs(features, *self._network.heads(features))

    def beside(self, frames: Tensor, rollout: Rollout, is_current: bool) -> tuple[Tensor, Tensor]:
        trunk, reference = self._trunk, rollout.features
        if reference is None or not is_current:
            reference = trunk.features([trunk.run(step) for step in rollout.frames])
        reference = reference.flatten(end_dim=1)
        features = trunk.features([trunk.run(_checked(frames))])[0]
        with _statistics_from(self._network, len(reference)):
            logits, values = self._network.heads(torch.cat([reference, features]))
        return logits[len(reference) :], values[len(reference) :]


class Runner:
    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self._network, self._hardware = network, hardware
        self._trunk = Trunk(network, hardware) if type(network) is Network else None

    def passes(self) -> PlainPasses | FastPasses:
        """For the network as it is now. Ask again once its weights or its hooks have changed."""
        network = self._network
        if self._trunk and isinstance(network, Network) and can_stand_in(network):
            return FastPasses(network, self._trunk)
        return PlainPasses(network, self._hardware)

    def outputs(self, frames: Tensor) -> Outputs:
        """Of frames [steps, instances, 120, 160, 3]."""
        passes = self.passes()
        for step in frames:
            passes.add(step)
        return passes.outputs()


def _checked(frames: Tensor) -> Tensor:
    # The kernels would read past the end of anything smaller.
    if frames.shape[1:] != FRAME_SHAPE or frames.dtype != torch.uint8:
        raise InputError(f"frames must be uint8 {FRAME_SHAPE}, got {frames.dtype} {frames.shape}")
    return frames


def _stacked(steps: Any) -> Any:
    return None if steps[0] is None else torch.stack(steps)


@contextmanager
def _statistics_from(network: nn.Module, rows: int) -> Iterator[None]:
    """Make each batch norm take its statistics from the leading rows, and store none.

    Gradients flow through those statistics. Held constant, they would let a loss chase shifts of
    all features that batch norm then undoes, and learning would stall.
    """

    def normalise(norm: Any, inputs: tuple[Tensor], _output: Tensor) -> Tensor:
        x = inputs[0].float().movedim(1, -1)
        variance, mean = torch.var_mean(x[:rows].flatten(end_dim=-2), dim=0)
        x = (x - mean) * (variance + norm.eps).rsqrt()
        return (x if norm.weight is None else x * norm.weight + norm.bias).movedim(-1, 1)

    with ExitStack() as stack:
        for norm in network.modules():
            if isinstance(norm, BatchNorm | _BatchNorm) and norm.training:
                stack.enter_context(norm.register_forward_hook(normalise, prepend=True))
                stack.callback(norm.train)
                norm.eval()
        yield
