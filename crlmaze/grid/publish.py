"""Copying finished runs to where they are committed."""

import sys
from pathlib import Path

from crlmaze.analysis.data import find_runs, require_uniform
from crlmaze.errors import InputError
from crlmaze.files import write_atomic
from crlmaze.grid.plan import Plan
from crlmaze.grid.selection import current_runs
from crlmaze.runs import records


def publish(plan: Plan, target: Path) -> int:
    """Add the configured runs that `target` lacks, and count them. None is ever replaced."""
    if plan.config.reduced:
        raise InputError("reduced: runs under reduced settings are not published")
    (finished, problems), (published, _) = current_runs(plan), find_runs(target)
    for problem in problems:
        print(f"Left out: {problem}", file=sys.stderr)
    # Not other seeds that lie in the folder, such as those used for development.
    grid = {plan.folder(run) for run in plan.runs}
    finished = [entry for entry in finished if entry.folder in grid]
    require_uniform(published + finished)
    taken = {entry.folder for entry in published}
    copies = {
        records.run_folder(target, r.scenario, r.strategy, r.seed): source
        for source, r, _ in finished
    }
    new = copies.keys() - taken
    for folder in new:
        for name in records.TRAINED + records.EVALUATED:
            write_atomic(folder / name, (copies[folder] / name).read_bytes())
    return len(new)
