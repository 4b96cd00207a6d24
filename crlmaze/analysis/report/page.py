"""All tables and figures on one page that needs no network."""

from base64 import b64encode
from html import escape
from io import BytesIO

from PIL import Image

from crlmaze.analysis.report.figures.sheet import DPI
from crlmaze.analysis.report.markup import html
from crlmaze.analysis.report.table import Table

# Snakemake's report shows this page as a data URL, which Chromium leaves blank beyond 2 MiB.
MAX_BYTES = 1_500_000
# The pixels that an inch of a figure takes on the page.
SCREEN_DPI = 130
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
section { overflow-x: auto }
img { max-width: 100%; vertical-align: top }
small { color: #555 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums;
  margin-bottom: 1em }
td, th { padding: 2px 6px; text-align: right }
[colspan] { text-align: center } .key { text-align: left }
tbody { border-top: 1px solid #888 }
.shaded { background: #eee } .best { font-weight: bold } .second { text-decoration: underline }
"""
# Each section holds the files whose names begin so.
SECTIONS = {
    "Runs that are lacking": ["tables/lacking"],
    "Figure 4: A": ["figures/figure4", "tables/scores"],
    "Table 2: test returns": ["tables/table2"],
    "Sweeps": ["tables/sweep", "figures/sensitivity"],
    "Metrics": ["tables/metrics", "figures/iqm", "figures/profiles"],
    "Against learning from scratch": ["tables/transfer"],
    "Head to head": ["tables/improvement", "figures/improvement"],
    "Heat maps": ["figures/heat_maps"],
    "Learning curves": ["figures/learning_curves"],
    "Continual evaluation": ["figures/continual_evaluation"],
    "Plasticity": ["figures/plasticity"],
    "Figure 3: moving averages": ["figures/figure3"],
    "Change detection": ["tables/detection"],
    "Table 3: spread": ["tables/table3"],
    "Table 4: all maps at once": ["tables/table4"],
    "Run times and provenance": ["tables/provenance"],
    "Table 5: settings": ["tables/table5"],
    "Figures 1 and 2: the maze and the maps": ["figures/figure1", "figures/figure2"],
}


def page(notes: list[str], tables: list[Table], pictures: dict[str, bytes]) -> str:
    """Where all does not fit, the largest parts give way to links to their files."""
    parts = {f"tables/{table.name}.md": html(table) for table in tables}
    room = (MAX_BYTES - sum(map(len, parts.values()))) / max(1, len(pictures))
    parts |= {f"figures/{name}.png": _image(name, png, room) for name, png in pictures.items()}
    excess = len(_assemble(notes, parts).encode()) - MAX_BYTES
    for name in sorted(parts, key=lambda name: -len(parts[name])):
        if excess < 0:
            break
        link = f'<p>Too large for this page: <a href="{escape(name)}">{escape(name)}</a></p>'
        excess -= len(parts[name]) - len(link)
        parts[name] = link
    return _assemble(notes, parts)


def _image(name: str, png: bytes, room: float) -> str:
    """Coarser where there is little room, in bytes, for each picture."""
    picture, webp = Image.open(BytesIO(png)).convert("RGB"), BytesIO()
    dpi, quality = (SCREEN_DPI, 75) if room > 70_000 else (DPI // 2, 25)
    width = picture.width * SCREEN_DPI // DPI
    picture.thumbnail((picture.width * dpi // DPI, picture.height), reducing_gap=1)
    picture.save(webp, "webp", quality=quality, method=2)
    source = f"data:image/webp;base64,{b64encode(webp.getvalue()).decode()}"
    return f'<img alt="{escape(name)}" width={width} src="{source}">'


def _assemble(notes: list[str], parts: dict[str, str]) -> str:
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>CRLMaze results</title>',
        f"<style>{STYLE}</style><h1>CRLMaze results</h1>",
        *(f"<p>{escape(note)}</p>" for note in notes),
    ]
    for title, starts in SECTIONS.items():
        if shown := [parts[name] for start in starts for name in parts if name.startswith(start)]:
            lines += [f"<section><h2>{title}</h2>", *shown, "</section>"]
    return "\n".join([*lines, "</html>\n"])
