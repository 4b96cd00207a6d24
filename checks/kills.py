"""Interrupt a small grid at random moments, and compare it with one that was left alone.

.venv/bin/python checks/kills.py [KILLS] [SEED]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from crlmaze.grid.working_copy import lay_out

COMMAND = [
    *(sys.executable, "-m", "snakemake", "--cores", "2", "--configfile", "config/smoke.yaml"),
    *("--config", "strategies=sup,unsup", "checkpoint_seconds=1", "evaluation={episodes: 16}"),
    "override={instances: 4, rollout_steps: 10, updates: 130, fisher_every: 20}",
]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def leftovers(scratch: Path, shared_before: set[Path]) -> list[object]:
    """Run this check alone: it takes any new ViZDoom file in /dev/shm for a leftover."""
    processes = psutil.process_iter(["cmdline"])
    alive = [p for p in processes if str(scratch) in " ".join(p.info["cmdline"] or [])]
    return [
        *alive,
        *scratch.glob("crlmaze*"),
        *set(Path("/dev/shm").glob("ViZDoom*")) - shared_before,
    ]


def main(kills: int = 20, seed: int = 0) -> None:
    # A background shell ignores SIGINT, and Snakemake would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    chance, shared_before = random.Random(seed), set(Path("/dev/shm").glob("ViZDoom*"))
    with tempfile.TemporaryDirectory() as root:
        calm, rough, scratch = (Path(root, name) for name in ("calm", "rough", "scratch"))
        scratch.mkdir()
        lay_out(calm)
        lay_out(rough)
        subprocess.run(COMMAND, cwd=calm, check=True, **QUIET)

        environment, landed, dirty = os.environ | {"TMPDIR": str(scratch)}, 0, 0
        for _ in range(kills):
            process = subprocess.Popen(
                COMMAND, cwd=rough, env=environment, start_new_session=True, **QUIET
            )
            sign = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL])
            with suppress(subprocess.TimeoutExpired):
                process.wait(delay := chance.uniform(2, 14))
                break
            os.killpg(process.pid, sign)
            process.wait(60)
            time.sleep(1)
            left = leftovers(scratch, shared_before)
            landed, dirty = landed + 1, dirty + bool(left)
            stages = [
                sorted(p.name for p in run.glob("[cer]*.[jp]*"))
                for run in rough.glob("results/smoke/runs/*/*/*")
            ]
            print(
                f"{sign.name} at {delay:4.1f} s; left behind: {left}; on disk: {stages}", flush=True
            )
        subprocess.run(COMMAND, cwd=rough, check=True, **QUIET)

        tables = [path.relative_to(calm) for path in calm.glob("results/smoke/runs/*/*/*/*.csv")]
        same = sum((calm / path).read_bytes() == (rough / path).read_bytes() for path in tables)
        print(f"{landed} kills, {dirty} left litter; {same} of {len(tables)} files identical")
        sys.exit(bool(dirty) or same < len(tables))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
