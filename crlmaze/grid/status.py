"""How far a grid has come, and how long the rest will take."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from crlmaze.grid.plan import Need, Plan
from crlmaze.runs.progress import Report, duration, read_report
from crlmaze.runs.records import Run

# What a test step costs beside a training step; see docs/performance.md.
WEIGHT = {"training": 1.0, "evaluating": 0.6}


class Status:
    def __init__(self, plan: Plan, runs: Collection[Run], need: Callable[[Run], Need]) -> None:
        self._plan, self._runs, self._need = plan, runs, need

    def lines(self) -> list[str]:
        """A summary, then a line for each run that is under way or has failed."""
        total = done = rate = 0.0
        finished = 0
        counts: Counter[str] = Counter()
        details = []
        for run in self._runs:
            work = self._work(run)
            total += sum(work.values())
            if (need := self._need(run)) in (Need.NOTHING, Need.RESTORING):
                finished += 1
                done += sum(work.values())
                continue
            activity = "training" if need is Need.TRAINING else "evaluating"
            done += work["training"] if need is Need.EVALUATION else 0
            if report := self._report(run, need):
                done += report.fraction * work[activity]
            if error := self._plan.failure(run):
                counts["failed"] += 1
                details.append(f"  {run}: failed: {error}")
            elif report and report.is_live:
                counts[activity] += 1
                rate += report.steps_per_second * WEIGHT[activity]
                speed = f"{report.steps_per_second:.0f} steps/s"
                details.append(f"  {run}: {activity}, {report.fraction:.0%}, {speed}")
        share = done / total if total else 1
        parts = [f"{share:.0%} done", f"{finished} of {len(self._runs)} runs finished"]
        parts += [f"{count} {activity}" for activity, count in counts.items()]
        if rate:
            parts.append(f"about {duration((total - done) / rate)} left")
        return [", ".join(parts), *details]

    def _report(self, run: Run, need: Need) -> Report | None:
        training, evaluation = self._plan.identities(run.scenario, run.strategy)
        wanted = (training if need is Need.TRAINING else evaluation).stamp.settings
        reports = map(read_report, self._plan.place(run).folders())
        return next((report for report in reports if report and report.settings == wanted), None)

    def _work(self, run: Run) -> dict[str, float]:
        steps = zip(WEIGHT.items(), self._plan.steps(run), strict=True)
        return {activity: weight * count for (activity, weight), count in steps}


def keep_printing(summary: Callable[[], str], seconds: float = 30) -> None:
    def loop() -> None:
        while True:
            print(f"CRLMaze: {summary()}", file=sys.stderr, flush=True)
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()
