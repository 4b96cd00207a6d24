"""What tells a figure's reader whose data it shows: colours, legends and the note below it."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

from crlmaze.analysis.report.notes import REDUCED, notes, seeds_note
from crlmaze.analysis.report.subject import Subject, ordered
from crlmaze.config.parts import STRATEGIES

# The most lines that colour alone tells apart. More go to further figures.
MAX_LINES = 8
# These can be told apart with the common kinds of colour blindness.
FIXED = {
    "naive": "#0173b2",
    "sup": "#de8f05",
    "static": "#029e73",
    "unsup": "#d55e00",
    "multienv": "#cc78bc",
    "bank": "#56b4e9",
    "scratch": "#949494",
}
# For the user's first strategies.
RESERVED = ["#b0124f", "#6a3d9a", "#8c613c", "#a3ab14"]


@cache
def _palette() -> list[str]:
    """Each colour is as far as can be from the fixed ones and from those before it."""
    candidates = np.array(list(product(np.linspace(0.1, 0.85, 7), repeat=3)))
    # Neither too pale for a white page, nor too dark for black dots and lines.
    candidates = candidates[abs(candidates @ [0.3, 0.6, 0.1] - 0.48) < 0.2]
    taken = [np.array(to_rgb(colour)) for colour in [*FIXED.values(), *RESERVED]]
    distances = np.min([(candidates - colour) ** 2 @ [3, 4, 2] for colour in taken], axis=0)
    palette = []
    for _ in range(64):
        colour = candidates[distances.argmax()]
        distances = np.minimum(distances, (candidates - colour) ** 2 @ [3, 4, 2])
        palette.append(to_hex(tuple(colour)))
    return palette


def colours(subject: Subject) -> dict[str, str]:
    """They go by the configuration, so that showing other strategies changes none of them."""
    known = subject.plan.experiment.known_strategies
    stored = (folder.name for folder in subject.plan.runs_dir.glob("*/*"))
    users = ordered({*known, *stored, *subject.strategies}.difference(STRATEGIES.built_in), known)
    ours = [name for name in STRATEGIES.built_in if name not in FIXED]
    others = dict(zip(ours + users[len(RESERVED) :], cycle(_palette())))
    return FIXED | dict(zip(users, RESERVED, strict=False)) | others


def legend(subject: Subject, strategies: Sequence[str]) -> list[tuple[str, Artist]]:
    colour = colours(subject)
    return [(subject.label(s), Line2D([], [], color=colour[s], linewidth=3)) for s in strategies]


def note(subject: Subject, text: str, data: pd.DataFrame, strategies: Sequence[str]) -> str:
    seeds = seeds_note(subject, data) if "seeds" in data else ""
    return " ".join(
        filter(None, [REDUCED * subject.reduced, text, seeds, notes(subject, strategies)])
    )
