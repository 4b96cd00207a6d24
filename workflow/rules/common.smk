from crlmaze.grid.receipts import finishing_time
from crlmaze.grid.rules import Rules, run_of

# Checks the settings and the maps, before any job starts.
grid = Rules(config, workflow)

SETTINGS = grid.plan.config
RESULTS = SETTINGS.results_dir
RUN = RESULTS / "runs/{scenario}/{strategy}/seed{seed}"
# Snakemake wants the whole identity in the path of a job's log, so users get a copy here.
LOGS = RESULTS / "logs"

# A run's identity is in these paths, so a changed setting or map asks for files that are missing.
# crlmaze/grid/receipts.py explains them.
SCENARIO = grid.receipts.folder / "{scenario}/{maps}"
PLANNED = SCENARIO / "{strategy}/{identity}"
TRAINED = PLANNED / "seed{seed}/{trained}.trained"
TESTED = PLANNED / "seed{seed}/{trained}/{tested}.tested"
RESTORED = PLANNED / "seed{seed}/{trained}/{tested}.{token}.restored"


wildcard_constraints:
    scenario=r"[a-z0-9][a-z0-9_.-]*",
    strategy=r"[a-z0-9][a-z0-9_.-]*",
    seed=r"0|[1-9][0-9]*",
    maps=r"[0-9a-f]+",
    identity=r"[0-9a-f]+",
    trained=r"[a-z]*[0-9]+",
    tested=r"[a-z]*[0-9]+",
    token=r"[0-9]+",


resource_scopes:
    engines="local",
    allotted_cores="local",


onstart:
    grid.on_start()


onsuccess:
    grid.on_success()
