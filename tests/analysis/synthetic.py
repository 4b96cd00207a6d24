"""Runs with real records and made-up numbers, so that reports can be tested without training."""

import json

import imageio.v3 as imageio
import numpy as np

from crlmaze.analysis.report.subject import Subject
from crlmaze.config import Experiment
from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import EXTERNAL
from crlmaze.grid.plan import Plan
from crlmaze.grid.selection import own_runs
from crlmaze.inputs import Layer
from crlmaze.runs import records
from crlmaze.runs.identity import agent_code, external_stamp
from crlmaze.runs.records import EvaluationRecord, RunRecord
from crlmaze.runs.store import Unfinished
from crlmaze.strategies.base import Joint

COLUMNS = ["update", "map", "reward", "episode_return", "loss", "penalty", "event"]
PLASTICITY = ["weight_norm", "gradient_norm", "dormant_share", "effective_rank"]
PROVENANCE = {"versions": {"crlmaze": "0"}, "device": "cpu", "precision": "fp32"}


class Folder:
    """A results folder. Keyword arguments are its configuration."""

    def __init__(self, path, **config):
        self.path = path
        self.config = {"results_dir": str(path), "scenarios": ["texture"], "seeds": 3}
        self.config |= {"use_published": False} | config
        self._plan = self.plan()
        self._random = np.random.default_rng(0)

    def plan(self, **changes):
        return Plan(Experiment([Layer("test", self.config | changes)]))

    def subject(self, only_chosen=False, random_play=None, **changes):
        plan = self.plan(**changes)
        return Subject(plan, own_runs(plan, only_chosen), only_chosen, random_play)

    def views(self):
        views = {}
        for name in self._plan.config.scenarios:
            maps = len(self._plan.game(name).scenario.maps)
            views[name] = self.path / "views" / name / "views.png"
            views[name].parent.mkdir(parents=True, exist_ok=True)
            imageio.imwrite(views[name], np.full((12 * maps, 16, 3), 128, np.uint8))
            views[name].with_name("random100.json").write_text(json.dumps([-850] * maps))
        return views

    def fill(self, but=()):
        for run in self._plan.runs:
            if str(run) not in but:
                self.add(*run)
        return self

    def fail(self, scenario, strategy, seed, error):
        stamp = self._plan.identities(scenario, strategy)[0].stamp
        folder = records.run_folder(self._plan.runs_dir, scenario, strategy, seed)
        Unfinished(stamp=stamp, seed=seed, error=error).write(folder)

    def add(self, scenario, strategy, seed, returns=None, episodes=None, **record):
        """`returns` is the matrix, and `episodes` each map's return in training."""
        plan, game = self._plan, self._plan.game(scenario)
        folder = records.run_folder(plan.runs_dir, scenario, strategy, seed)
        trained, maps = game.scenario.trained_maps, len(game.scenario.maps)
        level = 150 * (sum(strategy.encode()) % 7) + self._random.normal(0, 120)
        if strategy in plan.experiment.known_strategies:
            job = plan.job(scenario, strategy)
            joint = issubclass(STRATEGIES.load(job.kind), Joint)
            stamps = [identity.stamp for identity in plan.identities(scenario, strategy)]
            log = self._log(job.training, [""] if joint else range(1, trained + 1), maps, episodes)
            facts = job.model_dump(include={"kind", "training", "options", "reduced"}) | {
                "files": {records.LOG: records.write_table(folder / records.LOG, log[0], log[1:])},
                "steps": (len(log) - 1) * job.training.instances * job.training.rollout_steps,
                "agent_code": agent_code(job.training),
            }
            settings = {"episodes": 100, "refresh_steps": 250}
        else:
            joint, settings = False, {"episodes": 100}
            stamps = [external_stamp(game, "320x240", 100, "whole")] * 2
            facts = {"kind": EXTERNAL, "training": {"resolution": "320x240"}, "options": {}}
            facts |= {"reduced": False, "files": {}, "steps": 0}
        facts |= {"scenario": scenario, "strategy": strategy, "seed": seed, "joint": joint}
        facts |= {"trained_maps": trained, "map_digests": game.trained_digests, "stamp": stamps[0]}
        shared = PROVENANCE | {"seconds": {"total": 60}}
        run = RunRecord(**shared, **facts | record, iwad_sha256="", wad_sha256=game.sha256)
        run.write(folder)
        if returns is None:
            returns = self._random.normal(level - 400, 300, (trained, maps))
            returns += 900 * np.eye(trained, maps)
        returns = np.broadcast_to(returns, (trained, maps))
        cells = {
            (i + 1, j + 1): [float(value)]
            for (i, j), value in np.ndenumerate(returns)
            if not run.joint or i == trained - 1
        }
        EvaluationRecord(
            **shared,
            stamp=stamps[1],
            steps=0,
            run_identity=run.fingerprint,
            settings=settings,
            files=records.write_returns(folder, cells),
        ).write(folder)

    def _log(self, training, stages, maps, episodes):
        tests = [f"test_map{m}" for m in range(1, maps + 1)] if training.test_every else []
        rows, speed = [[*COLUMNS, *PLASTICITY, *tests]], self._random.uniform(2, 6)
        for index, stage in enumerate(stages):
            for step in range(training.updates):
                update, noise = len(rows), self._random.normal(0, 80)
                skill = 1000 - 1900 * np.exp(-speed * step / training.updates)
                ended = episodes[index] if episodes else round(skill + noise, 1)
                row = [update, stage, round(skill / 12 + noise / 4, 2)]
                row += [ended if update % 12 == 0 else "", 0.1, 0, ""]
                signs = [40 + speed * update / 300, abs(noise) / 50, update / 3e4, 90 - speed]
                row += signs if update % 10 == 0 else [""] * 4
                if tests and update % training.test_every == 0:
                    row += [skill if m == index else noise - 300 * m for m in range(maps)]
                rows.append(row + [""] * (len(rows[0]) - len(row)))
        return rows
