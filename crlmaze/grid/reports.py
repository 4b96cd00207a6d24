"""The folders of tables and figures: what they were drawn from, and replacing them safely."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from crlmaze.files import PACKAGE, checksum, digest, exclusive, write_atomic
from crlmaze.grid.plan import Plan
from crlmaze.grid.selection import Selection, own_runs
from crlmaze.runs.identity import map_identities

MANIFEST = "tables/manifest.json"
# The folder, in results_dir, for the published runs' tables and figures.
PUBLISHED_REPORT = "published-report"


class Manifest(BaseModel):
    inventory: str = ""
    # Whether any run of the user's own is in these tables.
    has_own_runs: bool = True
    files: list[str] = Field(default=[])
    # Of the contents that we wrote. Format 1 kept none.
    checksums: list[str] | None = None

    @classmethod
    def read(cls, out: Path) -> "Manifest":
        with suppress(OSError, ValueError):
            return cls.model_validate_json((out / MANIFEST).read_bytes())
        return cls(has_own_runs=False, checksums=[])

    def write(self, out: Path) -> None:
        write_atomic(out / MANIFEST, json.dumps(self.model_dump(), indent=1))


def inventory(plan: Plan, selection: Selection) -> str:
    """A hash of all that tables and figures are drawn from."""
    maps = [map_identities(plan.game(s).scenario) for s in plan.shown_scenarios(plan.runs_dir)]
    code = [checksum(path) for path in sorted((PACKAGE / "analysis").rglob("*.py"))]
    return digest(selection.digest, maps, plan.config.model_dump(mode="json"), code)


def are_current(plan: Plan) -> bool:
    out = plan.config.results_dir
    manifest = Manifest.read(out)
    is_whole = bool(manifest.files) and all((out / name).is_file() for name in manifest.files)
    return is_whole and manifest.inventory == inventory(plan, own_runs(plan))


def write(out: Path, files: Mapping[str, str | bytes], inventory: str, has_own_runs: bool) -> None:
    """Replace the earlier tables and figures. One that the user wrote or edited is renamed."""
    contents = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
    new = [hashlib.sha256(content).hexdigest() for content in contents.values()]
    with exclusive(out):
        earlier = Manifest.read(out)
        ours = {*out.glob("tables/*"), *out.glob("figures/*"), out / "summary.html"}
        for path in ours & {out / name for name in (*earlier.files, *contents)}:
            if not path.is_file():
                continue
            if earlier.checksums is None:
                is_as_written = path.relative_to(out).as_posix() in earlier.files
            else:
                is_as_written = checksum(path) in earlier.checksums
            if is_as_written:
                path.unlink()
            else:
                path.rename(path.with_stem(f"{path.stem}.yours-{checksum(path)[:8]}"))
        # First with no inventory, so that what an interruption leaves is known to be ours.
        manifest = Manifest(has_own_runs=has_own_runs, files=list(contents), checksums=new)
        manifest.write(out)
        for name, content in contents.items():
            write_atomic(out / name, content)
        manifest.model_copy(update={"inventory": inventory}).write(out)


def announcement(plan: Plan, since: float) -> Iterator[str]:
    """Lines that name what has been drawn since that time."""
    for out in (plan.config.results_dir / PUBLISHED_REPORT, plan.config.results_dir):
        if (out / MANIFEST).exists() and (out / MANIFEST).stat().st_mtime >= since:
            kind = "REDUCED tables" if plan.config.reduced else "Tables"
            yield f"\n{kind} (also .csv and .tex) and figures (also .pdf):"
            shown = (n for n in Manifest.read(out).files if n.endswith((".md", ".png", ".html")))
            yield from (f"  {out / name}" for name in shown)
            return
