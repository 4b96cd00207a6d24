"""Tables as LaTeX floats that fit a two-column paper. Users' text stays text."""

import re
import unicodedata
from collections.abc import Iterator

from crlmaze.analysis.report.table import Cell, Row, Table, heading_lines

# What one column and the whole page hold at \footnotesize, in characters and in rows.
COLUMN_WIDTH, PAGE_WIDTH, PAGE_ROWS = 64, 140, 44
PREAMBLE = "% Needs \\usepackage{adjustbox,booktabs} and \\usepackage[table]{xcolor}.\n"
STYLES = {
    "plain": "{}",
    "shaded": r"\cellcolor{{black!10}}{}",
    "best": r"\textbf{{\boldmath {}}}",
    "second": r"\underline{{{}}}",
}
ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", "†": r"\textsuperscript{\dag}", "\N{MINUS SIGN}": "$-$"}
    | {"\N{EN DASH}": "--", "\N{EM DASH}": "---", "\N{MULTIPLICATION SIGN}": r"$\times$"}
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", '"': r"\texttt{\char34}"}
)
# The Greek letters that LaTeX has a command for.
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def escape(text: str) -> str:
    # A hyphen before a number is a minus, unless it joins words or ends a range.
    text = re.sub(r"(?:(?<![^\s\[(])|(?<=\de))-(?=\d)", "\N{MINUS SIGN}", " ".join(text.split()))
    return "".join(map(_character, text))


def _character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    if character in GREEK:
        name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.capitalize() if character.isupper() else name}$"
    base = unicodedata.normalize("NFD", character)[0]
    # pdflatex stops at a character that its fonts lack.
    is_known = base.isascii() and base.isprintable() and character <= "ÿ"
    return character if is_known else f"[U+{ord(character):04X}]"


def latex(table: Table) -> str:
    """A table that is too wide or too long for a page goes on in further floats of its number."""
    floats: list[str] = []
    for part in table.wrapped(PAGE_WIDTH):
        environment = "table" if sum(part.widths()) <= COLUMN_WIDTH else "table*"
        for sections in _pages(part.sections):
            caption = escape(f"{'Continued.' if floats else table.caption} {table.notes}")
            lines = [
                f"\\begin{{{environment}}}[tp]",
                r"\addtocounter{table}{-1}" * bool(floats) + f"\\caption{{{caption}}}",
                f"\\label{{tab:{table.name}{f':{len(floats) + 1}' if floats else ''}}}",
                r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\smallskip",
                r"\begin{adjustbox}{max width=\linewidth}",
                *_tabular(part, sections),
                r"\end{adjustbox}",
                f"\\end{{{environment}}}\n",
            ]
            floats.append("\n".join(lines))
    return PREAMBLE + "".join(floats)


def _pages(sections: list[list[Row]]) -> list[list[list[Row]]]:
    pages: list[list[list[Row]]] = [[]]
    for rows in (s[i : i + PAGE_ROWS] for s in sections for i in range(0, len(s), PAGE_ROWS)):
        if sum(map(len, pages[-1])) + len(rows) > PAGE_ROWS:
            pages.append([])
        pages[-1].append(rows)
    return pages


def _tabular(table: Table, sections: list[list[Row]]) -> Iterator[str]:
    def entry(cell: Cell, is_heading: bool) -> str:
        text = STYLES[cell.style].format(escape(cell.text))
        if is_heading and len(lines := heading_lines(cell)) > 1:
            stack = r"\\{}".join(map(escape, lines))
            text = r"\begin{tabular}[b]{@{}c@{}}" + stack + r"\end{tabular}"
        return f"\\multicolumn{{{cell.span}}}{{c}}{{{text}}}" if cell.span > 1 else text

    def line(row: Row, is_heading: bool = False) -> str:
        entries = (entry(cell, is_heading) for cell in table.cells(row) if cell.span)
        # The braces keep a leading bracket or star from being read as part of the line before.
        return "{}" + " & ".join(entries) + r" \\"

    yield f"\\begin{{tabular}}{{{'l' * table.keys}{'r' * (len(table.header) - table.keys)}}}"
    yield r"\toprule"
    if table.groups:
        yield line(table.top, is_heading=True)
        starts = enumerate(table.cells(table.top), 1)
        yield "".join(f"\\cmidrule(lr){{{i}-{i + c.span - 1}}}" for i, c in starts if c.text)
    yield line([*table.header], is_heading=True)
    for rows in sections:
        yield r"\midrule"
        yield from map(line, rows)
    yield from (r"\bottomrule", r"\end{tabular}")
