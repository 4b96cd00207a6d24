"""Training and evaluating into a run's folder, carrying on from wherever it was interrupted."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from crlmaze import records
from crlmaze.agent import checkpoints
from crlmaze.agent.evaluation import GreedyPolicy
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.live import LiveLog
from crlmaze.agent.training import Trainer, Update
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.games import Games
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.envs.schedule import stages
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import checksum, digest, exclusive, write_atomic
from crlmaze.progress import Progress, evaluation_steps, training_steps
from crlmaze.records import EvaluationRecord, RunRecord
from crlmaze.settings import Evaluation, Job
from crlmaze.stamps import evaluation_stamp, training_stamp, versions
from crlmaze.wad.build import Game
from crlmaze.wad.iwad import IWAD


class Stopwatch:
    """Seconds by kind, added to those of the attempts before."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._since = psutil.Process().create_time()

    @contextmanager
    def timing(self, kind: str) -> Iterator[None]:
        self.lap("updates")
        yield
        self.lap(kind)

    def lap(self, kind: str) -> None:
        now = time.time()
        self.seconds[kind] = self.seconds.get(kind, 0) + now - self._since
        self._since = now

    def rounded(self) -> dict[str, float]:
        seconds = {"total": sum(self.seconds.values()), **self.seconds}
        return {kind: round(value, 1) for kind, value in seconds.items()}


def train(job: Job, game: Game, seed: int, folder: Path, hardware: Hardware) -> None:
    stamp = training_stamp(job, game)
    key = digest(stamp.model_dump(), seed, hardware.device.type)
    checkpoint, watch = folder / records.CHECKPOINT, Stopwatch()
    with exclusive(folder):
        if _already_trained(folder, stamp, seed):
            print(f"{folder} is already trained.")
            return
        saved = checkpoints.load_checkpoint(checkpoint, key, hardware.device)
        if saved and not all(_intact(folder / n, sha) for n, sha in saved["weights"].items()):
            saved = None
        if saved is None:
            _clear(folder)
            saved = {"log": [], "weights": {}, "seconds": {}, "hardware": {}}
        log, weights = [Update(*line) for line in saved["log"]], saved["weights"]
        watch.seconds = saved["seconds"]
        used = saved["hardware"] | {hardware.description: hardware.precision}

        def save_checkpoint(**trainer_state: Any) -> None:
            state = {"log": list(map(list, log)), "weights": weights, "seconds": watch.seconds}
            checkpoints.save_checkpoint(checkpoint, key, state | {"hardware": used} | trainer_state)

        settings = job.training
        with Batch(game, settings.instances, settings.resolution, hardware.threads) as batch:
            trainer = Trainer(job, seed, batch, hardware)
            if "trainer" in saved:
                trainer.restore(saved.pop("trainer"))
                print(f"Resuming after update {len(log)}.", flush=True)
            elif log:
                trainer.learner.updates = len(log)
            else:
                batch.start(1, range(batch.size))
            steps = training_steps(job, game.scenario)
            progress = Progress(folder, "training", steps, len(log) / trainer.total_updates)
            watch.lap("start")
            saved_at = time.monotonic()
            with closing(LiveLog(folder, log)) as live:
                for update in trainer.run():
                    log.append(update)
                    live.write(update)
                    progress.report(update.update / trainer.total_updates)
                    stage, position = divmod(update.update, trainer.stage_updates)
                    if position == 0:
                        with watch.timing("saving"):
                            name = records.weights_file(trainer.stages[stage - 1][-1])
                            network = trainer.learner.network.state_dict()
                            checkpoints.save(
                                folder / name, {k: v.cpu().clone() for k, v in network.items()}
                            )
                            weights[name] = checksum(folder / name)
                    if time.monotonic() - saved_at > checkpoints.CHECKPOINT_SECONDS:
                        with watch.timing("saving"):
                            save_checkpoint(trainer=trainer.state())
                        saved_at = time.monotonic()
        watch.lap("updates")
        watch.seconds["updates"] -= trainer.estimate_seconds
        watch.seconds["estimates"] = watch.seconds.get("estimates", 0) + trainer.estimate_seconds
        # Snakemake deletes the outputs of a job that is interrupted at its very end. This small
        # checkpoint, which evaluation removes, is enough to write them again.
        save_checkpoint()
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
            device=", ".join(used),
            precision=", ".join(dict.fromkeys(used.values())),
            map_digests=game.trained_digests,
            iwad_sha256=checksum(IWAD),
            wad_sha256=game.sha256,
            steps=steps,
            seconds=watch.rounded(),
            files={
                records.LOG: records.write_table(folder / records.LOG, Update._fields, log),
                **weights,
            },
        ).write(folder)
        progress.close()


