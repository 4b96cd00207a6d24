"""Testing a run's saved networks into its matrix, carrying on after an interruption."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from crlmaze.agent.hardware import Hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config.parts import configured_class
from crlmaze.config.settings import Evaluation
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.protocol import BatchPolicy, play_test_episodes
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import digest, exclusive, write_atomic
from crlmaze.runs import checkpoints, records
from crlmaze.runs.identity import evaluation_stamp, versions
from crlmaze.runs.progress import Progress, Stopwatch, evaluation_steps
from crlmaze.runs.records import EvaluationRecord, RunRecord
from crlmaze.runs.schedule import stages
from crlmaze.strategies.switching import Switching, SwitchingPolicy
from crlmaze.wad.build import Game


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
) -> BatchPolicy:
    """The policy that is tested after training on `maps`."""
    activation = run.training["activation"]
    if (name := records.kept_file(maps[-1])) in run.files:
        kind, kept = configured_class(run.kind), _load(folder, run, name)
        if not issubclass(kind, Switching):
            raise InputError(f"{run.kind} is no longer a Switching strategy; train this run again")
        # No refresh: these networks come with their statistics.
        policies = [GreedyPolicy(kind.unpack(n), activation, hardware) for n in kept["networks"]]
        return SwitchingPolicy(batch, policies, kind.chooser, kept["cues"])
    policy = GreedyPolicy(_load(folder, run, records.weights_file(maps[-1])), activation, hardware)
    policy.refresh_statistics(EpisodeStream(batch, maps, run.seed, Purpose.REFRESH), refresh_steps)
    return policy


def _load(folder: Path, run: RunRecord, name: str) -> dict[str, Any]:
    try:
        return checkpoints.load_weights(run.verify(folder, name))
    except DamagedRunError as error:
        # Out of the way, so that the workflow sees that the run must be trained again.
        with suppress(FileNotFoundError):
            (folder / name).replace(folder / f"{name}.damaged")
        raise DamagedRunError(f"{error}; train this run again") from None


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


def evaluate(folder: Path, game: Game, settings: Evaluation, hardware: Hardware) -> None:
    """Test every saved network on every map."""
    stamp = evaluation_stamp(settings, game)
    with exclusive(folder):
        run = read_trained(folder, game)
        key = digest(run.identity, stamp.model_dump(), hardware.device.type, hardware.precision)
        cells = _Cells(folder / records.PARTIAL_EVALUATION, key)
        networks, watch = stages(run.trained_maps, run.joint), Stopwatch(cells.seconds)
        count = len(networks) * len(set(game.map_digests))
        steps = evaluation_steps(settings, game, len(networks))
        progress = Progress(folder, "evaluating", steps, len(cells.returns) / count)

        returns = {}
        instances, resolution = run.training["instances"], run.training["resolution"]
        with Batch(game, instances, resolution, hardware.threads) as batch:
            for maps in networks:
                policy = None
                # A map that the scenario repeats is played once.
                for map, map_digest in enumerate(game.map_digests, 1):
                    if (cell := f"{maps[-1]} {map_digest}") not in cells.returns:
                        policy = policy or load_policy(
                            folder, run, maps, batch, settings.refresh_steps, hardware
                        )
                        cells.returns[cell] = play_test_episodes(
                            batch, policy, map, settings.episodes, run.seed
                        )
                        watch.lap("playing")
                        cells.save()
                        progress.report(len(cells.returns) / count)
                    returns[maps[-1], map] = cells.returns[cell]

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
        for path in (cells.path, folder / records.CHECKPOINT):
            path.unlink(missing_ok=True)
