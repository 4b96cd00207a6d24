"""The peer: Stable-Baselines3's A2C with our network, frames, instances and rollouts.

It gets the fastest settings that we found for it: all instances in one process, our own Gymnasium
environment, channels-last convolutions, fused Adam and a tuned allocator.
"""

from collections.abc import Generator
from functools import partial

import gymnasium
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import FEATURES, Network, flatten
from crlmaze.config.settings import Job


class Trunk(BaseFeaturesExtractor):
    def __init__(self, observation_space: gymnasium.Space, dtype: torch.dtype) -> None:
        super().__init__(observation_space, FEATURES)
        self.network = Network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dtype = dtype

    def forward(self, frames: Tensor) -> Tensor:
        network = self.network
        with torch.autocast(frames.device.type, self.dtype, enabled=self.dtype != torch.float32):
            maps = (2 * frames - 1).contiguous(memory_format=torch.channels_last)
            for convolution in network.convolutions:
                maps = network.activation(convolution(maps))
            features = network.linear(flatten(maps))
        return network.activation(network.norm(features.float()))


def peer_updates(job: Job, source: str, hardware: Hardware) -> Generator[int]:
    settings = job.training
    make = partial(gymnasium.make, "CRLMaze-v0", scenario=source, resolution=settings.resolution)
    envs = DummyVecEnv([make] * settings.instances)
    model = A2C(
        ActorCriticPolicy,
        envs,
        learning_rate=settings.learning_rate,
        n_steps=settings.rollout_steps,
        use_rms_prop=False,
        device=hardware.device,
        seed=0,
        policy_kwargs={
            "features_extractor_class": Trunk,
            "features_extractor_kwargs": {"dtype": hardware.dtype},
            "net_arch": {"pi": [FEATURES], "vf": [FEATURES]},
            "activation_fn": nn.SELU,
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
