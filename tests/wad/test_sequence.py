"""Ordering, cycling and generating a scenario's tasks, and the shipped stream."""

import re
from itertools import pairwise

import numpy as np
import pytest
import vizdoom
from conftest import game

from crlmaze.envs.batch import Batch
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED, digest
from crlmaze.inputs import read_yaml
from crlmaze.runs.identity import map_identities
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

THREE = "maps: [{light: 1}, {light: 2, updates: 7}, {light: 3}, {light: 4, test_only: true}]\n"


def settings(scenario, *keys):
    return [tuple(getattr(map.settings, key) for key in keys) for map in scenario.maps]


def test_tasks_are_ordered_repeated_and_cycled(scenario):
    made = scenario(THREE + "order: [2, 1, {map: 2, updates: 9}]\ncycles: 2")
    assert settings(made, "light", "updates") == [(2, 7), (1, None), (2, 9)] * 2 + [(4, None)]
    # A task's length is no part of its map.
    assert len(set(map_identities(made))) == len(set(compile_scenario(made).map_digests)) == 3
    assert made.task_steps(3000) == [70, 3000, 90] * 2


@pytest.mark.parametrize("seed", range(4))
def test_each_round_deals_every_change_once(scenario, seed):
    changes = "[{light: 0..255}, {height: 64..999}, {maze: {size: 400, seed: 1..9999}}]"
    text = f"generate: {{seed: {seed}, tasks: 10, updates: [5, 6], changes: {changes}}}"
    made = settings(scenario(text), "light", "height", "maze", "updates")
    assert made == settings(scenario(text), "light", "height", "maze", "updates")
    changed = [[i for i in range(3) if a[i] != b[i]] for a, b in pairwise(made)]
    assert [sorted(changed[i : i + 3]) for i in (0, 3, 6)] == [[[0], [1], [2]]] * 3
    assert sum(task[3] for task in made) == 55


def test_a_swap_and_a_return(scenario):
    made = scenario(
        "maps: [{objects: {Column: {reward: 5}}}]\n"
        "generate:\n  tasks: 2\n"
        "  changes: [return, {swap: [objects.column.reward, objects.Lantern.reward]}]"
    )
    rewards = [[kind.reward for kind, _ in map.objects] for map in made.maps]
    assert rewards == [[5, -200], [-200, 5], [5, -200]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cycles: 2", "maps: is required, unless"),
        (THREE + "order: [1, 4]", "order[2]: the maps to train on are 1 to 3, got 4"),
        (THREE + "order: [first]", "order[1].map: should be a valid integer"),
        (THREE + "cycles: 200", "601 maps in all is past the limit of 500"),
        ("generate: {tasks: 3, changes: [back]}", "changes[1]: allowed: return,"),
        ("generate: {tasks: 3, changes: [return]}", "none of these changes leads to another map"),
        ("generate: {tasks: 3, changes: [{swap: [wall, flor]}]}", "no 'flor' to swap"),
        ("generate: {tasks: 3, changes: [{light: 9..1}]}", "light has no choices"),
        ("generate: {tasks: 3, changes: [{updates: [1, 2]}]}", "updates is no change of map"),
        # Whether or not this seed would draw it, and under the change that holds it.
        ("generate: {tasks: 1, changes: [return, {wal: [A]}]}", "changes[2].wal: unknown key"),
        ("generate: {tasks: 1, changes: [{wall: [STONE2, STNE]}]}", "unknown texture 'STNE'"),
        ("generate: {tasks: 1, changes: [{light: 0..256}]}", "changes[1].light: should be less"),
    ],
)
def test_a_mistake_is_named(scenario, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        scenario(text)


def test_turning_can_be_mirrored_and_slowed(scenario):
    maze = compile_scenario(scenario("maps: [{}, {turning: -1}, {turning: 0.5}]"))
    actions = [0] * 30 + [2, 2, 1, 1, 1, 2]

    def angles(map):
        batch.start(map, [5])
        read, seen = batch.engines[0]._game.get_game_variable, []
        for action in [2, *actions]:
            batch.step([action])
            seen.append(read(vizdoom.GameVariable.ANGLE))
        return np.unwrap(seen, period=360) - seen[0]

    with Batch(maze, 1, "160x120") as batch:
        usual, mirrored, slow = map(angles, (1, 2, 3))
    assert usual.max() > 360 and len(set(maze.map_digests)) == 3
    np.testing.assert_allclose([mirrored, slow], [-usual, usual / 2], atol=0.05)


@pytest.mark.parametrize("name", ["drift", "drift_twin"])
def test_drift_is_long_uneven_and_often_brings_no_new_colour(name):
    maps = load_scenario(name).maps
    lengths = [map.settings.updates for map in maps]
    assert len(maps) == 20 and 400 * sum(lengths) == 1_200_000 and len(set(lengths)) > 5
    assert 14 <= len(set(game(name).map_digests)) < 20

    def colours(map):
        surfaces = map.settings.wall, map.settings.floor, map.settings.ceiling
        return {*surfaces, *(look.colour for _, look in map.objects)}

    assert sum(colours(new) <= colours(old) for old, new in pairwise(maps)) >= 7


def test_drift_stays_as_it_was_fixed_and_its_twin_differs_in_the_seed_alone():
    assert digest(game("drift").map_digests) == "415cfec682d99a4b"
    drift, twin = (read_yaml(SHIPPED / f"maps/{n}.yaml").values for n in ("drift", "drift_twin"))
    assert drift["generate"].pop("seed") != twin["generate"].pop("seed") and drift == twin
