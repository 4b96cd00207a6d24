"""All tables and figures on one page that needs no network."""

import html
from base64 import b64encode
from io import BytesIO

from PIL import Image

from crlmaze.analysis.report.markup import Table

# Snakemake's report shows this page as a data URL, which Chromium leaves blank beyond 2 MiB.
MAX_BYTES = 1_500_000
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
section { overflow-x: auto }
img { max-width: 100% }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
td, th { padding: 2px 8px; text-align: right }
td:first-child, th:first-child { text-align: left }
tbody { border-top: 1px solid #888 }
.shaded { background: #eee } .best { font-weight: bold } .second { color: #14c }
"""
TITLES = {
    "figure4": "Figure 4: A",
    "table2": "Table 2: test returns",
    "metrics": "Metrics",
    "improvement": "Head to head",
    "heat_maps": "Heat maps",
    "learning_curves": "Learning curves",
    "figure3": "Figure 3: moving averages",
    "detection": "Change detection",
    "table3": "Table 3: spread",
    "table4": "Table 4: Multienv",
    "provenance": "Run times and provenance",
    "table5": "Table 5: settings",
    "figure1": "Figure 1: the maze",
    "figure2": "Figure 2: the maps",
}


def page(notes: list[str], tables: list[Table], pictures: dict[str, bytes]) -> str:
    """With the pictures as sharp as the size limit allows."""
    texts = {table.name: table.html() for table in tables}
    for width in (1300, 1000, 750, 500, 300):
        images = {name: _image(name, png, width) for name, png in pictures.items()}
        if len(text := _assemble(notes, texts | images)) < MAX_BYTES:
            break
    return text


def _image(name: str, png: bytes, width: int) -> str:
    picture, webp = Image.open(BytesIO(png)).convert("RGB"), BytesIO()
    picture.thumbnail((width, 10 * width))
    picture.save(webp, "webp", quality=75, method=2)
    source = f"data:image/webp;base64,{b64encode(webp.getvalue()).decode()}"
    return f'<img alt="{TITLES[name]}" src="{source}">'


def _assemble(notes: list[str], parts: dict[str, str]) -> str:
    names = [name for name in TITLES if name in parts]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>CRLMaze results</title>',
            f"<style>{STYLE}</style><h1>CRLMaze results</h1>",
            *(f"<p>{html.escape(note)}</p>" for note in notes),
            *(f'<section id="{n}"><h2>{TITLES[n]}</h2>{parts[n]}</section>' for n in names),
            "</html>\n",
        ]
    )
