"""Tables as CSV, Markdown and HTML. Users' text stays text in each."""

import re
from html import escape
from itertools import chain

import pandas as pd

from crlmaze.analysis.report.table import Cell, Row, Table

# In characters. A wider table is continued below.
SCREEN_WIDTH = 190
MARKDOWN = {"plain": "{}", "shaded": "{}", "best": "**{}**", "second": "*{}*"}


def csv(data: pd.DataFrame) -> str:
    def inert(value: object) -> object:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    texts = {name: data[name].map(inert) for name in data.select_dtypes(exclude="number")}
    return data.assign(**texts).to_csv(index=False, lineterminator="\n", float_format="%.10g")


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))


def markdown(table: Table, width: int = SCREEN_WIDTH) -> str:
    lines = [escape_markdown(f"{table.caption} {table.notes}"), ""]
    for part in table.wrapped(width):
        # Markdown has one line of headings, so a group's goes before its first column's.
        above = part.cells(part.top)
        header: Row = [f"{a.text} {b}" for a, b in zip(above, part.header, strict=True)]
        rule: Row = ["---"] * len(header)
        for cells in map(part.cells, [header, rule, *chain(*part.sections)]):
            texts = (MARKDOWN[cell.style].format(escape_markdown(cell.text)) for cell in cells)
            lines.append(f"| {' | '.join(texts)} |")
        lines.append("")
    return "\n".join(lines)


def html(table: Table) -> str:
    def element(cell: Cell, tag: str, is_key: bool) -> str:
        classes = " ".join(["key"] * is_key + [cell.style] * (cell.style != "plain"))
        attributes = f' class="{classes}"' * bool(classes) + f" colspan={cell.span}" * (
            cell.span > 1
        )
        return f"<{tag}{attributes}>{escape(cell.text)}</{tag}>"

    def lines(part: Table, rows: list[Row], tag: str) -> str:
        return "".join(
            f"<tr>{''.join(element(c, tag, i < part.keys) for i, c in enumerate(cells) if c.span)}"
            "</tr>\n"
            for cells in map(part.cells, rows)
        )

    text = f"<p>{escape(table.caption)} <small>{escape(table.notes)}</small></p>\n"
    for part in table.wrapped(SCREEN_WIDTH):
        head = lines(part, part.headings, "th")
        bodies = "".join(f"<tbody>{lines(part, rows, 'td')}</tbody>" for rows in part.sections)
        text += f"<table><thead>{head}</thead>{bodies}</table>\n"
    return text
