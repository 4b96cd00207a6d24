"""Training into a folder, carrying on from wherever it was interrupted."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crlmaze.agent.hardware import Hardware, choose_hardware
from crlmaze.config.settings import Job
from crlmaze.envs.batch import Batch
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import checksum, exclusive
from crlmaze.runs import records
from crlmaze.runs.checkpoints import Checkpoint, Snapshot
from crlmaze.runs.identity import (
    agent_code,
    artwork_sha256,
    joined_versions,
    map_identities,
    training_identity,
    versions,
)
from crlmaze.runs.loop import Trainer, Update
from crlmaze.runs.progress import Progress, Stopwatch, training_steps
from crlmaze.runs.records import Identity, RunRecord
from crlmaze.runs.store import UNFINISHED, Unfinished, run_files_in
from crlmaze.runs.tensorboard_log import TensorBoardLog
from crlmaze.wad.build import Game


@dataclass
class Journal:
    """What a run has produced so far. A checkpoint holds this, and the trainer's state."""

    log: list[tuple[Any, ...]] = field(default_factory=list)
    # Checksums by file name.
    weights: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    # By device, since a run may resume on another machine.
    precisions: dict[str, str] = field(default_factory=dict)
    # One entry for each attempt, since a run may also resume after an upgrade.
    versions: list[dict[str, str]] = field(default_factory=list)


def train(
    job: Job, game: Game, seed: int, folder: Path, hardware: Hardware, checkpoint_seconds: float
) -> None:
    identity = training_identity(job, game)
    checkpoint = Checkpoint(folder / records.CHECKPOINT, identity, seed)
    with exclusive(folder):
        if _is_trained(folder, identity, seed):
            print(f"{folder} is already trained.")
            return
        note = _claim(folder, checkpoint)
        if note.device == "cpu" and hardware.device.type != "cpu":
            # Nothing says which of a strategy's tensors would belong on the GPU.
            print("This run was begun on the CPU, and carries on there.")
            hardware = choose_hardware("cpu", job.training.precision, hardware.threads)
        note = note.model_copy(update={"device": hardware.device.type, "error": ""})
        note.write(folder)
        try:
            journal, joint = _train(job, game, seed, hardware, checkpoint, checkpoint_seconds)
        except Exception as error:
            if not isinstance(error, OSError):
                note.model_copy(
                    update={"error": f"{error}".partition("\n")[0] or repr(error)}
                ).write(folder)
            raise
        RunRecord(
            **job.model_dump(),
            seed=seed,
            joint=joint,
            trained_maps=game.scenario.trained_maps,
            stamp=identity.stamp,
            format1=identity.aliases,
            agent_code=agent_code(job.training),
            versions=joined_versions(journal.versions),
            device=", ".join(journal.precisions),
            precision=", ".join(dict.fromkeys(journal.precisions.values())),
            maps=map_identities(game.scenario)[: game.scenario.trained_maps],
            map_digests=game.trained_digests,
            iwad_sha256=artwork_sha256(),
            wad_sha256=game.sha256,
            steps=training_steps(job, game.scenario),
            seconds=Stopwatch(journal.seconds).rounded(),
            files={records.LOG: _write_log(folder, journal), **journal.weights},
        ).write(folder)
        for name in (records.CHECKPOINT, UNFINISHED):
            (folder / name).unlink(missing_ok=True)


def _is_trained(folder: Path, identity: Identity, seed: int) -> bool:
    if not (folder / RunRecord.FILE).exists():
        return False
    try:
        run = RunRecord.read(folder)
    except DamagedRunError as error:
        raise DamagedRunError(f"{error}; choose another folder, or delete that one") from None
    if not run.identity.matches(identity) or run.seed != seed:
        raise InputError(
            f"{folder} holds a run made with another seed, other settings or other code; "
            "choose another folder, or delete that one"
        )
    return True


def _claim(folder: Path, checkpoint: Checkpoint) -> Unfinished:
    """Refuse a folder in which training would overwrite anything but its own earlier attempt."""
    ours = Unfinished(stamp=checkpoint.identity.stamp, seed=checkpoint.seed)
    if note := Unfinished.read(folder):
        if (note.stamp, note.seed) == (ours.stamp, ours.seed):
            return note if checkpoint.path.exists() else ours
        raise InputError(
            f"{folder} holds an unfinished run with another seed, other settings or other code; "
            "choose another folder, or delete that one"
        )
    if device := checkpoint.device():
        return ours.model_copy(update={"device": device})
    if foreign := run_files_in(folder):
        raise InputError(f"training would overwrite {foreign[0]}; choose another folder")
    return ours


def _train(
    job: Job, game: Game, seed: int, hardware: Hardware, checkpoint: Checkpoint, every: float
) -> tuple[Journal, bool]:
    folder, settings = checkpoint.path.parent, job.training
    saved = checkpoint.load(hardware.device)
    if saved is None or not _intact(folder, saved["journal"]["weights"]):
        saved = {"journal": {}}
    journal = Journal(**saved["journal"])
    journal.precisions[hardware.description] = hardware.precision
    if journal.log and not journal.versions:
        # Earlier releases' checkpoints do not say what made them.
        journal.versions.append({})
    journal.versions.append(versions())
    watch = Stopwatch(journal.seconds)

    with Batch(game, settings.instances, settings.resolution, hardware.threads) as batch:
        trainer = Trainer(job, seed, batch, hardware)
        if "trainer" in saved:
            trainer.restore(saved.pop("trainer"))
            print(f"Resuming after update {len(journal.log)}.", flush=True)
        elif journal.log:
            # A checkpoint of format 1 had no trainer once training was over.
            return journal, trainer.joint
        else:
            # Starts the engines, so that their time counts as start-up.
            batch.start(1, range(batch.size))
        watch.lap("start")
        saved_at, total = time.monotonic(), trainer.total_updates
        steps = training_steps(job, game.scenario)
        last_maps = {stage.end: stage.maps[-1] for stage in trainer.stages}
        progress = Progress(folder, checkpoint.identity.stamp, steps, len(journal.log) / total)
        with closing(TensorBoardLog(folder, [Update(*line) for line in journal.log])) as board:
            for update in trainer.run():
                watch.lap("updates", estimates=trainer.take_estimate_seconds())
                journal.log.append(tuple(update))
                board.write(update)
                progress.report(update.update / total)
                if last_map := last_maps.get(update.update):
                    journal.weights |= Snapshot.of(trainer.strategy).save(folder, last_map)
                if time.monotonic() - saved_at > every:
                    checkpoint.save({"journal": vars(journal), "trainer": trainer.state()})
                    saved_at = time.monotonic()
                watch.lap("saving")
        progress.close()
    return journal, trainer.joint


def _write_log(folder: Path, journal: Journal) -> str:
    """Returns the file's checksum."""
    names = list(dict.fromkeys(name for *_, scalars in journal.log for name in scalars))
    rows = ([*line, *map(scalars.get, names)] for *line, scalars in journal.log)
    return records.write_table(folder / records.LOG, [*Update._fields[:-1], *names], rows)


def _intact(folder: Path, checksums: dict[str, str]) -> bool:
    paths = {folder / name: expected for name, expected in checksums.items()}
    return all(path.is_file() and checksum(path) == expected for path, expected in paths.items())
