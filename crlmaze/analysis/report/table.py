"""A table, apart from the language that it is written in."""

import math
import textwrap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple

import pandas as pd

from crlmaze.analysis.statistics import Estimate

Style = Literal["plain", "shaded", "best", "second"]

MARKS: tuple[Style, ...] = ("best", "second")
MISSING = "n/a"
# The space between columns, in characters.
PADDING = 1.5


class Cell(NamedTuple):
    text: str
    style: Style = "plain"
    # How many columns it covers.
    span: int = 1


Row = list[Cell | str]


def heading_lines(cell: Cell) -> list[str]:
    return textwrap.wrap(cell.text, max(18, 7 * cell.span), break_long_words=False)


def number(value: float, digits: int = 0) -> str:
    return MISSING if math.isnan(value) else f"{value:z.{digits}f}"


def with_interval(estimate: Estimate, digits: int = 0) -> str:
    value, low, high = (number(x, digits) for x in estimate[:3])
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def ranks(values: Mapping[str, float], unranked: Collection[str] = ()) -> dict[str, Style]:
    """Marks the highest and the second highest, where there is another to beat."""
    known = {k: value for k, value in values.items() if not (math.isnan(value) or k in unranked)}
    places = dict(zip(sorted(set(known.values()), reverse=True)[:-1], MARKS, strict=False))
    return {name: places.get(known.get(name, math.nan), "plain") for name in values}


@dataclass
class Table:
    name: str
    caption: str
    header: list[str]
    # Rules are drawn between the sections.
    sections: list[list[Row]]
    # The same figures for programs: one value a cell, unrounded.
    data: pd.DataFrame = field(default_factory=pd.DataFrame)
    # Those that its notes must cover, where that is not all.
    strategies: list[str] | None = None
    # How many leading columns name a row.
    keys: int = 1
    # Headings over the other columns. A group is never divided.
    groups: list[Cell] = field(default_factory=list)
    # Whether it sets strategies against each other, so that their settings matter.
    compares: bool = True
    notes: str = ""

    def cells(self, row: Row) -> list[Cell]:
        """One for each column. Those that a wider cell covers have a span of 0."""
        cells = []
        for cell in (each if isinstance(each, Cell) else Cell(each) for each in row):
            cells += [cell, *[Cell("", span=0)] * (cell.span - 1)]
        return cells + [Cell("")] * (len(self.header) - len(cells))

    @property
    def top(self) -> Row:
        return [*[""] * self.keys, *self.groups]

    @property
    def headings(self) -> list[Row]:
        return [self.top, [*self.header]] if self.groups else [[*self.header]]

    def widths(self) -> list[float]:
        """Of each column, in characters."""
        widths = [0.0] * len(self.header)
        for index, row in enumerate([*self.headings, *chain(*self.sections)]):
            for start, cell in enumerate(self.cells(row)):
                lines = heading_lines(cell) if index < len(self.headings) else [cell.text]
                width = max(map(len, lines), default=0) + PADDING
                for column in range(start, start + cell.span):
                    widths[column] = max(widths[column], width / cell.span)
        return widths

    def wrapped(self, characters: int) -> Iterator["Table"]:
        """The fewest parts, about equally wide, that fit this width. Each repeats the keys."""
        widths, start, units = self.widths(), self.keys, []
        for span in [group.span for group in self.groups] or [1] * (len(widths) - self.keys):
            units.append(range(start, start := start + span))
        room = characters - sum(widths[: self.keys])
        for count in range(1, len(units) + 1):
            size = -(-len(units) // count)
            parts = [
                [c for u in units[i : i + size] for c in u] for i in range(0, len(units), size)
            ]
            if all(sum(widths[column] for column in part) <= room for part in parts):
                break
        for part in parts:
            yield self._only([*range(self.keys), *part])

    def _only(self, columns: list[int]) -> "Table":
        def cut(row: Row) -> list[Cell]:
            cells = self.cells(row)
            return [cells[column] for column in columns if cells[column].span]

        sections: list[list[Row]] = [
            [[*row] for row in map(cut, rows) if any(cell.text for cell in row[self.keys :])]
            for rows in self.sections
        ]
        return replace(
            self,
            header=[self.header[column] for column in columns],
            sections=[rows for rows in sections if rows],
            groups=cut(self.top)[self.keys :] if self.groups else [],
        )
