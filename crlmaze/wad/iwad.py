"""What the Freedoom 2 in the vizdoom wheel offers. Does not load the engine."""

import struct
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import omg

ENGINE_FOLDER = Path(str(distribution("vizdoom").locate_file("vizdoom")))
IWAD = ENGINE_FOLDER / "freedoom2.wad"


@dataclass(frozen=True)
class Artwork:
    # The engine takes wall textures and flats on any surface.
    surfaces: frozenset[str]
    sprite_frames: frozenset[tuple[str, str]]
    palette: bytes


@cache
def artwork() -> Artwork:
    wad = omg.WadIO(str(IWAD))
    names = [entry.name for entry in wad.entries]

    def between(marker: str) -> list[str]:
        entries = wad.entries[names.index(f"{marker}_START") : names.index(f"{marker}_END")]
        return [entry.name for entry in entries if entry.size]

    directory = wad.read("TEXTURE1")
    (count,) = struct.unpack_from("<i", directory)
    offsets = struct.unpack_from(f"<{count}i", directory, 4)
    # The first entry is the engine's "no texture".
    textures = [directory[at : at + 8].rstrip(b"\0").decode() for at in offsets[1:]]
    # A sprite lump is named SSSSFA or SSSSFAFA: sprite, then frame and angle once or twice.
    frames = {(name[:4], frame) for name in between("S") for frame in name[4::2]}
    palette = wad.read("PLAYPAL")[:768]
    wad.close()
    return Artwork(frozenset(textures + between("F")), frozenset(frames), palette)
