from crlmaze.grid.plan import PUBLISHED
from crlmaze.grid.rules import Rules

# Validates the settings and the maps, before any job starts.
grid = Rules(workflow)

RESULTS = grid.results
RUN = grid.run_folder


def planning_environment(wildcards):
    """None of a rule's own: a job must run the very code that its stamp was computed from."""
    return None


wildcard_constraints:
    scenario=r"[a-z0-9][a-z0-9_.-]*",
    strategy=r"[a-z0-9][a-z0-9_.-]*",
    seed=r"0|[1-9][0-9]*",


resource_scopes:
    gpu_mem_mb="local",


onstart:
    grid.claim_runs()
    grid.show_progress()


onsuccess:
    grid.name_aggregates()
