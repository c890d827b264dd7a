"""Figures at a paper's own size. Make and save them inside `paper_style`."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from orchestrator.report.formats import broken

COLUMN, PAGE, MAX_HEIGHT = 3.3, 6.9, 7.0
"""In inches, for a two-column paper. The height leaves room for a caption."""
CHARACTER, LINE = 0.057, 0.12
"""About the width of a character, and the height of a line, in inches."""
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333"]
MARKERS = "o^svPX"
DPI = 300
SETTINGS: Any = {
    "figure.constrained_layout.use": True,
    "font.size": 7,
    "figure.titlesize": 7,
    "axes.titlesize": 7,
    "axes.titlelocation": "left",
    "axes.titlepad": 3,
    "axes.titley": 1.0,  # Or each drawing measures every label, to see if the title must move.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A name with two dollar signs is still a name.
}


class Chart(NamedTuple):
    path: str
    """In the report's folder, without a suffix."""
    title: str
    caption: str
    figure: Figure


def paper_style() -> AbstractContextManager[None]:
    """A user's own matplotlibrc plays no part."""
    return matplotlib.style.context(SETTINGS, after_reset=True)


def wrapped(text: str, inches: float) -> str:
    limit = max(int(inches / CHARACTER), 4)
    return "\n".join(line for part in text.splitlines() for line in broken(part, limit))


def panels(titles: Sequence[str], columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A panel for each title, of that height if the page has room for it."""
    width, rows = COLUMN if columns == 1 else PAGE, math.ceil(len(titles) / columns)
    figure = Figure(figsize=(width, min(rows * height + 3 * LINE, MAX_HEIGHT - 4 * LINE)))
    grid = figure.add_gridspec(rows, columns)
    return figure, [
        figure.add_subplot(grid[at], title=wrapped(title, 0.75 * width / columns))
        for at, title in enumerate(titles)
    ]


def add_legend(figure: Figure, title: str = "") -> None:
    """Of the lines that were given a label. The figure grows to hold it beneath."""
    room = figure.get_figwidth() - 0.1
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    # matplotlib's own search would pass over a method whose name begins with an underscore.
    named = {
        wrapped(text, room - 0.4): line for text, line in lines.items() if text[:6] != "_child"
    }
    columns = max(int(room / (CHARACTER * max(map(len, named), default=0) + 0.35)), 1)
    legend = figure.legend(
        named.values(), named, loc="outside lower center", ncols=columns, title=wrapped(title, room)
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def as_files(figure: Figure, stamp: str) -> dict[str, bytes]:
    """Its PDF and its PNG, with `stamp` above it."""
    if stamp := wrapped(stamp, figure.get_figwidth() - 0.1):
        figure.suptitle(stamp, style="italic", color="#8a3800")
        figure.set_figheight(figure.get_figheight() + LINE * len(stamp.splitlines()))
    ConstrainedLayoutEngine().execute(figure)
    pdf, raw, png = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)  # Or it would be laid out again for each file.
        figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
        figure.savefig(raw, format="tiff", dpi=DPI)
    picture = Image.open(raw).convert("RGB")
    if not any(axes.images for axes in figure.axes):
        # A chart has few colours. With a palette it is a third the size, and quicker to write.
        picture = picture.quantize(method=Image.Quantize.FASTOCTREE)
        # The background's entry is a mean of the colours near white, and would show on white paper.
        picture.putpalette([255 if level > 251 else level for level in picture.getpalette() or ()])
    picture.save(png, "PNG", dpi=(DPI, DPI))
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}
