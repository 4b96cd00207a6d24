"""How far a grid has come, and how long the rest will take."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from crlmaze.grid.plan import Need, Plan, Run
from crlmaze.runs.progress import duration, read_report

# What a test step costs beside a training step; see docs/performance.md.
WEIGHT = {"training": 1.0, "evaluating": 0.6}


class Status:
    def __init__(self, plan: Plan, runs: Collection[Run], need: Callable[[Run], Need]) -> None:
        self._plan, self._runs, self._need = plan, runs, need

    def lines(self) -> list[str]:
        """A summary, then a line for each running job."""
        total = done = rate = 0.0
        finished = 0
        counts: Counter[str] = Counter()
        running = []
        for run in self._runs:
            work = self._work(run)
            total += sum(work.values())
            if (need := self._need(run)) is Need.NOTHING:
                finished += 1
                done += sum(work.values())
                continue
            activity = "training" if need is Need.TRAINING else "evaluating"
            done += work["training"] if need is Need.EVALUATION else 0
            report = read_report(self._plan.folder(run))
            if report and report.activity == activity:
                done += report.fraction * work[activity]
                if report.is_live:
                    counts[activity] += 1
                    rate += report.steps_per_second * WEIGHT[activity]
                    running.append(
                        f"  {'/'.join(map(str, run))}: {activity}, {report.fraction:.0%}, "
                        f"{report.steps_per_second:.0f} steps/s"
                    )
        parts = [f"{done / total:.0%} done", f"{finished} of {len(self._runs)} runs finished"]
        parts += [f"{count} {activity}" for activity, count in counts.items()]
        if rate:
            parts.append(f"about {duration((total - done) / rate)} left")
        return [", ".join(parts), *running]

    def _work(self, run: Run) -> dict[str, float]:
        steps = zip(WEIGHT.items(), self._plan.steps(run), strict=True)
        return {activity: weight * count for (activity, weight), count in steps}


def keep_printing(summary: Callable[[], str], seconds: float = 30) -> None:
    def loop() -> None:
        while True:
            print(f"CRLMaze: {summary()}", file=sys.stderr, flush=True)
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()
