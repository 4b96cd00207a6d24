"""One table, written as CSV, Markdown, LaTeX or HTML. Text stays text in each."""

import html
import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

Style = Literal["plain", "shaded", "best", "second"]

MISSING = "n/a"
MARKDOWN = {"plain": "{}", "shaded": "{}", "best": "**{}**", "second": "*{}*"}
LATEX = {
    "plain": "{}",
    "shaded": r"\cellcolor{{black!10}}{}",
    "best": r"\textbf{{{}}}",
    "second": r"\textcolor{{blue}}{{{}}}",
}
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "\n": " "}
)


class Cell(NamedTuple):
    text: str
    style: Style = "plain"


Row = list[Cell | str]


def number(value: float, digits: int = 0) -> str:
    return MISSING if math.isnan(value) else f"{value:z.{digits}f}"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", text).replace("\n", " ")


@dataclass
class Table:
    name: str
    caption: str
    header: list[str]
    # Rules are drawn between the sections.
    sections: list[list[Row]]
    # The same figures for programs: one value a cell, unrounded.
    data: pd.DataFrame

    def csv(self) -> str:
        def inert(value: object) -> object:
            # A spreadsheet would run such text as a formula.
            return (
                f"'{value}"
                if isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
                else value
            )

        data = self.data.copy()
        for column in data.select_dtypes(exclude="number"):
            data[column] = data[column].map(inert)
        return data.to_csv(index=False, lineterminator="\n", float_format="%.8g")

    def markdown(self) -> str:
        def line(row: list[Cell]) -> str:
            texts = (MARKDOWN[style].format(escape_markdown(text)) for text, style in row)
            return f"| {' | '.join(texts)} |"

        lines = [line(self._cells([*self.header])), "|" + " --- |" * len(self.header)]
        lines += [line(self._cells(row)) for section in self.sections for row in section]
        return "\n".join([escape_markdown(self.caption), "", *lines, ""])

    def latex(self) -> str:
        def line(row: Row) -> str:
            cells = self._cells(row)
            # The braces keep a leading bracket from being read as an option of the line before.
            texts = (LATEX[style].format(text.translate(LATEX_ESCAPES)) for text, style in cells)
            return "{}" + " & ".join(texts) + " \\\\\n"

        blocks: list[list[Row]] = [[[*self.header]], *self.sections]
        body = "\\midrule\n".join("".join(map(line, rows)) for rows in blocks)
        return (
            "% Needs \\usepackage{adjustbox,booktabs} and \\usepackage[table]{xcolor}.\n"
            f"\\begin{{table}}\n\\centering\n\\caption{{{self.caption.translate(LATEX_ESCAPES)}}}\n"
            "\\begin{adjustbox}{max width=\\linewidth, max totalheight=0.85\\textheight}\n"
            f"\\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}\n\\toprule\n{body}"
            "\\bottomrule\n\\end{tabular}\n\\end{adjustbox}\n\\end{table}\n"
        )

    def html(self) -> str:
        def line(row: Row, tag: str = "td") -> str:
            cells = (
                f'<{tag} class="{s}">{html.escape(text)}</{tag}>' for text, s in self._cells(row)
            )
            return f"<tr>{''.join(cells)}</tr>\n"

        bodies = "".join(f"<tbody>{''.join(map(line, rows))}</tbody>" for rows in self.sections)
        head = line([*self.header], "th")
        return f"<p>{html.escape(self.caption)}</p>\n<table><thead>{head}</thead>{bodies}</table>\n"

    def _cells(self, row: Row) -> list[Cell]:
        padded = [*row, *[""] * (len(self.header) - len(row))]
        return [cell if isinstance(cell, Cell) else Cell(cell) for cell in padded]
