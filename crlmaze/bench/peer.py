"""The peer: Stable-Baselines3's A2C with the same network, frames, instances and rollouts.

It gets the fastest settings that we found for it: all instances in one process, our own Gymnasium
environment, channels-last convolutions, fused Adam and a tuned allocator.
"""

from collections.abc import Generator
from functools import partial
from typing import Any

import gymnasium
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from crlmaze.agent.building import build_network
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import ACTIONS
from crlmaze.config.settings import Job


class WholeNetwork(BaseFeaturesExtractor):
    """Its features are the network's logits and value, to which the peer adds two tiny layers."""

    def __init__(self, space: gymnasium.Space, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__(space, ACTIONS + 1)
        self.network, self.dtype = network.to(memory_format=torch.channels_last), dtype

    def forward(self, frames: Tensor) -> Tensor:
        with torch.autocast(frames.device.type, self.dtype, enabled=self.dtype != torch.float32):
            logits, values = self.network(frames.permute(0, 2, 3, 1).contiguous())
        return torch.cat([logits, values.view(-1, 1)], dim=1).float()


class RawFrames(ActorCriticPolicy):
    """Networks scale the frames themselves, so the peer is spared a conversion of its own."""

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Tensor:
        return self.features_extractor(obs)

    def predict_values(self, obs: Any) -> Tensor:
        return self.value_net(self.extract_features(obs))


def peer_updates(job: Job, source: str, hardware: Hardware) -> Generator[int]:
    settings = job.training
    make = partial(gymnasium.make, "CRLMaze-v0", scenario=source, resolution=settings.resolution)
    envs = DummyVecEnv([make] * settings.instances)
    model = A2C(
        RawFrames,
        envs,
        learning_rate=settings.learning_rate,
        n_steps=settings.rollout_steps,
        use_rms_prop=False,
        device=hardware.device,
        seed=0,
        policy_kwargs={
            "features_extractor_class": WholeNetwork,
            "features_extractor_kwargs": {
                "network": build_network(settings, 0),
                "dtype": hardware.dtype,
            },
            "net_arch": [],
            "ortho_init": False,
            "optimizer_kwargs": {"fused": True},
        },
    )
    steps = settings.instances * settings.rollout_steps
    try:
        while True:
            model.learn(steps, reset_num_timesteps=False)
            yield steps
    finally:
        envs.close()
