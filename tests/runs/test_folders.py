"""`crlmaze train` and `evaluate` in folders that hold things already."""

import csv
import errno
import fcntl
import json
import os
import threading
from pathlib import Path

import pytest
import torch
from conftest import contents, edit, forget_code, plan_of

from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import digest, exclusive
from crlmaze.runs.checkpoints import Checkpoint, load_weights
from crlmaze.runs.records import EvaluationRecord, RunRecord
from crlmaze.scoring import Scorer

OPTIONS = ["--config", "config/smoke.yaml", "--set", "training={network: 'small.py:Small'}"]
TRAIN = [
    "train",
    "--scenario",
    "tiny",
    "--strategy",
    "naive",
    "--threads",
    "1",
    "--out",
    "run",
    *OPTIONS,
]
CPU = torch.device("cpu")

pytestmark = pytest.mark.usefixtures("working_copy")


def write(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("mine")


@pytest.mark.parametrize(
    "name", ["log.csv", "matrix.csv", "checkpoint.pt", "run.json", "weights/map3.pt"]
)
def test_training_refuses_to_overwrite_a_users_file(cli, name):
    write(f"run/{name}")
    assert "choose another folder" in cli(*TRAIN, ok=False)
    assert contents("run") == {Path(name): b"mine"}


@pytest.mark.parametrize(
    ("command", "last_step", "record"),
    [
        ([*TRAIN, "--set", "checkpoint_seconds=0"], "train._write_log", RunRecord),
        (["evaluate", "run", *OPTIONS], "evaluate.new_evaluation_folder", EvaluationRecord),
    ],
)
def test_work_that_resumes_after_an_upgrade_records_both_versions(
    cli, monkeypatch, command, last_step, record
):
    def disk_is_full(*_):
        raise OSError("full")

    if record is EvaluationRecord:
        cli(*TRAIN)
    versions = f"crlmaze.runs.{command[0]}.versions"
    monkeypatch.setattr(versions, lambda: {"torch": "2", "commit": "old"})
    with monkeypatch.context() as patch:
        patch.setattr(f"crlmaze.runs.{last_step}", disk_is_full)
        cli(*command, ok=False)
    monkeypatch.setattr(versions, lambda: {"torch": "2", "commit": "new"})
    cli(*command)
    assert record.read(Path("run")).versions == {"torch": "2", "commit": "old, new"}


def test_an_evaluation_that_noted_no_versions_resumes_with_its_returns(cli, monkeypatch):
    def save_without_versions_and_stop(cells):
        content = [{name: [7.0] * len(cell) for name, cell in cells.returns.items()}, cells.seconds]
        cells.path.write_text(json.dumps([digest(cells._key, content), content]))
        raise OSError("full")

    cli(*TRAIN)
    monkeypatch.setattr("crlmaze.runs.evaluate.versions", lambda: {"commit": "new"})
    with monkeypatch.context() as patch:
        patch.setattr("crlmaze.runs.evaluate._Cells.save", save_without_versions_and_stop)
        cli("evaluate", "run", *OPTIONS, ok=False)
    cli("evaluate", "run", *OPTIONS)
    assert EvaluationRecord.read(Path("run")).versions == {"commit": "unknown, new"}
    first_cell = next(csv.DictReader(Path("run/matrix.csv").read_text().splitlines()))
    assert float(first_cell["mean_return"]) == 7


def test_training_leaves_scores_alone(cli):
    scorer = Scorer("tiny", episodes=1)
    scorer.score(lambda frame: 2, 1)
    scorer.save("run")
    before = contents("run")
    assert "choose another folder" in cli(*TRAIN, ok=False) and contents("run") == before


def test_saving_scores_keeps_the_earlier_ones():
    write("run/matrix.csv")
    scorer = Scorer("tiny", episodes=1)
    for map in (1, 2):
        scorer.score(lambda frame: 2, map)
        scorer.save("run")
    assert list(contents("run/evaluations").values()) == [b"mine"]


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("record --steps 2", "agent.gif"),
        ("preview tiny", "tiny-preview.png"),
        ("build tiny --out .", "tiny.wad"),
        ("build tiny --out .", "tiny.cfg"),
    ],
)
def test_commands_replace_their_own_files_and_no_others(cli, command, file):
    assert cli(*command.split()) == cli(*command.split())
    write(file)
    assert "CRLMaze did not write it" in cli(*command.split(), ok=False)
    assert Path(file).read_text() == "mine"


def test_other_files_and_earlier_evaluations_stay(cli):
    theirs = ["notes.txt", "weights/mapper_best.pth", "events.out.tfevents.1.theirs"]
    for name in theirs:
        write(f"run/{name}")
    cli(*TRAIN)
    cli("evaluate", "run", *OPTIONS)
    first = contents("run")
    assert [first[Path(name)] for name in theirs] == [b"mine"] * 3
    assert "another seed" in cli(*TRAIN, "--seed", "1", ok=False)
    assert "already trained" in cli(*TRAIN) and contents("run") == first

    cli("evaluate", "run", *OPTIONS, "--set", "evaluation={episodes: 3}")
    assert Path("run/episodes.csv").read_bytes() != first[Path("episodes.csv")]
    for weights in Path("run/weights").glob("*.pt"):
        weights.unlink()
    cli("evaluate", "run", *OPTIONS)
    assert Path("run/evaluation.json").read_bytes() == first[Path("evaluation.json")]
    assert "map1.pt is missing" in cli("evaluate", "run", "--again", *OPTIONS, ok=False)
    assert Path("run/matrix.csv").read_bytes() == first[Path("matrix.csv")]


def test_a_run_never_names_code_to_execute(cli):
    cli(*TRAIN)
    edit("small.py", "from torch", "raise SystemExit('ran')\nfrom torch")
    forget_code()
    assert "pass the --config that names it" in cli("evaluate", "run", ok=False)


def test_loading_weights_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Payload()}, tmp_path / "weights.pt")
    with pytest.raises(DamagedRunError):
        load_weights(tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


def checkpoint(seed=0):
    return Checkpoint(Path("checkpoint.pt"), plan_of().identities("tiny", "naive")[0], seed)


def test_a_checkpoint_is_resumed_only_whole_and_by_its_own_run(capsys):
    ours = checkpoint()
    ours.save({"weights": torch.ones(1000)})
    whole = ours.path.read_bytes()
    assert ours.load(CPU)["weights"].sum() == 1000
    assert checkpoint(seed=1).load(CPU) is None
    assert "other settings" in capsys.readouterr().err
    flipped = whole.replace(torch.ones(1).numpy().tobytes(), bytes(4), 1)
    for damaged in (whole[:-30], flipped, b""):
        ours.path.write_bytes(damaged)
        assert ours.load(CPU) is None
        assert "is damaged" in capsys.readouterr().err


def test_a_state_that_could_not_be_restored_is_refused_and_the_last_one_stays():
    checkpoint().save({"strategy": 1})
    with pytest.raises(InputError, match="Path"):
        checkpoint().save({"strategy": Path()})
    assert checkpoint().load(CPU) == {"strategy": 1}


def test_jobs_take_turns_where_only_writable_files_can_be_locked(monkeypatch):
    def as_on_nfs(file, how, flock=fcntl.flock):
        if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, how)

    def work():
        for _ in range(30):
            with exclusive(Path("run")):
                count = int(Path("count").read_text())
                Path("count").write_text(str(count + 1))

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    Path("count").write_text("0")
    threads = [threading.Thread(target=work) for _ in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert Path("count").read_text() == "120" and not contents("run")
