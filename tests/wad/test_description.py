import re

import pytest
import shapely
from conftest import game
from pydantic import TypeAdapter

from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import Scenario, load_scenario
from crlmaze.wad.maze import OBJECT_RADIUS, MazeRecipe, area

ROOM = "outline: [[0, 0], [500, 0], [500, 500], [0, 500]]"
START = "spawn_points: [[50, 50]]"
WALL = "walls: [[[99, 99], [200, 99], [200, 200], [99, 200]]]"


@pytest.mark.parametrize(
    ("name", "lights", "walls", "sprites"),
    [
        ("light", [106, 255, 160], ["RROCK11"] * 3, ["COL2 TBLU"] * 3),
        ("texture", [255] * 3, ["RROCK11", "RROCK19", "RROCK13"], ["COL2 TBLU"] * 3),
        ("object", [255] * 3, ["RROCK11"] * 3, ["COL2 TBLU", "COL4 SMBT", "COL1 SMBT"]),
        (
            "all",
            [255, 160, 106],
            ["RROCK11", "RROCK19", "RROCK13"],
            ["COL2 TBLU", "COL4 SMBT", "COL1 SMBT"],
        ),
    ],
)
def test_the_papers_scenarios(name, lights, walls, sprites):
    maps = load_scenario(name.capitalize()).maps
    assert [map.settings.light for map in maps] == lights
    assert [map.settings.wall for map in maps] == walls
    assert [" ".join(look.sprite for _, look in map.objects) for map in maps] == sprites


