"""A residual network after IMPALA's (Espeholt et al., 2018), in ordinary torch."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from crlmaze.agent.network import ACTIONS, ACTIVATIONS, scale_frames


class Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Impala(nn.Module):
    def __init__(
        self, activation: str = "selu", channels: Sequence[int] = (16, 32, 32), features: int = 256
    ) -> None:
        super().__init__()
        act = ACTIVATIONS[activation]

        def residual(width: int) -> nn.Module:
            return Residual(
                *(m for _ in range(2) for m in (act(), nn.Conv2d(width, width, 3, padding=1)))
            )

        stages: list[nn.Module] = []
        for stage, (inputs, width) in enumerate(pairwise([3, *channels])):
            # A first stride of 2 brings our frames near the size that IMPALA's were.
            entry = nn.Conv2d(inputs, width, 3, stride=1 if stage else 2, padding=1)
            stages += [entry, nn.MaxPool2d(3, 2, padding=1), residual(width), residual(width)]
        # IMPALA has no batch norm, but no network has learned this game in time without it.
        self.trunk = nn.Sequential(
            *stages, act(), nn.Flatten(), nn.LazyLinear(features), nn.BatchNorm1d(features), act()
        )
        self.policy = nn.Linear(features, ACTIONS)
        self.value = nn.Linear(features, 1)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(scale_frames(frames))
        return self.policy(hidden), self.value(hidden).squeeze(-1)
