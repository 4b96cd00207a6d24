"""Testing a run's saved networks into its matrix, carrying on after an interruption."""

import json
from contextlib import suppress
from pathlib import Path

from crlmaze.agent.hardware import Hardware
from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import Evaluation, Job
from crlmaze.envs.batch import Batch
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.errors import InputError
from crlmaze.files import digest, exclusive, write_atomic
from crlmaze.runs import records
from crlmaze.runs.checkpoints import Snapshot
from crlmaze.runs.identity import evaluation_identity, map_identities, protocol, versions
from crlmaze.runs.policies import policies_by_map
from crlmaze.runs.progress import Progress, Stopwatch, evaluation_steps
from crlmaze.runs.records import EvaluationRecord, RunRecord, Stored
from crlmaze.runs.schedule import stages
from crlmaze.runs.store import Trained, new_evaluation_folder, put_on_top
from crlmaze.strategies.base import Labelled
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
        with suppress(FileNotFoundError, ValueError, TypeError):
            seal, content = json.loads(path.read_bytes())
            if seal == digest(key, content):
                self.returns, self.seconds = content

    def save(self) -> None:
        content = [self.returns, self.seconds]
        write_atomic(self.path, json.dumps([digest(self._key, content), content]))


def evaluate(
    folder: Path, job: Job, game: Game, settings: Evaluation, hardware: Hardware, after: int = 0
) -> Stored:
    """Test every saved network on every map, unless that was done later than the time `after`."""
    identity = evaluation_identity(job, game, settings)
    with exclusive(folder):
        trained = Trained(folder, read_trained(folder, game))
        if done := trained.evaluation(identity, after):
            put_on_top(folder, done.evaluation_folder)
        else:
            put_on_top(folder, _test(trained, job, game, settings, hardware))
        (folder / records.PARTIAL_EVALUATION).unlink(missing_ok=True)
        return records.read_run(folder)


def _test(trained: Trained, job: Job, game: Game, settings: Evaluation, hardware: Hardware) -> Path:
    """Returns the folder that it has written the evaluation to."""
    (folder, run), used = trained, protocol(job, game, settings)
    identity = evaluation_identity(job, game, settings)
    key = digest(
        run.fingerprint, identity.stamp.model_dump(), hardware.device.type, hardware.precision
    )
    cells = _Cells(folder / records.PARTIAL_EVALUATION, key)
    networks, watch = stages(run.trained_maps, run.joint), Stopwatch(cells.seconds)
    # A map that the scenario repeats is played once, unless its number decides the policy.
    is_told_the_map = issubclass(STRATEGIES.load(job.kind), Labelled)
    columns = [f"{d} {n * is_told_the_map}" for n, d in enumerate(game.map_digests)]
    count = len(networks) * len(set(columns))
    steps = evaluation_steps(settings, game, len(networks))
    progress = Progress(folder, identity.stamp, steps, len(cells.returns) / count, "evaluating")

    returns = {}
    with Batch(game, job.training.instances, job.training.resolution, hardware.threads) as batch:
        for maps in networks:
            policy_for = None
            for map, column in enumerate(columns, 1):
                if (cell := f"{maps[-1]} {column}") not in cells.returns:
                    if policy_for is None:
                        snapshot = Snapshot.load(folder, run, maps[-1])
                        policy_for = policies_by_map(
                            snapshot, job, run.seed, maps, batch, used.refresh_steps, hardware
                        )
                    cells.returns[cell] = play_test_episodes(
                        batch, policy_for(map), map, used.episodes, run.seed
                    )
                    watch.lap("playing")
                    cells.save()
                    progress.report(len(cells.returns) / count)
                returns[maps[-1], map] = cells.returns[cell]

    target = new_evaluation_folder(folder)
    EvaluationRecord(
        run_identity=run.fingerprint,
        settings=used.model_dump(),
        stamp=identity.stamp,
        format1=identity.aliases,
        versions=versions(),
        device=hardware.description,
        precision=hardware.precision,
        steps=steps,
        seconds={"total": watch.rounded()["total"]},
        files=records.write_returns(target, returns),
    ).write(target)
    progress.close()
    return target
