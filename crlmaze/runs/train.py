"""Training into a run's folder, carrying on from wherever it was interrupted."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crlmaze.agent.hardware import Hardware
from crlmaze.config.settings import Job
from crlmaze.envs.batch import Batch
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import checksum, digest, exclusive
from crlmaze.runs import checkpoints, records
from crlmaze.runs.identity import training_stamp, versions
from crlmaze.runs.loop import Trainer, Update
from crlmaze.runs.progress import Progress, Stopwatch, training_steps
from crlmaze.runs.records import RunRecord, Stamp
from crlmaze.runs.tensorboard_log import LiveLog
from crlmaze.strategies.switching import Switching, kept
from crlmaze.wad.build import Game
from crlmaze.wad.iwad import IWAD


@dataclass
class Journal:
    """What a run has produced so far. A checkpoint holds this, and the trainer's state."""

    log: list[tuple[Any, ...]] = field(default_factory=list)
    # Checksums by file name.
    weights: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    # By device, since a run may resume on another machine.
    precisions: dict[str, str] = field(default_factory=dict)


def train(
    job: Job, game: Game, seed: int, folder: Path, hardware: Hardware, checkpoint_seconds: float
) -> None:
    stamp, settings = training_stamp(job, game), job.training
    key = digest(stamp.model_dump(), seed, hardware.device.type)
    checkpoint = checkpoints.Checkpoint(folder / records.CHECKPOINT, key, checkpoint_seconds)
    with exclusive(folder):
        if _already_trained(folder, stamp, seed):
            print(f"{folder} is already trained.")
            return
        saved = checkpoint.load(hardware.device)
        if saved is None or not _intact(folder, saved["journal"]["weights"]):
            _clear(folder)
            saved = {"journal": {}}
        journal = Journal(**saved["journal"])
        journal.precisions[hardware.description] = hardware.precision
        steps = training_steps(job, game.scenario)

        with Batch(game, settings.instances, settings.resolution, hardware.threads) as batch:
            trainer = Trainer(job, seed, batch, hardware)
            if "trainer" in saved:
                trainer.restore(saved.pop("trainer"))
                print(f"Resuming after update {len(journal.log)}.", flush=True)
            elif not journal.log:
                # Starts the engines, so that their time counts as start-up.
                batch.start(1, range(batch.size))
            if len(journal.log) < trainer.total_updates:
                _run(trainer, journal, checkpoint, folder, steps)

        # Snakemake deletes the outputs of a job that is interrupted at its very end. This small
        # checkpoint, which evaluation removes, is enough to write them again.
        checkpoint.save({"journal": vars(journal)})
        log_checksum = records.write_table(folder / records.LOG, Update._fields, journal.log)
        RunRecord(
            scenario=job.scenario,
            strategy=job.strategy,
            seed=seed,
            reduced=job.reduced,
            kind=job.kind,
            joint=trainer.joint,
            trained_maps=game.scenario.trained_maps,
            training=settings.model_dump(),
            options=job.options,
            stamp=stamp,
            versions=versions(),
            device=", ".join(journal.precisions),
            precision=", ".join(dict.fromkeys(journal.precisions.values())),
            map_digests=game.trained_digests,
            iwad_sha256=checksum(IWAD),
            wad_sha256=game.sha256,
            steps=steps,
            seconds=Stopwatch(journal.seconds).rounded(),
            files={records.LOG: log_checksum, **journal.weights},
        ).write(folder)


def _run(
    trainer: Trainer, journal: Journal, checkpoint: checkpoints.Checkpoint, folder: Path, steps: int
) -> None:
    watch, saved_at = Stopwatch(journal.seconds), time.monotonic()
    watch.lap("start")
    live = LiveLog(folder, [Update(*line) for line in journal.log])
    progress = Progress(folder, "training", steps, len(journal.log) / trainer.total_updates)
    with closing(live):
        for update in trainer.run():
            watch.lap("updates", estimates=trainer.take_estimate_seconds())
            journal.log.append(tuple(update))
            live.write(update)
            progress.report(update.update / trainer.total_updates)
            stages_done, position = divmod(update.update, trainer.stage_updates)
            if position == 0:
                journal.weights |= _save_networks(
                    trainer, folder, trainer.stages[stages_done - 1][-1]
                )
            if time.monotonic() - saved_at > checkpoint.every_seconds:
                checkpoint.save({"journal": vars(journal), "trainer": trainer.state()})
                saved_at = time.monotonic()
            watch.lap("saving")
    progress.close()


def _save_networks(trainer: Trainer, folder: Path, map: int) -> dict[str, str]:
    """Returns the files' checksums."""
    names = [records.weights_file(map)]
    checkpoints.save_weights(folder / names[0], trainer.learner.network)
    if isinstance(trainer.strategy, Switching):
        names.append(records.kept_file(map))
        checkpoints.save_plain(folder / names[1], kept(trainer.strategy))
    return {name: checksum(folder / name) for name in names}


def _intact(folder: Path, checksums: dict[str, str]) -> bool:
    paths = {folder / name: expected for name, expected in checksums.items()}
    return all(path.is_file() and checksum(path) == expected for path, expected in paths.items())


def _already_trained(folder: Path, stamp: Stamp, seed: int) -> bool:
    try:
        run = RunRecord.read(folder)
    except DamagedRunError:
        return False
    if (run.stamp, run.seed) != (stamp, seed):
        raise InputError(
            f"{folder} holds a run made with another seed, other settings or other code; "
            "choose another folder, or delete that one"
        )
    return _intact(folder, run.files)


def _clear(folder: Path) -> None:
    """Remove an earlier run's files, so that none is taken for this one's."""
    names = reversed(records.TRAINED + records.EVALUATED)
    for path in (*(folder / name for name in names), *folder.glob("weights/map*.pt*")):
        path.unlink(missing_ok=True)
