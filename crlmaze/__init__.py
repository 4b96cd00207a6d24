"""CRLMaze: continual reinforcement learning in 3D non-stationary environments."""

import gymnasium

for _name, _defaults in (("CRLMaze-v0", {}), ("CRLMazeStream-v0", {"steps_per_map": 120_000})):
    gymnasium.register(
        _name,
        entry_point="crlmaze.envs.gym:MazeEnv",
        vector_entry_point="crlmaze.envs.gym:MazeVectorEnv",
        kwargs=_defaults,
    )
