"""What makes a run the run that it is. docs/running.md gives the rules.

Our own code counts by the revisions that we declare, and users' code by its hash.
"""

import json
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from crlmaze.config.layers import DEFAULT_CONFIG
from crlmaze.config.parts import LEARNERS, NETWORKS, OPTIMISERS, STRATEGIES, Part
from crlmaze.config.settings import Evaluation, Job, Protocol, Training
from crlmaze.files import PACKAGE, RELEASED, SHIPPED, checksum, digest
from crlmaze.runs import format1
from crlmaze.runs.cells import extent
from crlmaze.runs.code import code_digest, is_ours, with_imports
from crlmaze.runs.records import Identity, Stamp
from crlmaze.runs.schedule import is_joint, timetable
from crlmaze.strategies.base import Labelled
from crlmaze.strategies.switching import Switching
from crlmaze.wad.build import Game
from crlmaze.wad.description import Scenario
from crlmaze.wad.iwad import IWAD

# Whoever changes what a module computes, beyond rounding, raises its revision here. Every run
# that uses the module is then made again. A module that is not listed is at revision 1.
REVISIONS = {
    # The game.
    "wad/build.py": 1,
    # All learners.
    "agent/learner.py": 1,
    # The test protocol.
    "envs/protocol.py": 1,
}

# The code that can change a result. The rest of the package keeps the books.
COMPUTING = ("wad/", "envs/", "agent/", "strategies/")
TRAINING = ("runs/train.py", "runs/loop.py", "runs/schedule.py", "runs/checkpoints.py")
TESTING = (
    "runs/evaluate.py",
    "runs/cells.py",
    "runs/policies.py",
    "agent/policy.py",
    "envs/protocol.py",
)


def training_identity(job: Job, game: Game) -> Identity:
    training = job.training
    options = STRATEGIES.load(job.kind).Settings.model_validate(job.options)
    settings = digest(
        map_identities(game.scenario)[: game.scenario.trained_maps],
        artwork_sha256(),
        _without_file(job.kind),
        _changed_settings(training),
        options.model_dump(mode="json", exclude_defaults=True),
        job.reduced,
        # Left out where all tasks take `updates`, as it is from such runs' stored stamps.
        *([lengths] if (lengths := _own_lengths(job, game.scenario)) else []),
    )
    files = _agent_files(training) | _dependencies(_files_of(STRATEGIES, job.kind), False)
    is_old = _is_as_in_format1(files) and not lengths
    aliases = format1.training_aliases(job, game) if is_old else None
    return Identity(Stamp(settings=settings, code=_code(files)), aliases)


def agent_code(training: Training) -> str:
    """The part of a run's code that its strategy has no share in."""
    return _code(_agent_files(training))


def evaluation_identity(job: Job, game: Game, settings: Evaluation) -> Identity:
    roots = [PACKAGE / name for name in TESTING] + _files_of(NETWORKS, job.training.network)
    if has_own_test_policy(job.kind):
        roots += _files_of(STRATEGIES, job.kind)
    files, used = _dependencies(roots, True), protocol(job, game, settings)
    stamp = Stamp(
        settings=digest(map_identities(game.scenario), artwork_sha256(), _described(used)),
        code=_code(files),
    )
    aliases = format1.evaluation_aliases(game, used, settings, _takes_no_refresh(job.kind))
    return Identity(stamp, aliases if _is_as_in_format1(files) and used.matrix == "whole" else None)


def external_stamp(game: Game, resolution: str, episodes: int, matrix: str) -> Stamp:
    """Of scores from `Scorer`. How the policy was trained is not known to us."""
    tested = [resolution, episodes, *[matrix] * (matrix != "whole")]
    settings = digest(map_identities(game.scenario), artwork_sha256(), *tested)
    return Stamp(settings=settings, code=_code(_dependencies([PACKAGE / "envs/protocol.py"], True)))


def protocol(job: Job, game: Game, settings: Evaluation) -> Protocol:
    steps = settings.refresh_steps
    if _takes_no_refresh(job.kind):
        steps = 0
    elif isinstance(steps, str):
        steps = game.scenario.episode_steps
    matrix = extent(settings.matrix, game.scenario.trained_maps, is_joint(job))
    return Protocol(episodes=settings.episodes, refresh_steps=steps, matrix=matrix)


def has_own_test_policy(kind: str) -> bool:
    return issubclass(STRATEGIES.load(kind), Switching | Labelled)


def map_identities(scenario: Scenario) -> list[str]:
    """A hash of each map as it is described, without the names that it gives things."""
    mazes = {id(m.maze): m.maze for m in scenario.maps}
    plans = {key: digest(_described(maze)) for key, maze in mazes.items()}
    return [
        digest(
            [scenario.episode_tics, scenario.tics_per_action],
            _described(map.settings, "maze", "objects", "test_only", "updates"),
            plans[id(map.maze)],
            [[_described(kind, "look", "colour"), _described(look)] for kind, look in map.objects],
        )
        for map in scenario.maps
    ]