def _intact(path: Path, expected: str) -> bool:
    return path.is_file() and checksum(path) == expected


def _already_trained(folder: Path, stamp: records.Stamp, seed: int) -> bool:
    try:
        run = RunRecord.read(folder)
    except DamagedRunError:
        return False
    if (run.stamp, run.seed) != (stamp, seed):
        raise InputError(
            f"{folder} holds a run made with another seed, other settings or other code; "
            "choose another folder, or delete that one"
        )
    return all(_intact(folder / name, sha) for name, sha in run.files.items())


def _clear(folder: Path) -> None:
    """Remove an earlier run's files, so that none is taken for this one's."""
    names = (EvaluationRecord.FILE, RunRecord.FILE, records.MATRIX, records.EPISODES, records.LOG)
    for path in (*(folder / name for name in names), *folder.glob("weights/map*.pt")):
        path.unlink(missing_ok=True)


def read_trained(folder: Path, game: Game) -> RunRecord:
    run = RunRecord.read(folder)
    if run.map_digests != game.trained_digests:
        raise InputError(f"{folder} was trained on other maps than {run.scenario} now describes")
    return run


def load_policy(
    folder: Path,
    run: RunRecord,
    maps: list[int],
    batch: Batch,
    refresh_steps: int,
    hardware: Hardware,
) -> GreedyPolicy:
    """The policy that is tested after training on `maps`."""
    name = records.weights_file(maps[-1])
    try:
        weights = checkpoints.load(run.verify(folder, name))
    except DamagedRunError as error:
        # Out of the way, so that the workflow sees that the run must be trained again.
        with suppress(FileNotFoundError):
            (folder / name).replace(folder / f"{name}.damaged")
        raise DamagedRunError(f"{error}; train this run again") from None
    policy = GreedyPolicy(weights, run.training["activation"], hardware)
    policy.refresh_statistics(Games(batch, maps, run.seed, Purpose.REFRESH), refresh_steps)
    return policy


def evaluate(folder: Path, game: Game, settings: Evaluation, hardware: Hardware) -> None:
    """Test every saved network on every map."""
    watch, stamp = Stopwatch(), evaluation_stamp(settings, game)
    with exclusive(folder):
        run = read_trained(folder, game)
        partial = folder / records.PARTIAL_EVALUATION
        key = digest(run.identity, stamp.model_dump(), hardware.description, hardware.precision)
        # By network and map. Maps that a scenario repeats are played once.
        played, watch.seconds = _read_partial(partial, key)
        tested = stages(run.trained_maps, run.joint)
        cells = len(tested) * len(set(game.map_digests))
        steps = evaluation_steps(settings, game, len(tested))
        progress = Progress(folder, "evaluating", steps, len(played) / cells)

        returns = {}
        instances, resolution = run.training["instances"], run.training["resolution"]
        with Batch(game, instances, resolution, hardware.threads) as batch:
            for maps in tested:
                policy = None
                for map, map_digest in enumerate(game.map_digests, 1):
                    if (cell := f"{maps[-1]} {map_digest}") not in played:
                        policy = policy or load_policy(
                            folder, run, maps, batch, settings.refresh_steps, hardware
                        )
                        played[cell] = play_test_episodes(
                            batch, policy, map, settings.episodes, run.seed
                        )
                        watch.lap("playing")
                        content = [played, watch.seconds]
                        write_atomic(partial, json.dumps([digest(key, content), content]))
                        progress.report(len(played) / cells)
                    returns[maps[-1], map] = played[cell]

        EvaluationRecord(
            run_identity=run.identity,
            settings=settings.model_dump(),
            stamp=stamp,
            versions=versions(),
            device=hardware.description,
            precision=hardware.precision,
            steps=steps,
            seconds={"total": watch.rounded()["total"]},
            files=records.write_returns(folder, returns),
        ).write(folder)
        progress.close()
        for path in (partial, folder / records.CHECKPOINT):
            path.unlink(missing_ok=True)


def _read_partial(path: Path, key: str) -> tuple[dict[str, list[float]], dict[str, float]]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        seal, content = json.loads(path.read_bytes())
        if seal == digest(key, content):
            return content[0], content[1]
    return {}, {}