def test_the_further_scenarios():
    assert game("gradual").scenario.trained_maps == 10
    assert game("revisit").map_digests[3:] == game("texture").map_digests[:2]
    assert (game("unseen").trained_digests, len(game("unseen").map_digests)) == (
        game("texture").map_digests,
        8,
    )
    assert [map.maze.floor.bounds[2] for map in game("size").scenario.maps] == [928, 1856, 3712]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("maps: []", "maps: List should have at least 1 item"),
        ("", "found none"),
        ("looks: {}", "maps: is required"),
        ("maps: &loop [*loop, *loop]", "more than the limit of 1,000,000 values"),
        ("maps: [{}, {ligth: 3}]", "maps[2].ligth: unknown key 'ligth'; did you mean 'light'?"),
        ("maps: [{light: 300}]", "maps[1].light: should be less than or equal to 255, got 300"),
        ("maps: [{light: yes}]", "maps[1].light: must be a number"),
        ("every_map: {wall: RROCK99}\nmaps: [{}]", "every_map.wall: unknown texture 'RROCK99'"),
        ("maps: [{objects: {column: {initial: -1}}}]", "objects.column.initial: should be greater"),
        ("maps: [{objects: {column: {look: x}}}]", "objects.column.look: unknown look 'x'"),
        ("maps: [{objects: {gem: {reward: 1}}}]", "maps[1].objects.gem.look: is required"),
        (
            "looks: {x: {sprite: COL7}}\nmaps: [{}]",
            "looks.x.sprite: Freedoom 2 has no sprite 'COL7'",
        ),
        ("looks: {x: {sprite: SMBT, frames: F}}\nmaps: [{}]", "frame 'F'; allowed: A, B, C, D"),
        ("looks: {x: {sprite: COL1, recolour: ['\"}']}}\nmaps: [{}]", "is not of the form"),
        ("looks:\n  x:\n    sprite: COL1\n    colour: #ff0000\nmaps: [{}]", "a colour in quotes"),
        ("maps: [{test_only: true}, {}]", "list the maps to train on first"),
        ("maps: [{maze: nowhere}]", "maps[1].maze: unknown maze 'nowhere'; allowed: crlmaze"),
        ("maps: [{maze: {size: 1000000}}]", "maze.size: should be less than or equal to 16000"),
        (f"maps: [{'{}, ' * 501}]", "at most 500 items"),
        ("episode_tics: 100000\nmaps: [{}]", "past the limit of 20,000"),
        ("maps: [{}]\nmaps: [{}]", "line 2: the key 'maps' appears twice"),
        ("maps:\n\t- {}", "line 2: found character that cannot start any token, in '\\t- {}'"),
        (
            "maps: [{objects: {column: {reward: 1}, Column: {reward: 2}}}]",
            "maps[1].objects.Column: 'column' and 'Column' are the same name",
        ),
        (
            "looks: {Gem: {sprite: BON1}, gem: {sprite: BON2}}\nmaps: [{}]",
            "looks.gem: 'Gem' and 'gem' are the same name",
        ),
        ("looks: {Red_Column: {sprite: BON1}}\nmaps: [{}]", "'red_column' and 'Red_Column' are"),
        ("maps: [{light: 1, 'light ': 2}]", "unknown key 'light '"),
        ("maps: [{objects: {'a\" : Actor {': {}}}]", "is not a name"),
        ("maps: [{objects: [column]}]", "maps[1].objects: should be a valid dictionary"),
        ("every_map: {maze: {size: 9}}\nmaps: [{maze: {seed: 1}}]", "every_map.maze.size: should"),
        (f"maps: [{{maze: {{{ROOM}, {START}, seed: 1}}}}]", "unknown key 'outline'"),
        ("- 1", "expected lines of the form"),
        (b"# caf\xe9\nmaps: [{}]", "save it as UTF-8"),
        (
            f"maps: [{{maze: {{{ROOM}, walls: [[[99, 99], [200, 99], [200, 200], [99, 200]]],"
            " spawn_points: [[50, 50], [150, 150]]}}]",
            "maps[1].maze.spawn_points[2]: [150, 150] is in a wall",
        ),
        (
            "maps: [{maze: {outline: [[0, 0], [99, 99], [99, 0], [0, 99]],"
            " spawn_points: [[9, 9]]}}]",
            "maze.outline: must enclose an area",
        ),
        (
            "maps: [{maze: {outline: [[0, 0], [900, 0], [900, 38], [0, 38]],"
            " spawn_points: [[50, 19]]}}]",
            "too narrow",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_description_gets_one_line_with_file_and_key(scenario, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        scenario(text)
    assert "mine.yaml: " in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(scenario, encoding):
    clean = compile_scenario(scenario("maps:\n  - {wall: RROCK19, light: 100}\n"))
    typed = "# café\r\nmaps:\r\n  - {wall: ' rrock19', light: 1e2}  \r\n\r\n".encode(encoding)
    assert compile_scenario(scenario(typed)).wad == clean.wad


def test_an_objects_name_merges_however_it_is_spelled(scenario):
    mine = scenario("""
        every_map: {objects: {Column: {look: Red_Column, reward: 1}}}
        maps: [{objects: {column: {reward: 50}}}, {objects: {COLUMN: {initial: 2}}}]
    """)
    assert [list(map.settings.objects) for map in mine.maps] == [["column", "lantern"]] * 2
    columns = [map.objects[0] for map in mine.maps]
    assert [(kind.reward, kind.initial, look.sprite) for kind, look in columns] == [
        (50, 75, "COL4"),
        (1, 2, "COL4"),
    ]


@pytest.mark.parametrize(
    ("shared", "own", "meant"),
    [
        (f"{ROOM}, {START}, {WALL}", f"{ROOM}, {START}", f"{ROOM}, {START}"),
        ("size: 900", f"{ROOM}, {START}", f"{ROOM}, {START}"),
        (f"{ROOM}, {START}", "size: 900", "size: 900"),
        ("size: 900", "seed: 3", "size: 900, seed: 3"),
        (f"{ROOM}, {START}", WALL, f"{ROOM}, {START}, {WALL}"),
        (WALL, f"{ROOM}, {START}", f"{ROOM}, {START}, {WALL}"),
    ],
    ids=["plan-plan", "size-plan", "plan-size", "size-seed", "plan-walls", "walls-plan"],
)
def test_a_maps_maze_replaces_or_adjusts_that_of_every_map(scenario, shared, own, meant):
    layered = scenario(f"every_map: {{maze: {{{shared}}}}}\nmaps: [{{maze: {{{own}}}}}]")
    assert layered == scenario(f"maps: [{{maze: {{{meant}}}}}]")


@pytest.mark.parametrize("folder", [".", "mazes", "shared"])
def test_two_files_of_one_name_are_refused(folder, tmp_path):
    (tmp_path / folder).mkdir(exist_ok=True)
    for name in ("Light.yaml", "light.yml"):
        (tmp_path / folder / name).write_text("maps: [{}]")
    with pytest.raises(InputError, match=r"Light\.yaml and .*light\.yml are both called 'light'"):
        load_scenario("light", tmp_path)


def test_a_users_defaults_replace_the_shipped_ones(tmp_path):
    (defaults := tmp_path / "shared/defaults.yaml").parent.mkdir()
    shipped = (SHIPPED / "maps/shared/defaults.yaml").read_text()
    defaults.write_text(shipped.replace("  column:", "  Column:").replace("  lantern:", "  # "))
    (tmp_path / "mine.yaml").write_text("maps: [{objects: {column: {reward: 5}}}]")
    objects = load_scenario("mine", tmp_path).maps[0].settings.objects
    assert {name: kind.reward for name, kind in objects.items()} == {"column": 5}
    defaults.write_text("every_map: {light: 9}")
    with pytest.raises(InputError, match=r"defaults\.yaml: episode_tics: is required: this file"):
        load_scenario("mine", tmp_path)


def test_a_scenario_survives_json():
    adapter, size = TypeAdapter(Scenario), game("size")
    read = adapter.validate_json(adapter.dump_json(size.scenario, exclude_defaults=True))
    assert compile_scenario(read).wad == size.wad


def test_a_leading_zero_does_not_make_a_number_octal(scenario):
    assert scenario("maps: [{light: 064}]").maps[0].settings.light == 64


def test_a_maps_digest_depends_on_that_map_alone(scenario):
    before = compile_scenario(scenario("maps: [{}, {light: 100}]")).map_digests
    after = compile_scenario(
        scenario("maps: [{}, {objects: {column: {look: red_column}}}]")
    ).map_digests
    assert before[0] == after[0] and before[1] != after[1]


@pytest.mark.parametrize("seed", range(12))
def test_generated_mazes_are_connected_and_tiled_exactly(seed):
    recipe = MazeRecipe(size=256 + 431 * seed, seed=seed)
    maze = recipe.generate()
    assert maze.model_dump() == recipe.generate().model_dump()
    assert isinstance(maze.floor.buffer(-OBJECT_RADIUS), shapely.Polygon)
    assert sum(map(area, maze.triangles)) == pytest.approx(maze.floor.area)
    tiled = shapely.union_all([shapely.Polygon(triangle) for triangle in maze.triangles])
    assert tiled.symmetric_difference(maze.floor).area < 1
