"""A scenario's sequence of tasks: its listed maps, those generated from a seed, and their order."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from crlmaze.errors import InputError
from crlmaze.inputs import Count, Integer, Key, Layer, Model, blame, merge, plain_name

MAX_MAPS = 500
# How often a change is drawn before it is taken to have no new map to give.
ATTEMPTS = 20
RETURN, SWAP = "return", "swap"

Updates = Annotated[Count, Field(le=10_000_000)]
Block = dict[Any, Any]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Visit(Model):
    map: Count
    updates: Updates | None = None


Order = Annotated[
    list[Annotated[Visit, BeforeValidator(lambda v: v if isinstance(v, dict) else {"map": v})]],
    Field(min_length=1, max_length=MAX_MAPS),
]


class Recipe(Model):
    seed: Annotated[Integer, Field(ge=0)] = 0
    tasks: Annotated[Count, Field(le=MAX_MAPS)]
    updates: Annotated[list[Updates], BeforeValidator(_listed)] = Field(default=[])
    changes: Annotated[list[Any], Field(min_length=1, max_length=MAX_MAPS)]


class Generator:
    """Each task is the one before with one change. Changes are dealt like cards, so that any seed
    gives the same mix of them."""

    def __init__(self, recipe: Recipe, source: str, shared: Block) -> None:
        self._recipe, self._source, self._shared = recipe, source, _plain_keys(shared)
        # shuffle() and choice() may change with Python's version, and the scenario with them.
        self._draw = random.Random(recipe.seed).random
        for index, change in enumerate(recipe.changes):
            self._check(index, change)

    def choices(self) -> Iterator[Layer]:
        """Each choice as a map, so that a mistake shows whatever the seed. Of a range, its ends."""
        for index, change in enumerate(self._recipe.changes):
            if change != RETURN and SWAP not in change:
                leaves = [(path, _choices(value)) for path, value in _leaves(_plain_keys(change))]
                first = merge(*(_nested(path, values[0]) for path, values in leaves))
                for path, values in leaves:
                    for value in (values[0], values[-1]) if isinstance(values, range) else values:
                        block = merge(first, _nested(path, value))
                        yield Layer(self._source, block, ("generate", "changes", index))

    def maps(self, listed: Sequence[Layer]) -> Iterator[Layer]:
        """The tasks that follow the listed ones."""
        met = [_plain_keys({k: v for k, v in m.values.items() if k != "updates"}) for m in listed]
        known = [merge(self._shared, block) for block in met]
        present = len(met) - 1
        deck: list[int] = []
        lengths: list[int] = []
        for _ in range(self._recipe.tasks):
            index, block = self._next(deck, met, known, present) if met else (0, {})
            if (whole := merge(self._shared, block)) not in known:
                met.append(block)
                known.append(whole)
            present = known.index(whole)
            lengths = lengths or self._shuffled(self._recipe.updates)
            updates = {"updates": lengths.pop()} if lengths else {}
            yield Layer(self._source, block | updates, ("generate", "changes", index))

    def _next(
        self, deck: list[int], met: list[Block], known: list[Block], present: int
    ) -> tuple[int, Block]:
        """Play the first card that leads to a new map, or else to any other map."""
        changes = self._recipe.changes
        for must_be_new in (True, True, False):
            for index in deck:
                for _ in range(ATTEMPTS):
                    if changes[index] == RETURN:
                        block = self._pick(met)
                    else:
                        block = merge(met[present], self._changed(changes[index], known[present]))
                    avoided = (
                        known if must_be_new and changes[index] != RETURN else [known[present]]
                    )
                    if merge(self._shared, block) not in avoided:
                        deck.remove(index)
                        return index, block
            deck += (i for i in self._shuffled(range(len(changes))) if i not in deck)
        raise self._error(0, "none of these changes leads to another map")

    def _changed(self, change: Block, now: Block) -> Block:
        if SWAP in change:
            first, second = map(_path, change[SWAP])
            return merge(_nested(first, _at(now, second)), _nested(second, _at(now, first)))
        block: Block = {}
        drawn: list[tuple[Any, Any]] = []
        for path, choices in _leaves(_plain_keys(change)):
            # Keys with the same choices get different ones, so that two objects never look alike.
            taken = [_at(now, path), *(value for theirs, value in drawn if theirs == choices)]
            draws = [self._pick(_choices(choices)) for _ in range(ATTEMPTS)]
            drawn.append((choices, next((v for v in draws if v not in taken), draws[0])))
            block = merge(block, _nested(path, drawn[-1][1]))
        return block

    def _check(self, index: int, change: Any) -> None:
        if change == RETURN:
            return
        if not isinstance(change, dict) or not change:
            problem = "allowed: return, {swap: [KEY, KEY]}, or map keys with their choices"
            raise self._error(index, f"{problem}; got {change!r:.60}")
        if SWAP in change:
            if len(change) > 1 or len(_listed(change[SWAP])) != 2:
                raise self._error(index, "a swap stands alone, and names two keys")
            for key in change[SWAP]:
                if _at(self._shared, _path(key)) is None:
                    raise self._error(index, f"every_map has no {key!r} to swap")
        for path, choices in _leaves(_plain_keys(change)):
            if not _choices(choices):
                raise self._error(index, f"{'.'.join(map(str, path))} has no choices")
            if path[0] in ("updates", "test_only"):
                raise self._error(index, f"{path[0]} is no change of map")

    def _pick[T](self, choices: Sequence[T]) -> T:
        return choices[int(self._draw() * len(choices))]

    def _shuffled[T](self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self._draw())

    def _error(self, index: int, problem: str) -> InputError:
        return blame([Layer(self._source, {})], ("generate", "changes", index), problem)


def _choices(value: Any) -> Sequence[Any]:
    """A list, a single value, or a range of whole numbers such as 100..255."""
    if ends := re.fullmatch(r"(-?[0-9]{1,9}) ?\.\. ?(-?[0-9]{1,9})", str(value)):
        return range(int(ends[1]), int(ends[2]) + 1)
    return _listed(value)


def _plain_keys(block: Mapping[Any, Any]) -> Block:
    """With objects under the names by which they are merged."""
    if not isinstance(objects := block.get("objects"), dict):
        return dict(block)
    return {**block, "objects": {plain_name(name): kind for name, kind in objects.items()}}


def _leaves(block: Block, under: Key = ()) -> Iterator[tuple[Key, Any]]:
    for key, value in block.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*under, key))
        else:
            yield (*under, key), value


def _path(dotted: Any) -> Key:
    return tuple(map(plain_name, str(dotted).split(".")))


def _at(block: Block, path: Key) -> Any:
    value: Any = block
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _nested(path: Key, value: Any) -> Block:
    return reduce(lambda inner, key: {key: inner}, reversed(path), value)
