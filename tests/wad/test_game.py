"""The built WADs, played by plain ViZDoom with none of our engine code."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import shapely
import vizdoom
from conftest import CRLMAZE, game, run

from crlmaze.envs.batch import Batch
from crlmaze.wad.build import compile_scenario

LEFT, RIGHT, FORWARD = np.eye(3).tolist()
PAPER = ["light", "texture", "object", "all"]
HASHES = {
    "light": "1fd709006e8d",
    "texture": "a61dbd7edd60",
    "object": "02a004d46f92",
    "all": "b954e32ec0f8",
}


@pytest.fixture(autouse=True)
def keep_the_engines_litter_out_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def plain(compiled, folder, **options):
    doom = vizdoom.DoomGame()
    doom.load_config(str(compiled.write(folder)))
    doom.set_config(options)
    doom.set_seed(0)
    doom.init()
    try:
        yield doom
    finally:
        doom.close()


def objects(doom):
    """The columns and the lanterns of the first map."""
    found = doom.get_state().objects
    return [[o for o in found if o.name == f"{kind}@MAP01"] for kind in ("column", "lantern")]


def returns(doom, choose, episodes):
    totals = []
    for _ in range(episodes):
        doom.new_episode()
        for step in range(250):
            doom.set_action(choose())
            doom.advance_action(4, step == 249)
        assert doom.is_episode_finished()
        totals.append(doom.get_total_reward())
    return np.array(totals)


def test_wads_are_the_same_bytes_every_time(tmp_path):
    run([*CRLMAZE, "build", "--out", tmp_path])
    assert all(game(name).is_in(tmp_path) for name in PAPER)
    # Runs record these, but are matched by the digests in test_fingerprint.py.
    assert {name: game(name).sha256[:12] for name in PAPER} == HASHES


def test_turning_left_for_an_episode(tmp_path):
    with plain(game("texture"), tmp_path, objects_info_enabled=True) as doom:
        counts, rewards = {}, []
        while not doom.is_episode_finished():
            counts[doom.get_state().tic] = [len(kind) for kind in objects(doom)]
            rewards.append(doom.make_action(LEFT, 4))
    assert rewards == [-4] * 250
    assert (counts[1], counts[5], counts[9], counts[997]) == (
        [76, 51],
        [77, 51],
        [78, 52],
        [408, 217],
    )


def test_reference_returns(tmp_path):
    """Against the authors' Texture M1 over 200 episodes; the margins are 3 standard errors."""
    random = np.random.default_rng(0)
    with plain(game("texture"), tmp_path) as doom:
        forward = returns(doom, lambda: FORWARD, 200)
        uniform = returns(doom, lambda: [LEFT, RIGHT, FORWARD][random.integers(3)], 200)
    assert np.median(forward) == pytest.approx(-300, abs=0.1)
    assert forward.mean() == pytest.approx(-367, abs=90)
    assert forward.std() == pytest.approx(296, abs=70)
    assert uniform.mean() == pytest.approx(-868, abs=140)
    assert uniform.std() == pytest.approx(472, abs=100)


def test_pickups_pay_their_reward_vanish_and_are_counted(tmp_path):
    seen, counters = Counter(), (vizdoom.GameVariable.USER1, vizdoom.GameVariable.USER2)
    with plain(game("texture"), tmp_path, objects_info_enabled=True) as doom:
        for step in range(240):
            before = [{o.id for o in kind} for kind in objects(doom)]
            action = FORWARD if step % 8 < 5 else LEFT
            reward = doom.make_action(action, 4)
            after = [{o.id for o in kind} for kind in objects(doom)]
            columns, lanterns = (len(old - new) for old, new in zip(before, after, strict=True))
            expected = -4 + 2.8 * (action is FORWARD) + 100 * columns - 200 * lanterns
            assert reward == pytest.approx(expected, abs=1e-3)
            seen.update(columns=columns, lanterns=lanterns)
            assert [doom.get_game_variable(counter) for counter in counters] == [*seen.values()]
    assert seen["columns"] and seen["lanterns"]


