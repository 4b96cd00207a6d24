"""A hash of what a map plays like. Stored runs are matched by it, so it must never move.

It leaves out what cannot change play: names, pickup counters and the wording of the cfg.
"""

from crlmaze.files import digest
from crlmaze.wad.description import Map
from crlmaze.wad.rules import actor_bodies, behaviour

# Only ever hashed: editing it would part every stored run from its maps. An edit to build.CFG that
# changes play must raise the game's revision instead.
_FROZEN_CFG = """\
doom_scenario_path = {name}.wad
doom_map = MAP01
# Hold each action for {tics_per_action} tics. All rewards come from the WAD's scripts.
episode_timeout = {episode_tics}
available_buttons = {{ TURN_LEFT TURN_RIGHT MOVE_FORWARD }}
mode = PLAYER
screen_resolution = RES_320X240
screen_format = RGB24
window_visible = false
sound_enabled = false
render_hud = false
render_weapon = false
render_crosshair = false
render_decals = false
render_particles = false
render_messages = false
render_screen_flashes = false
"""


def map_digest(map: Map, geometry: str, episode_tics: int, tics_per_action: int) -> str:
    # Actors that are named by their definitions bring the objects' looks into the hash.
    actors = [f"Pickup{digest(body)}" for body in actor_bodies(map)]
    scripts = behaviour(map, actors, count_pickups=False)
    timing = {"episode_tics": episode_tics, "tics_per_action": tics_per_action}
    return digest(geometry, scripts.hex(), _FROZEN_CFG, timing)