@cache
def artwork_sha256() -> str:
    return checksum(IWAD)


@cache
def versions() -> dict[str, str]:
    """Provenance: recorded and shown, and never a reason to train again."""
    found = {name: version(name) for name in ("crlmaze", "vizdoom", "torch", "numpy", "numba")}
    found["python"] = platform.python_version()
    if (SHIPPED / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(describe, cwd=SHIPPED, capture_output=True, text=True, check=True)
            found["commit"] = done.stdout.strip()
    return found


def joined_versions(attempts: list[dict[str, str]]) -> dict[str, str]:
    """Of work that was resumed. An empty attempt is one that did not note its versions."""
    names = dict.fromkeys(name for attempt in attempts for name in attempt)
    return {
        name: ", ".join(dict.fromkeys(attempt.get(name, "unknown") for attempt in attempts))
        for name in names
    }


def release() -> dict[str, Any]:
    """What released.json holds when the package and its settings are as they were released."""
    files = sorted(path for path in PACKAGE.rglob("*.py") if _counts(path, testing=True))
    return {
        "code": {_name(path): code_digest(path) for path in files},
        "config": yaml.safe_load((SHIPPED / DEFAULT_CONFIG).read_bytes()),
    }


def _own_lengths(job: Job, scenario: Scenario) -> list[int]:
    lengths = [stage.end - stage.start for stage in timetable(job, scenario)]
    return [] if set(lengths) == {job.training.updates} else lengths


def _takes_no_refresh(kind: str) -> bool:
    return issubclass(STRATEGIES.load(kind), Switching)


def _described(model: Any, *left_out: str) -> Any:
    return model.model_dump(mode="json", exclude=set(left_out), exclude_defaults=True)


def _changed_settings(training: Training) -> dict[str, Any]:
    own = LEARNERS.load(training.learner).Settings.model_validate(training.learner_settings)
    names = {
        p.what: _without_file(getattr(training, p.what)) for p in (NETWORKS, LEARNERS, OPTIMISERS)
    }
    return _described(training.model_copy(update=names | {"learner_settings": _described(own)}))


def _without_file(name: str) -> str:
    """Where a user keeps a class changes nothing."""
    return f":{name.rpartition(':')[2]}" if ":" in name else name


def _agent_files(training: Training) -> frozenset[Path]:
    roots = [PACKAGE / name for name in TRAINING]
    for part in (NETWORKS, LEARNERS, OPTIMISERS):
        roots += _files_of(part, getattr(training, part.what))
    return _dependencies(roots, testing=bool(training.test_every))


def _files_of(part: Part, name: str) -> list[Path]:
    if name in part.built_in:
        path = PACKAGE.parent.joinpath(*part.built_in[name].partition(":")[0].split("."))
        files = [path / "__init__.py", path.with_suffix(".py")]
        return [file for file in files if is_ours(file) and file.is_file()]
    # Running the file may extend the path on which its imports are found.
    part.load(name)
    file = Path(name.rpartition(":")[0]).expanduser().resolve()
    return list(file.parent.glob("[!.]*.py")) if file.name == "__init__.py" else [file]


def _dependencies(roots: Iterable[Path], testing: bool) -> frozenset[Path]:
    return frozenset(with_imports(roots, lambda path: _counts(path, testing)))


@cache
def _name(path: Path) -> str:
    """A file's name within the package, or nothing for a user's."""
    return path.relative_to(PACKAGE).as_posix() if is_ours(path) else ""


def _counts(path: Path, testing: bool) -> bool:
    if (name := _name(path)) in TESTING:
        return testing
    return not name or name.startswith(COMPUTING) or name in TRAINING


@cache
def _released_code() -> dict[str, str]:
    return json.loads(RELEASED.read_bytes())["code"]


def _departures(files: frozenset[Path]) -> tuple[list[Any], list[Any]]:
    """The raised revisions among our files, and users' edits of them."""
    ours = {name: file for file in files if (name := _name(file))}
    revisions = sorted(REVISIONS[name] for name in ours if REVISIONS.get(name, 1) > 1)
    digests = {name: code_digest(file) for name, file in ours.items()}
    return revisions, sorted(
        item for item in digests.items() if item[1] != _released_code().get(item[0])
    )


def _is_as_in_format1(files: frozenset[Path]) -> bool:
    return _departures(files) == ([], []) and artwork_sha256() == format1.facts()["artwork"]


@cache
def _code(files: frozenset[Path]) -> str:
    theirs = sorted(code_digest(file) for file in files if not _name(file))
    revisions, edits = _departures(files)
    return (
        digest(revisions, edits, theirs) if revisions or edits or theirs else format1.RELEASED_CODE
    )
