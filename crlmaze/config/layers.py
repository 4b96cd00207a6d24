"""Where settings come from, and which of several values for one key wins."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from crlmaze.files import RELEASED, SHIPPED
from crlmaze.inputs import Key, Layer, blame, plain_name, read_yaml

DEFAULT_CONFIG = Path("config/config.yaml")
OVERRIDE: Key = ("override",)
COMMAND_LINE = ("--config", "--set")
# How many levels of names lie below each block.
NAMED_LEVELS = {
    "strategy_settings": 1,
    "scenario_settings": 2,
    "titles": 1,
    "training": 0,
    "evaluation": 0,
    "override": 0,
}


def base_layers() -> list[Layer]:
    """The paper's settings, under the working copy's own if there is one."""
    shipped = read_yaml(SHIPPED / DEFAULT_CONFIG)
    if not DEFAULT_CONFIG.is_file():
        return [shipped]
    # These would win over the copy's general settings even after being deleted from it.
    defaults = {**shipped.values, "scenario_settings": {}}
    return [Layer(shipped.source, defaults), read_yaml(DEFAULT_CONFIG, may_be_empty=True)]


def normalised(layer: Layer) -> Layer:
    """Spell names one way, so that `Light` in one layer merges with `light` in another."""

    def respelled(values: Any, levels: int, key: Key) -> Any:
        if values is None:
            return {}
        if not levels or not isinstance(values, Mapping):
            return values
        result = {}
        for name, inner in values.items():
            if (plain := plain_name(name)) in result:
                raise blame([layer], (*key, str(name)), f"{plain!r} appears twice")
            result[plain] = respelled(inner, levels - 1, (*key, plain))
        return result

    values = {
        key: respelled(value, NAMED_LEVELS[key], (key,)) if key in NAMED_LEVELS else value
        for key, value in layer.values.items()
    }
    return Layer(layer.source, values)


class Block(NamedTuple):
    """Some of a run's settings, from the layer at this position."""

    position: int
    layer: Layer


def blocks_in_order(layers: Sequence[Layer], base: int, keys: Sequence[Key]) -> list[Block]:
    """Later ones win. `keys` go from general to specific, and `base` layers are config.yaml's.

    All that is laid over config.yaml wins over it, or Table 5 would silently beat an overlay's
    general learning rate.
    """
    tiers = [(range(base), keys), (range(base, len(layers)), keys)]
    return [
        Block(position, Layer(layers[position].source, _under(layers[position].values, key), key))
        for positions, tier_keys in (*tiers, (range(len(layers)), [OVERRIDE]))
        for key in tier_keys
        for position in positions
    ]


def _under(values: Any, key: Key) -> Any:
    for part in key:
        values = values.get(part, {})
    return values


class Setting(NamedTuple):
    """One key, where it was written."""

    position: int
    source: str
    key: Key
    text: str

    @property
    def is_the_users(self) -> bool:
        return self.text != _text(_under(released_config(), self.key))

    def __str__(self) -> str:
        return f"{self.source}: {'.'.join(map(str, self.key))}"


def settings_named(name: str, blocks: Sequence[Block]) -> Iterator[Setting]:
    for position, (source, values, under) in blocks:
        if name in values:
            yield Setting(position, source, (*under, name), _text(values[name]))


def is_deliberately_beaten(loser: Setting, winner: Setting) -> bool:
    """Whether whoever wrote `loser` knows of `winner`, or wrote it to replace `loser`."""
    if loser.text == winner.text or not loser.is_the_users:
        return True
    is_exception_beside_it = winner.position == loser.position and winner.key[:1] != OVERRIDE
    return winner.is_the_users and (winner.position > loser.position or is_exception_beside_it)


def _text(value: Any) -> str:
    """Equal for 1, 1.0 and '1e0', since readers of YAML disagree on which is meant."""
    try:
        return repr(float(value))
    except (TypeError, ValueError):
        return str(value)


@cache
def released_config() -> dict[str, Any]:
    return json.loads(RELEASED.read_bytes())["config"]
