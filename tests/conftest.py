import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import psutil
import pytest

from crlmaze.agent.building import build_network
from crlmaze.cli import main
from crlmaze.config import Experiment, parts
from crlmaze.envs.batch import Batch
from crlmaze.files import SHIPPED
from crlmaze.grid.jobs import SCENARIO_FILE, Machine, PlannedRun
from crlmaze.grid.plan import Need, Plan
from crlmaze.grid.receipts import Receipts
from crlmaze.grid.working_copy import lay_out
from crlmaze.inputs import Layer, parse_yaml, read_yaml
from crlmaze.runs import code, identity
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

SMOKE = SHIPPED / "config/smoke.yaml"
CRLMAZE = [sys.executable, "-m", "crlmaze"]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
KEPT_BATCHES = 6
# Short episodes, so that a tiny run crosses their ends.
TINY = """
episode_tics: 40
maps:
  - wall: RROCK11
  - wall: RROCK19
"""
# A network of a user's own. It is small, so that runs are quick to train and to copy.
SMALL_NETWORK = """
from torch import nn

class Small(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.1),
            nn.LazyLinear(width), nn.BatchNorm1d(width), nn.ReLU(),
        )
        self.policy, self.value = nn.Linear(width, 3), nn.Linear(width, 1)

    def forward(self, frames):
        hidden = self.trunk(frames.permute(0, 3, 1, 2) / 255)
        return self.policy(hidden), self.value(hidden)
"""


# Quicker imports in the many interpreters that tests start: fewer collections, and larger pages.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")])
)
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")

# A background shell ignores SIGINT, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The files with the longest tests go first, so that the workers end together."""
    items.sort(key=lambda item: not re.search("interruptions|workflow|snakemake", item.path.name))


@cache
def game(scenario):
    return compile_scenario(load_scenario(scenario))


@pytest.fixture(autouse=True, scope="session")
def compile_each_scenario_once():
    games = {}

    def compiled(scenario):
        if (key := SCENARIO_FILE.dump_json(scenario)) not in games:
            games[key] = compile_scenario(scenario)
        return games[key]

    with pytest.MonkeyPatch.context() as patch:
        for module in ("plan", "jobs"):
            patch.setattr(f"crlmaze.grid.{module}.compile_scenario", compiled)
        yield


@pytest.fixture(autouse=True, scope="session")
def runs_share_their_engines():
    """Starting an engine takes longer than a tiny run. Runs in other processes start their own."""
    batches = {}

    def borrowed(game, *settings):
        key = (game.sha256, SCENARIO_FILE.dump_json(game.scenario), *settings)
        batches[key] = batches.pop(key, None) or Batch(game, *settings)
        if len(batches) > KEPT_BATCHES:
            batches.pop(next(iter(batches))).close()
        return nullcontext(batches[key])

    with pytest.MonkeyPatch.context() as patch:
        for module in ("train", "evaluate"):
            patch.setattr(f"crlmaze.runs.{module}.Batch", borrowed)
        yield


def with_path(folder):
    """An environment whose Python looks in `folder` first."""
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ['PYTHONPATH']}"}


def smoke(**values):
    return Experiment([read_yaml(SMOKE), Layer("test", values)])


def seeded_network(activation, seed):
    return build_network(
        smoke(override={"activation": activation}).job("all", "naive").training, seed
    )


def run(command, cwd=None, ok=True, **options):
    """A command's output, after checking how it ended."""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=500, **options
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == ok, output
    assert "Traceback" not in output, output
    return output


def planned(output, rule):
    """The runs for which Snakemake's output lists that rule, as scenario/strategy/seed."""
    names = r"scenario=(\w+),[^\n]* strategy=([\w.-]+),[^\n]* seed=(\d+)"
    pattern = rf"^(?:local)?rule {rule}:.*?wildcards: {names}"
    return {"/".join(run) for run in re.findall(pattern, output, re.M | re.S)}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def engines_in(folder):
    """The live engines whose scratch folder is under `folder`."""
    return [
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "vizdoom"
        and str(folder) in " ".join(process.info["cmdline"] or [])
    ]


def make_working_copy(folder):
    lay_out(folder)
    (folder / "maps/tiny.yaml").write_text(TINY)
    (folder / "small.py").write_text(SMALL_NETWORK)
    return folder


def forget_code():
    """A real command reads users' files once, and the next command is a new process."""
    for function in (code._roots, identity._code, parts.Part.load):
        function.cache_clear()
    for name in [name for name in sys.modules if name.startswith("crlmaze_user_")]:
        del sys.modules[name]


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))
    forget_code()


def plan_of(*files, given=""):
    return Plan(
        Experiment([*(read_yaml(Path(f)) for f in files), parse_yaml(given, "--config", True)])
    )


def needs(plan):
    """What each run that is not finished needs, by scenario/strategy/seed."""
    found = {"/".join(map(str, run)): plan.state(run).need for run in plan.own_runs}
    return {name: need.value for name, need in found.items() if need is not Need.NOTHING}


def planned_run(plan, run):
    """What the workflow hands to a run's jobs."""
    folder = Receipts(plan).trained(run).parents[1]
    files = folder / "settings.json", folder.parents[1] / "maps.json"
    return PlannedRun(*files, run.seed, plan.place(run).folder)


def make(plan):
    """Do what the workflow's jobs would, without a process for each."""
    machine = Machine("cpu", [], 1)
    for run in plan.own_runs:
        if plan.state(run).need is Need.TRAINING:
            if twin := plan.twin(run):
                planned_run(plan, run).reuse(plan.place(twin).folder)
            else:
                planned_run(plan, run).train(0, machine, checkpoint_seconds=99)
        planned_run(plan, run).evaluate(0, machine)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a `crlmaze` command in this process, and returns its output."""

    def call(*arguments, ok=True):
        monkeypatch.setattr(sys, "argv", ["crlmaze", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        output = "".join(capsys.readouterr()) + str(ended.value.code or "")
        assert (not ended.value.code) == ok, output
        return output

    return call


@pytest.fixture
def working_copy(tmp_path, monkeypatch):
    folder = make_working_copy(tmp_path / "copy")
    monkeypatch.chdir(folder)
    forget_code()
    return folder


@pytest.fixture
def in_a_finished_grid(tmp_path_factory, tmp_path, monkeypatch):
    from finished_grid import finished

    monkeypatch.chdir(shutil.copytree(finished(tmp_path_factory.getbasetemp()), tmp_path / "copy"))
    forget_code()


@pytest.fixture
def scenario(tmp_path):
    """Loads a scenario from its text."""

    def load(text):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(path)

    return load


@pytest.fixture
def private_tmp(tmp_path):
    """An environment whose engines can be told from those of other tests."""
    folder = tmp_path / "tmp é ü"
    folder.mkdir()
    return folder, os.environ | {"TMPDIR": str(folder)}