def test_episodes_start_at_every_spawn_point_and_any_angle(tmp_path):
    variables = vizdoom.GameVariable
    with plain(game("texture"), tmp_path) as doom:
        starts = []
        for _ in range(150):
            doom.new_episode()
            starts.append(
                [
                    doom.get_game_variable(v)
                    for v in (variables.POSITION_X, variables.POSITION_Y, variables.ANGLE)
                ]
            )
    assert {(x, y) for x, y, _ in starts} == set(game("texture").scenario.maps[0].maze.spawn_points)
    assert {angle // 45 for *_, angle in starts} == set(range(8))


@pytest.mark.parametrize("name", PAPER)
def test_both_kinds_of_object_are_visible_in_every_map(name, tmp_path):
    with plain(game(name), tmp_path, labels_buffer_enabled=True) as doom:
        for number in (1, 2, 3):
            doom.set_doom_map(f"MAP0{number}")
            doom.new_episode()
            lit = Counter()
            for _ in range(100):
                doom.make_action(LEFT, 4)
                state = doom.get_state()
                for label in state.labels:
                    pixels = state.screen_buffer[state.labels_buffer == label.value]
                    lit[label.object_name] = max(lit[label.object_name], (pixels.max(1) > 40).sum())
            assert min(lit[f"column@MAP0{number}"], lit[f"lantern@MAP0{number}"]) > 20, lit


def test_any_name_is_only_a_name(scenario, tmp_path):
    names = ["doomplayer", "custominventory", "states", "replaces", "7", "a.b", "a-b", "x" * 64]
    kinds = ", ".join(
        f"{name}: {{look: red_column, reward: 1, initial: {count}, every: 0}}"
        for count, name in enumerate(names, 1)
    )
    mine = compile_scenario(scenario(f"maps: [{{}}, {{objects: {{{kinds}}}}}]"))
    with plain(mine, tmp_path, objects_info_enabled=True, doom_map="MAP02") as doom:
        found = Counter(o.name for o in doom.get_state().objects)
    assert found == {"DoomPlayer": 1, "column@MAP02": 76, "lantern@MAP02": 51} | {
        f"{name}@MAP02": count for count, name in enumerate(names, 1)
    }


def test_objects_fall_evenly_on_the_floor_of_an_odd_plan(scenario, tmp_path):
    mine = scenario("""
        every_map:
          maze:
            outline: [[0, 0], [2000, 0], [2000, 500], [900, 500], [0, 2000]]
            walls: [[[200, 200], [600, 200], [400, 700]]]
            spawn_points: [[100, 100]]
          objects: {column: {initial: 4000, every: 0}, lantern: {initial: 0, every: 0}}
        maps: [{}]
    """)
    with plain(compile_scenario(mine), tmp_path, objects_info_enabled=True) as doom:
        columns, lanterns = objects(doom)
    points = np.array([(o.position_x, o.position_y) for o in columns])
    floor = mine.maps[0].maze.floor
    assert (len(columns), lanterns) == (4000, [])
    assert shapely.contains_xy(floor, points).all()
    assert points.mean(0) == pytest.approx(floor.buffer(-22).centroid.coords[0], abs=25)


@pytest.mark.parametrize("resolution", ["320x240", "160x120"])
def test_our_frames_are_plain_vizdooms_to_the_pixel(resolution, tmp_path):
    random, scale = np.random.default_rng(0), 2 if resolution == "320x240" else 1
    size = getattr(vizdoom.ScreenResolution, f"RES_{resolution.upper()}")
    with (
        plain(game("all"), tmp_path, screen_resolution=size) as doom,
        Batch(game("all"), 1, resolution) as batch,
    ):
        for map in (1, 2, 3):
            doom.set_doom_map(f"MAP0{map}")
            doom.set_seed(5)
            doom.new_episode()
            batch.start(map, [5])
            for action in random.choice(3, 80, p=[0.2, 0.2, 0.6]):
                screen = doom.get_state().screen_buffer.reshape(120, scale, 160, scale, 3)
                assert np.array_equal(batch.frames[0], screen.max((1, 3)))
                reward = doom.make_action([LEFT, RIGHT, FORWARD][action], 4)
                assert batch.step([action])[0] == pytest.approx(reward)


@pytest.mark.parametrize(("tics", "last_reward"), [(12, -4), (10, -2)])
def test_our_last_frame_is_the_one_at_the_episodes_last_tic(tics, last_reward, scenario, tmp_path):
    mine = compile_scenario(scenario(f"episode_tics: {tics}\nmaps: [{{}}]"))
    with plain(mine, tmp_path, episode_timeout=0) as doom:
        doom.set_seed(5)
        doom.new_episode()
        doom.make_action(LEFT, tics)
        expected = doom.get_state().screen_buffer.reshape(120, 2, 160, 2, 3).max((1, 3))
    with Batch(mine, 1) as batch:
        batch.start(1, [5])
        assert [batch.step([0])[0] for _ in range(3)] == [-4, -4, last_reward]
        assert batch.finished and np.array_equal(batch.frames[0], expected)
        batch.play(batch.episodes)
        assert batch.finished and np.array_equal(batch.frames[0], expected)
