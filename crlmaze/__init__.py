"""CRLMaze: continual reinforcement learning in 3D non-stationary environments."""

import gymnasium

gymnasium.register(
    "CRLMaze-v0",
    entry_point="crlmaze.envs.gym:MazeEnv",
    vector_entry_point="crlmaze.envs.gym:MazeVectorEnv",
)
gymnasium.register(
    "CRLMazeStream-v0",
    entry_point="crlmaze.envs.gym:MazeStream",
    vector_entry_point="crlmaze.envs.gym:MazeVectorStream",
)
