import re

import pytest
import shapely
from conftest import game

from crlmaze.errors import InputError
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario
from crlmaze.wad.maze import OBJECT_RADIUS, MazeRecipe, area

ROOM = "outline: [[0, 0], [500, 0], [500, 500], [0, 500]]"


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
