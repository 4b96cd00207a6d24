"""The command line."""

import sys

from crlmaze.cli import jobs
from crlmaze.cli.commands import app
from crlmaze.errors import CRLMazeError

app.add_typer(jobs.app, name="job", hidden=True)


def main() -> None:
    try:
        app(prog_name="crlmaze")
    except (CRLMazeError, OSError) as error:
        sys.exit(f"error: {error}")
