"""What makes a run another run, and what does not."""

import shutil
import sys
from pathlib import Path

import pytest
from conftest import CRLMAZE, TINY, edit, forget_code, plan_of, run, with_path
from pydantic import create_model

from crlmaze.config.settings import Training
from crlmaze.files import PACKAGE, SHIPPED
from crlmaze.grid.selection import published_runs
from crlmaze.runs import identity
from crlmaze.runs.code import code_digest, with_imports

MINE = """
scenarios: [tiny]
strategy_settings:
  mine: {class: "mine.py:Mine"}
"""
STRATEGY = """
from crlmaze.strategies.base import Strategy
from my_helpers.maths import shrink

class Mine(Strategy):
    def after_update(self, rollout):
        shrink(self.learner.weights)
"""
BUILT_IN = ["naive", "sup", "bank"]


@pytest.fixture(autouse=True)
def users_code(working_copy, monkeypatch):
    Path("mine.py").write_text(STRATEGY)
    Path("my_helpers").mkdir()
    Path("my_helpers/maths.py").write_text("def shrink(x):\n    x[:-1] *= 0.9\n")
    Path("mine.yaml").write_text(MINE)
    monkeypatch.syspath_prepend(working_copy)
    yield
    for name in ("my_helpers", "my_helpers.maths"):
        sys.modules.pop(name, None)
    forget_code()


def stamps(strategy, given="", scenario="tiny"):
    return [each.stamp for each in plan_of("mine.yaml", given=given).identities(scenario, strategy)]


def changes(before, after):
    return [old != new for old, new in zip(before, after, strict=True)]


def test_code_is_hashed_by_what_it_does():
    same = [
        "def f(x):\n    return x[:-1]",
        '"""A."""\n# b\ndef f( x ):\n  "c"\n  return (x[ : -1])',
    ]
    others = ["x[-1:]", "x[::-1]", "x[:-1.0]", "x[:None]", "x[:0]", "x[:False]", "x[:'']", "x[:]"]
    digests = []
    for index, text in enumerate([*same, *(f"def f(x):\n    return {e}" for e in others)]):
        (path := Path(f"{index}.py").resolve()).write_text(text)
        digests.append(code_digest(path))
    assert digests[0] == digests[1] and len(set(digests)) == 1 + len(others)


def test_a_users_edit_counts_in_whatever_their_file_imports():
    before = stamps("mine")
    edit("my_helpers/maths.py", "[:-1]", "[-1:]")
    assert changes(before, stamps("mine")) == [True, False]
    edit("my_helpers/maths.py", "[-1:] *= 0.9", "[:-1] *= 0.9  # as it was")
    assert stamps("mine") == before


def test_names_and_places_do_not_count():
    shutil.copy("mine.py", "moved.py")
    Path("maps/other.yaml").write_text(
        f"{TINY}looks: {{pillar: {{sprite: COL2, scale: 0.6}}}}\n"
        "every_map: {objects: {column: {look: pillar}}}"
    )
    assert stamps(
        "again", "strategy_settings: {again: {class: 'moved.py:Mine'}}", "other"
    ) == stamps("mine")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("override: {discount: 0.9}", [True, False]),
        ("override: {network: 'small.py:Small'}", [True, True]),
        ("override: {optimiser_settings: {eps: 1e-5}}", [True, False]),
        ("override: {learner: ppo}", [True, False]),
        ("evaluation: {refresh_steps: 3}", [False, True]),
        ("evaluation: {refresh_steps: 10}", [False, False]),
        ("{device: cpu, seeds: 3, override: {network: Paper, test_every: 0}}", [False, False]),
    ],
)
def test_settings(given, expected):
    assert changes(stamps("sup"), stamps("sup", given)) == expected


def test_a_new_setting_counts_only_away_from_its_default():
    training = plan_of().job("texture", "sup").training
    later = create_model("Later", __base__=Training, smoothing=(float, 0.0))
    described = [
        identity._changed_settings(later(**dict(training), **new)) for new in ({}, {"smoothing": 1})
    ]
    assert described[0] == identity._changed_settings(training) != described[1]


@pytest.mark.parametrize(
    ("module", "trained", "tested"),
    [
        ("agent/hardware.py", BUILT_IN, BUILT_IN),
        ("agent/a2c.py", BUILT_IN, []),
        ("wad/rules.py", BUILT_IN, BUILT_IN),
        ("runs/policies.py", [], BUILT_IN),
        ("strategies/ewc.py", ["sup"], []),
        ("strategies/bank/packing.py", ["bank"], ["bank"]),
        ("agent/ppo.py", [], []),
    ],
)
@pytest.mark.parametrize("who", ["a user edits it", "we raise its revision"])
def test_a_change_to_the_package_counts_for_the_runs_that_use_it(
    monkeypatch, who, module, trained, tested
):
    before = {name: stamps(name) for name in BUILT_IN}
    if who == "a user edits it":
        monkeypatch.setitem(identity._released_code(), module, "what we released")
    else:
        monkeypatch.setitem(identity.REVISIONS, module, 2)
    identity._code.cache_clear()
    seen = {name: changes(before[name], stamps(name)) for name in BUILT_IN}
    assert seen == {name: [name in trained, name in tested] for name in BUILT_IN}


def test_only_other_artwork_makes_a_library_upgrade_count(monkeypatch):
    before = stamps("sup")
    monkeypatch.setitem(identity.versions(), "vizdoom", "9")
    assert stamps("sup") == before
    monkeypatch.setattr(identity, "artwork_sha256", lambda: "redrawn")
    assert changes(before, stamps("sup")) == [True, True]


def test_our_refactoring_unmatches_no_published_run_and_a_users_edit_does(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "site/crlmaze")
    for name in ("config", "maps"):
        shutil.copytree(name, package / "shipped" / name)
    shutil.copytree(SHIPPED / "results/published/texture/bank", "results/runs/texture/bank")
    options = {"env": with_path(package.parent)}
    status = [*CRLMAZE, "status", "--set", "strategies=bank"]

    edit(package / "wad/build.py", "# Hold each action", "# Keep each action")
    edit(package / "agent/losses.py", "estimates", "predictions")
    assert "0 of 40 runs finished" in run(status, **options)
    run([*CRLMAZE, "seal"], **options)
    assert "3 of 40 runs finished" in run(status, **options)


def test_every_published_run_is_what_its_settings_describe_today():
    plans = {}
    for stored in published_runs(plan_of()).stored:
        given = f"evaluation: {stored.evaluation.settings}"
        plan = plans[given] = plans.get(given) or plan_of(given=given)
        assert stored.matches(*plan.identities(*stored.key[:2])), stored.folder
    assert plans


def test_a_library_is_not_hashed_wherever_pip_has_put_it(tmp_path, monkeypatch):
    (tmp_path / "some_library-1.dist-info").mkdir()
    (tmp_path / "some_library-1.dist-info/RECORD").write_text("some_library.py,sha256=x,1\n")
    files = {
        "some_library": "",
        "some_helper": "",
        "some_method": "import some_library, some_helper",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    found = with_imports([tmp_path / "some_method.py"], lambda path: True)
    assert {path.stem for path in found} == {"some_helper", "some_method"}
