"""CRLMaze: continual reinforcement learning in 3D non-stationary environments."""

from crlmaze.envs.registration import register_environments

register_environments()
