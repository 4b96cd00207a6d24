"""Which stored runs belong in one table."""

from crlmaze.analysis.data import Stored, find_runs
from crlmaze.grid.plan import Plan


def current_runs(plan: Plan) -> tuple[list[Stored], list[str]]:
    """The finished runs that the configuration describes, and why the others are left out."""
    stored, problems = find_runs(plan.runs_dir)
    matching = []
    for entry in stored:
        if plan.settings_match(entry.run, entry.evaluation):
            matching.append(entry)
        else:
            problems.append(
                f"{entry.folder} was made under other settings than this configuration's"
            )
    # Results outlive a change to the code, but those from before and after it are not pooled.
    newest = sorted(matching, key=lambda entry: entry.evaluation.finished)
    training_code = {run.strategy: run.stamp.code for _, run, _ in newest}
    kept = []
    for entry in matching:
        same_learner = entry.run.stamp.code == training_code[entry.run.strategy]
        if same_learner and entry.evaluation.stamp.code == newest[-1].evaluation.stamp.code:
            kept.append(entry)
        else:
            problems.append(f"{entry.folder} was made with other code than the newest runs")
    return kept, problems
