"""Scenario descriptions: the YAML in maps/, resolved into one complete `Map` per map."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from crlmaze.errors import InputError
from crlmaze.files import SHIPPED, digest
from crlmaze.inputs import (
    BadKey,
    Count,
    Integer,
    Layer,
    Model,
    Name,
    Number,
    blame,
    checked_name,
    merge,
    plain_name,
    read_yaml,
    unknown,
    validate,
)
from crlmaze.wad.iwad import artwork
from crlmaze.wad.maze import Maze, MazeRecipe
from crlmaze.wad.sequence import MAX_MAPS, Generator, Order, Recipe, Updates

MAX_OBJECTS = 20_000
# The paper's, on Light and Texture.
USUAL_UPDATES = 300
YAML_SUFFIXES = (".yaml", ".yml")


def _surface(name: str) -> str:
    if name not in artwork().surfaces:
        near = unknown("texture", name, sorted(artwork().surfaces)).partition("allowed:")[0]
        raise ValueError(f"{near}allowed: Freedoom 2's, which `crlmaze artwork` lists")
    return name


def _palette_ranges(text: str) -> str:
    match = re.fullmatch(r"([0-9]+):([0-9]+)=([0-9]+):([0-9]+)", text)
    if not match or max(map(int, match.groups())) > 255:
        raise ValueError(f"{text!r} is not of the form 112:127=160:167, with numbers up to 255")
    return text


def _colour(text: Any) -> str:
    if not re.fullmatch(r"#[0-9A-Fa-f]{6}", str(text)):
        raise ValueError('must be a colour in quotes, such as "#ff8800"')
    return text.lower()


def _by_name(values: Any) -> Any:
    """Re-key a mapping by plain names. Of two spellings of one, only the last would count."""
    if not isinstance(values, Mapping):
        return values
    spellings: dict[str, str] = {}
    for key in values:
        if (first := spellings.setdefault(plain_name(key), key)) != key:
            raise BadKey((str(key),), f"{first!r} and {key!r} are the same name; keep one spelling")
    return {name: values[key] for name, key in spellings.items()}


Upper = Annotated[str, AfterValidator(str.upper)]
Colour = Annotated[str | None, BeforeValidator(_colour)]
Surface = Annotated[Upper, AfterValidator(_surface)]
# The engine counts reward in 16.16 fixed point; these keep one step's reward within its range.
PickupReward = Annotated[Number, Field(ge=-1000, le=1000)]
TicReward = Annotated[Number, Field(ge=-100, le=100)]


class Look(Model):
    sprite: Upper
    frames: Annotated[Upper, Field(pattern="^[A-Za-z]{1,64}$")] = "A"
    tics: Annotated[Count, Field(le=1000)] = 5
    scale: Annotated[Number, Field(ge=0.01, le=10)] = 1
    recolour: list[Annotated[str, AfterValidator(_palette_ranges)]] = Field(default=[])
    colour: Colour = None

    @model_validator(mode="after")
    def _in_iwad(self) -> Self:
        # The engine would draw a missing frame as nothing, with no error.
        frames = sorted(frame for sprite, frame in artwork().sprite_frames if sprite == self.sprite)
        if not frames:
            problem = f"Freedoom 2 has no sprite {self.sprite!r}; `crlmaze artwork` lists them"
            raise BadKey(("sprite",), problem)
        for frame in self.frames:
            if frame not in frames:
                raise BadKey(("frames",), unknown(f"{self.sprite} frame", frame, frames))
        return self


class ObjectKind(Model):
    look: Name
    reward: PickupReward
    initial: Annotated[Integer, Field(ge=0, le=MAX_OBJECTS)]
    every: Annotated[Integer, Field(ge=0, le=100_000)]
    colour: Colour = None


class MapSettings(Model):
    maze: Any
    height: Annotated[Integer, Field(ge=64, le=4096)]
    light: Annotated[Integer, Field(ge=0, le=255)]
    wall: Surface
    floor: Surface
    ceiling: Surface
    tic_reward: TicReward
    forward_reward: TicReward
    objects: Annotated[dict[Name, ObjectKind], Field(max_length=20)]
    turning: Annotated[Number, Field(ge=-4, le=4)] = 1
    updates: Updates | None = None
    test_only: bool = False


class ScenarioFile(Model):
    episode_tics: Annotated[Count, Field(le=100_000)]
    tics_per_action: Annotated[Count, Field(le=100)]
    every_map: dict[Any, Any]
    looks: Annotated[dict[Name, Look], BeforeValidator(_by_name)]
    maps: Annotated[list[dict[Any, Any]], Field(min_length=1, max_length=MAX_MAPS)] = Field([])
    generate: Recipe | None = None
    order: Order | None = None
    cycles: Annotated[Count, Field(le=MAX_MAPS)] = 1


@dataclass(frozen=True)
class Map:
    settings: MapSettings
    maze: Maze
    objects: list[tuple[ObjectKind, Look]]


@dataclass(frozen=True)
class Scenario:
    name: str
    episode_tics: int
    tics_per_action: int
    maps: list[Map]

    @property
    def trained_maps(self) -> int:
        return sum(not map.settings.test_only for map in self.maps)

    def task_steps(self, steps_per_map: int) -> list[int]:
        """For agents that count no updates: `steps_per_map` stands for the usual 300."""
        lengths = (map.settings.updates or USUAL_UPDATES for map in self.maps[: self.trained_maps])
        return [max(1, steps_per_map * updates // USUAL_UPDATES) for updates in lengths]

    @property
    def episode_steps(self) -> int:
        return -(-self.episode_tics // self.tics_per_action)


def _described_in(maps_dir: Path, subfolder: str = "") -> dict[str, Path]:
    """Descriptions by name. The user's folder wins over the package's."""
    described: dict[str, Path] = {}
    for folder in (SHIPPED / "maps" / subfolder, maps_dir / subfolder):
        found: dict[str, Path] = {}
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in YAML_SUFFIXES:
                name = plain_name(path.stem)
                if (first := found.setdefault(name, path)) != path:
                    raise InputError(f"{first} and {path} are both called {name!r}; rename one")
        described |= found
    return described


def scenario_files(maps_dir: Path) -> dict[str, Path]:
    return _described_in(maps_dir)


def load_scenario(scenario: str | Path, maps_dir: Path = Path("maps")) -> Scenario:
    """Load a scenario by its name or by the path of its YAML file."""
    path = Path(scenario)
    if path.suffix.lower() in YAML_SUFFIXES:
        maps_dir = path.parent
    elif (name := plain_name(scenario)) in (known := scenario_files(maps_dir)):
        path = known[name]
    else:
        raise InputError(unknown("scenario", str(scenario), known))
    try:
        name = checked_name(path.stem)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None

    defaults, own = read_yaml(_described_in(maps_dir, "shared")["defaults"]), read_yaml(path)
    layers = [defaults, own]
    for key, field in ScenarioFile.model_fields.items():
        if field.is_required() and key not in defaults.values and key not in own.values:
            problem = f"is required: this file replaces the one in {SHIPPED / 'maps/shared'}"
            raise blame([defaults], (key,), problem)
    file = validate(ScenarioFile, layers)
    shared = [
        Layer(layer.source, layer.values.get("every_map", {}), ("every_map",)) for layer in layers
    ]
    mazes: dict[str, Maze] = {}

    def resolved(layer: Layer) -> Map:
        return _resolve_map([*shared, layer], file, maps_dir, mazes)

    listed = [Layer(str(path), values, ("maps", index)) for index, values in enumerate(file.maps)]
    maps = list(map(resolved, listed))
    if not maps and not file.generate:
        raise blame(layers, ("maps",), "is required, unless `generate` makes them")
    test_only = [map.settings.test_only for map in maps]
    if test_only != sorted(test_only) or (all(test_only) and not file.generate):
        raise blame(layers, ("maps",), "list the maps to train on first, then any test_only maps")
    tasks, tests = maps[: test_only.count(False)], maps[test_only.count(False) :]
    if file.generate:
        generator = Generator(file.generate, str(path), merge(*(each.values for each in shared)))
        for choice in generator.choices():
            resolved(choice)
        tasks += map(resolved, generator.maps(listed[: len(tasks)]))
    tasks = _in_order(tasks, file, layers)
    if (count := len(tasks) * file.cycles + len(tests)) > MAX_MAPS:
        raise InputError(f"{path}: {count:,} maps in all is past the limit of {MAX_MAPS}")
    return Scenario(name, file.episode_tics, file.tics_per_action, tasks * file.cycles + tests)


def _in_order(maps: list[Map], file: ScenarioFile, layers: list[Layer]) -> list[Map]:
    tasks = []
    for index, visit in enumerate(file.order or ()):
        if visit.map > len(maps):
            problem = f"the maps to train on are 1 to {len(maps)}, got {visit.map}"
            raise blame(layers, ("order", index), problem)
        map = maps[visit.map - 1]
        updates = {"updates": visit.updates or map.settings.updates}
        tasks.append(replace(map, settings=map.settings.model_copy(update=updates)))
    return tasks or maps


def _resolve_map(
    layers: list[Layer], file: ScenarioFile, maps_dir: Path, mazes: dict[str, Maze]
) -> Map:
    layers = _without_replaced_mazes([_with_plain_object_names(layer) for layer in layers])
    settings = validate(MapSettings, layers)
    for name, kind in settings.objects.items():
        if kind.look not in file.looks:
            raise blame(layers, ("objects", name, "look"), unknown("look", kind.look, file.looks))
    kinds = settings.objects.values()
    total = sum(k.initial + (file.episode_tics // k.every if k.every else 0) for k in kinds)
    if total > MAX_OBJECTS:
        problem = f"{total:,} objects in an episode is past the limit of {MAX_OBJECTS:,}"
        raise blame(layers[-1:], ("objects",), problem)
    key = digest(repr(settings.maze))
    if key not in mazes:
        mazes[key] = _resolve_maze(settings.maze, layers, maps_dir)
    looks = (
        file.looks[kind.look].model_copy(update={"colour": kind.colour} if kind.colour else {})
        for kind in kinds
    )
    return Map(settings, mazes[key], list(zip(kinds, looks, strict=True)))


def _with_plain_object_names(layer: Layer) -> Layer:
    """Or `Column` in one layer would not merge with `column` in another."""
    if "objects" not in layer.values:
        return layer
    try:
        return layer._replace(values={**layer.values, "objects": _by_name(layer.values["objects"])})
    except BadKey as error:
        raise blame([layer], ("objects", *error.key), str(error)) from None


def _without_replaced_mazes(layers: list[Layer]) -> list[Layer]:
    """Drop each `maze` that a later one replaces, or their keys would be merged into one maze."""
    kept: list[Layer] = []
    for layer in layers:
        so_far = merge(*(earlier.values for earlier in kept)).get("maze")
        if "maze" in layer.values and not _adjusts(layer.values["maze"], so_far):
            kept = [
                earlier._replace(values={k: v for k, v in earlier.values.items() if k != "maze"})
                for earlier in kept
            ]
        kept.append(layer)
    return kept


def _adjusts(maze: Any, earlier: Any) -> bool:
    """Whether `maze` changes some keys of the earlier one, as opposed to being another maze."""
    if not isinstance(maze, dict) or not isinstance(earlier, dict):
        return False
    if maze and _is_recipe(maze) != _is_recipe(earlier):
        return False
    return not ("outline" in earlier and maze.keys() >= {"outline", "spawn_points"})


def _is_recipe(maze: Mapping[str, Any]) -> bool:
    return bool(maze.keys() & MazeRecipe.model_fields.keys())


def _resolve_maze(value: Any, layers: list[Layer], maps_dir: Path) -> Maze:
    if isinstance(value, dict):
        parts = [
            Layer(layer.source, layer.values["maze"], (*layer.under, "maze"))
            for layer in layers
            if "maze" in layer.values
        ]
    elif (name := plain_name(value)) in (known := _described_in(maps_dir, "mazes")):
        parts = [read_yaml(known[name])]
    else:
        raise blame(layers, ("maze",), unknown("maze", value, known) + ", or {size: N, seed: N}")
    if any(_is_recipe(part.values) for part in parts):
        return validate(MazeRecipe, parts).generate()
    return validate(Maze, parts)
