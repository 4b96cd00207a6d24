"""A list of values in a strategy's settings, spelled out as one strategy for each combination."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal, get_origin

from crlmaze.inputs import Layer, blame, checked_name

MAX_VARIANTS = 1000

# The names of a sweep's strategies, each with the values that set it apart.
type Sweep = dict[str, dict[str, Any]]


def swept_keys(settings: dict[str, Any], fields: dict[str, Any]) -> dict[str, list[Any]]:
    """The lists among a strategy's settings, without those of keys whose value is a list."""

    def takes_one_value(key: str) -> bool:
        kind = fields[key].annotation
        return kind in (int, float, str, bool) or get_origin(kind) is Literal

    return {
        key: values
        for key, values in sorted(settings.items())
        if isinstance(values, list) and key in fields and takes_one_value(key)
    }


def spell_out(name: str, lists: dict[str, list[Any]], layers: Sequence[Layer]) -> Sweep:
    key = ("strategy_settings", name, next(iter(lists)))
    if not 0 < (count := math.prod(map(len, lists.values()))) <= MAX_VARIANTS:
        raise blame(layers, key, f"a sweep needs 1 to {MAX_VARIANTS:,} combinations, got {count:,}")
    sweep = {}
    for values in product(*lists.values()):
        chosen = dict(zip(lists, map(_as_number, values), strict=True))
        words = (f"{key}-{_word(value)}" for key, value in chosen.items())
        try:
            sweep[checked_name(".".join([name, *words]))] = chosen
        except ValueError as error:
            raise blame(layers, key, f"{error}; sweep fewer keys, or name each variant") from None
    if len(sweep) < count:
        raise blame(layers, key, "two values of this sweep are the same")
    return sweep


def _as_number(value: Any) -> Any:
    try:
        return value if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return value


def _word(value: Any) -> str:
    """The same for 1e5 and 100000, so that respelling a value keeps its folder."""
    return (
        f"{value:.10g}".replace("+", "")
        if isinstance(value, float)
        else str(value).rpartition(":")[2]
    )
