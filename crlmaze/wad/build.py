"""A scenario's WAD and ViZDoom cfg, the same bytes every time."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import omg
from omg import udmf

from crlmaze.files import write_atomic
from crlmaze.wad.description import Map, Scenario
from crlmaze.wad.fingerprint import map_digest
from crlmaze.wad.rules import actor_bodies, behaviour

CFG = """\
doom_scenario_path = {name}.wad
doom_map = MAP01
# Hold each action for {tics_per_action} tics. All rewards come from the WAD's scripts.
# USER1, USER2 and so on count the episode's pickups, in the order of the map's `objects`.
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

# Text that these files have held in every release, by which they are told from a user's own.
WAD_MARK, CFG_MARK = b'map MAP01 "" { sky1', b"All rewards come from the WAD"


def map_lump(number: int) -> str:
    return f"MAP{number:02}"


@dataclass(frozen=True)
class Game:
    """A scenario, compiled."""

    scenario: Scenario
    wad: bytes
    cfg: str
    # One hash per map, of what it plays like.
    map_digests: list[str]

    @property
    def trained_digests(self) -> list[str]:
        return self.map_digests[: self.scenario.trained_maps]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.wad).hexdigest()

    def files(self, folder: Path) -> dict[Path, bytes]:
        name = self.scenario.name
        return {folder / f"{name}.wad": self.wad, folder / f"{name}.cfg": self.cfg.encode()}

    def is_in(self, folder: Path) -> bool:
        files = self.files(folder).items()
        return all(path.is_file() and path.read_bytes() == content for path, content in files)

    def write(self, folder: Path) -> Path:
        """Write the WAD and the cfg, and return the cfg's path."""
        for path, content in self.files(folder).items():
            write_atomic(path, content)
        return folder / f"{self.scenario.name}.cfg"


def compile_scenario(scenario: Scenario) -> Game:
    timing = {"episode_tics": scenario.episode_tics, "tics_per_action": scenario.tics_per_action}
    definitions, lumps, map_digests = "", [], []
    for number, map in enumerate(scenario.maps, 1):
        geometry, actors = _geometry(map), _actor_names(map, number)
        for actor, body in zip(actors, actor_bodies(map), strict=True):
            definitions += f'ACTOR "{actor}" : CustomInventory\n{{\n{body}}}\n'
        lumps += [
            (map_lump(number), b""),
            ("TEXTMAP", geometry.encode()),
            ("BEHAVIOR", behaviour(map, actors)),
            ("ENDMAP", b""),
        ]
        map_digests.append(map_digest(map, geometry, **timing))
    map_info = _map_info(len(scenario.maps))
    wad = _pack([("DECORATE", definitions.encode()), *lumps, ("MAPINFO", map_info.encode())])
    return Game(scenario, wad, CFG.format(name=scenario.name, **timing), map_digests)


def _actor_names(map: Map, number: int) -> list[str]:
    """Such as `column@MAP01`. A checked name holds no quote, so it cannot be read as code.

    Without the suffix, a name would clash with the engine's classes, such as `Column`, and with
    the same kind on other maps, where it may look different.
    """
    return [f"{name}@{map_lump(number)}" for name in map.settings.objects]


def _map_info(count: int) -> str:
    # Without these, a map would inherit what Doom 2 does on the level of that number.
    return "".join(f'map {map_lump(n)} "" {{ sky1 = "SKY1" }}\n' for n in range(1, count + 1))


def _geometry(map: Map) -> str:
    """UDMF text: one flat sector, its walls, and the player."""
    look, edges = map.settings, map.maze.edges
    corners = {corner: index for index, corner in enumerate(dict.fromkeys(a for a, _ in edges))}
    start_x, start_y = map.maze.spawn_points[0]
    player = udmf.UThing(float(start_x), float(start_y), 1, single=True)
    sector = udmf.USector(
        look.floor, look.ceiling, heightceiling=look.height, lightlevel=look.light
    )
    blocks = {
        "thing": [player],
        "sector": [sector],
        "vertex": [udmf.UVertex(round(x, 3), round(y, 3)) for x, y in corners],
        "sidedef": [udmf.USidedef(0, texturemiddle=look.wall)] * len(edges),
        "linedef": [
            udmf.ULinedef(corners[a], corners[b], side, blocking=True)
            for side, (a, b) in enumerate(edges)
        ],
    }
    texts = [kind + block.to_textmap() for kind, group in blocks.items() for block in group]
    return 'namespace="zdoom";\n' + "".join(texts)


def _pack(lumps: list[tuple[str, bytes]]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.wad")
        wad = omg.WadIO(str(path))
        for name, content in lumps:
            wad.insert(name, content, use_free=False)
        wad.save()
        wad.close()
        return path.read_bytes()
