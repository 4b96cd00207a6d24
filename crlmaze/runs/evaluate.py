"""Testing a run's saved networks into its matrix, carrying on after an interruption."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from crlmaze.agent.hardware import Hardware
from crlmaze.config.settings import Evaluation, Job
from crlmaze.envs.batch import Batch
from crlmaze.envs.protocol import BatchPolicy, play_test_episodes
from crlmaze.errors import InputError
from crlmaze.files import digest, exclusive, write_atomic
from crlmaze.runs import records
from crlmaze.runs.cells import played_cells
from crlmaze.runs.checkpoints import Snapshot
from crlmaze.runs.identity import (
    evaluation_identity,
    joined_versions,
    map_identities,
    protocol,
    versions,
)
from crlmaze.runs.policies import policies_by_map
from crlmaze.runs.progress import Progress, Stopwatch, evaluation_steps
from crlmaze.runs.records import EvaluationRecord, Identity, RunRecord, Stored
from crlmaze.runs.schedule import stages
from crlmaze.runs.store import Trained, new_evaluation_folder, put_on_top
from crlmaze.wad.build import Game


def read_trained(folder: Path, game: Game) -> RunRecord:
    run, scenario = RunRecord.read(folder), game.scenario
    if run.maps != map_identities(scenario)[: scenario.trained_maps] and (
        run.map_digests != game.trained_digests
    ):
        raise InputError(f"{folder} was trained on other maps than {run.scenario} now describes")
    return run


class _Cells:
    """The test returns so far, by network and map, kept on disk between attempts."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self._key = path, key
        self.returns: dict[str, list[float]] = {}
        self.seconds: dict[str, float] = {}
        attempts: list[dict[str, str]] = []
        with suppress(FileNotFoundError, ValueError, TypeError):
            seal, content = json.loads(path.read_bytes())
            if seal == digest(key, content):
                self.returns, self.seconds, *noted = content
                attempts = noted or [{}]
        self.versions = [*attempts, versions()]

    def save(self) -> None:
        content = [self.returns, self.seconds, *self.versions]
        write_atomic(self.path, json.dumps([digest(self._key, content), content]))


def evaluate(
    folder: Path, job: Job, game: Game, settings: Evaluation, hardware: Hardware, after: int = 0
) -> Stored:
    """Test the saved networks, unless that was done later than the time `after`."""
    identity = evaluation_identity(job, game, settings)
    with exclusive(folder):
        trained = Trained(folder, read_trained(folder, game))
        if done := trained.evaluation(identity, after):
            put_on_top(folder, done.evaluation_folder)
        else:
            put_on_top(folder, _test(trained, job, game, settings, hardware, identity))
        (folder / records.PARTIAL_EVALUATION).unlink(missing_ok=True)
        return records.read_run(folder)


def _test(
    trained: Trained,
    job: Job,
    game: Game,
    settings: Evaluation,
    hardware: Hardware,
    identity: Identity,
) -> Path:
    """Returns the folder that it has written the evaluation to."""
    (folder, run), used = trained, protocol(job, game, settings)
    key = digest(
        run.fingerprint, identity.stamp.model_dump(), hardware.device.type, hardware.precision
    )
    cells = _Cells(folder / records.PARTIAL_EVALUATION, key)
    names, watch = played_cells(job, game, settings, run.seed), Stopwatch(cells.seconds)
    count, steps = len(set(names.values())), evaluation_steps(job, game, settings, run.seed)
    progress = Progress(folder, identity.stamp, steps, len(cells.returns) / count, "evaluating")
    last_played = {maps[-1]: maps for maps in stages(run.trained_maps, run.joint)}

    with Batch(game, job.training.instances, job.training.resolution, hardware.threads) as batch:

        @lru_cache(maxsize=1)
        def policies(row: int) -> Callable[[int], BatchPolicy]:
            snapshot = Snapshot.load(folder, run, row)
            return policies_by_map(
                snapshot, job, run.seed, last_played[row], batch, used.refresh_steps, hardware
            )

        for (row, map), name in names.items():
            if name not in cells.returns:
                cells.returns[name] = play_test_episodes(
                    batch, policies(row)(map), map, used.episodes, run.seed
                )
                watch.lap("playing")
                cells.save()
                progress.report(len(cells.returns) / count)
    returns = {cell: cells.returns[name] for cell, name in names.items()}

    target = new_evaluation_folder(folder)
    EvaluationRecord(
        run_identity=run.fingerprint,
        settings=used.model_dump(exclude_defaults=True),
        stamp=identity.stamp,
        format1=identity.aliases,
        versions=joined_versions(cells.versions),
        device=hardware.description,
        precision=hardware.precision,
        steps=steps,
        seconds={"total": watch.rounded()["total"]},
        files=records.write_returns(target, returns),
    ).write(target)
    progress.close()
    return target
