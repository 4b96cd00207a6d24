"""Stored runs are matched by these digests: a failure means that users would train again."""

import pytest
from conftest import game

from crlmaze.wad import build
from crlmaze.wad.build import compile_scenario

SHIPPED = {
    "all": "6917a47796c78a51 5641276f29e487c5 18b320ce88ed64de",
    "gradual": (
        "6917a47796c78a51 57742b1c99950938 95cf80a8f5adc049 f77adb3031949a50 "
        "4ed46015b3e9f325 a8cf23546f3b994b e15b021a61520ab2 d2a4efdadeff9070 "
        "21ff3c808c0aae7d 18d2edd1c0d2bc01"
    ),
    "light": "2495c70510539c61 6917a47796c78a51 891c61c2f79f8aaf",
    "object": "6917a47796c78a51 b226e8bbe0219dd0 06b32ba9248fdc40",
    "revisit": (
        "6917a47796c78a51 f7403cf98955b463 c800d87723025e8e 6917a47796c78a51 f7403cf98955b463"
    ),
    "size": "1dc6d15ebdbd45a1 fa5b45ae011cc829 f42d31b6ce1287cc",
    "texture": "6917a47796c78a51 f7403cf98955b463 c800d87723025e8e",
    "unseen": (
        "6917a47796c78a51 f7403cf98955b463 c800d87723025e8e 70a82f4d657a831f "
        "10e52f5c29750922 9aecff8b2f12bed8 bf722b76c4a13a2e 93bdafaef255799e"
    ),
}
OWN = """
episode_tics: 301
tics_per_action: 7
looks:
  Potion: {sprite: BON1, frames: ABCD, scale: 1.5, colour: "#ff00ff"}
  blue_torch: {scale: 2}
every_map:
  maze: {size: 900}
  objects: {Gem: {look: potion, reward: 5, initial: 3, every: 0}}
maps:
  - maze: {seed: 4}
    objects: {column: {look: potion, reward: 50}, lantern: {initial: 0, every: 0}}
  - maze: crlmaze
    test_only: true
    objects: {amber: {look: yellow_column, reward: -0.5, initial: 0, every: 9}}
"""


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_scenarios(name):
    assert game(name).map_digests == SHIPPED[name].split()


def test_a_users_scenario(scenario):
    assert compile_scenario(scenario(OWN)).map_digests == ["e8a90fbc36a03c22", "56110344813a895b"]


def test_names_and_the_cfgs_wording_do_not_count(scenario, monkeypatch):
    before = compile_scenario(scenario(OWN))
    monkeypatch.setattr(build, "CFG", f"# A comment.\n{build.CFG}")
    after = compile_scenario(scenario(OWN.replace("Gem", "ruby")))
    assert after.wad != before.wad and after.cfg != before.cfg
    assert after.map_digests == before.map_digests
