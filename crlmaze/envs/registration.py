"""The ids that `gymnasium.make` and `gymnasium.make_vec` know. Does not load the engine."""

from typing import Any

import gymnasium

ONE_MAP, STREAM = "CRLMaze-v0", "CRLMazeStream-v0"


class _Defaults(dict[str, Any]):
    """An id's default arguments, which also note two arguments of `make_vec`.

    `make_vec` hands neither to the environments, but looks each up here with `pop(key, given)`.
    """

    _mode_is_open = False

    def pop(self, key: str, /, *given: Any) -> Any:
        value = super().pop(key, *given)
        if key == "num_envs" and self.get("stream"):
            # Or each environment of a sync or async vector would play all of `steps_per_map`.
            self.setdefault("shared_by", value)
        elif key == "vectorization_mode":
            self._mode_is_open = value is None
        elif key == "wrappers" and value and self._mode_is_open:
            # `make_vec` would refuse these, since the id has a vector class of its own.
            self["wrappers"], value = value, []
        return value


def register_environments() -> None:
    for name, defaults in ((ONE_MAP, {}), (STREAM, {"stream": True, "steps_per_map": 120_000})):
        gymnasium.register(
            name,
            entry_point="crlmaze.envs.gym:MazeEnv",
            vector_entry_point="crlmaze.envs.gym:make_vector",
            kwargs=_Defaults(defaults),
        )
