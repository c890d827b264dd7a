"""A table as LaTeX that fits a two-column page, with no package but booktabs and graphicx.

Cells are wrapped here, so that it is known how many rows a page holds. A long table is continued
in further floats, and one that is still too wide is shrunk.
"""

import re
import unicodedata
from itertools import product

import pandas as pd
from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from orchestrator.report.formats import Table, broken

COLUMN, PAGE, GAP = 50, 102, 2
"""In characters: the narrowest of the usual two-column layouts, and the room between cells."""
MIN_TEXT, MIN_HEADING = 14, 12
INTERVAL = re.compile(r"\[[-\d.]+, [-\d.]+\]")
SMALL = 0.75
"""The width of an interval beneath its mean, as a share of the usual type's."""
MAX_LINES = 36
"""Of a float, which leaves room for its caption."""
FLOAT = r"""\begin{%(environment)s}[tp]
\centering\small\setlength{\tabcolsep}{4pt}
\caption{%(caption)s}
\label{tab:%(label)s}
\smallskip
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}
\end{%(environment)s}
"""
NOT_IN_DEFAULT_FONTS = (
    r"[«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų]|[^ -ž\u0391-ω\u2013—\u2018\u2019“”†‡•…€™\u2113←-↓\u2212∞≈≠≤≥]"
)
OWN_RULES = [
    # After the end of a row, LaTeX would read [ and * as options. Two hyphens would be a dash.
    (re.compile(r"[\[\]*`]|-(?=-)"), r"{\g<0>}"),
    (re.compile(r"\|"), r"{\\textbar}"),
    # XeLaTeX and LuaLaTeX can set any character. pdflatex would stop at it, and shows its number.
    (
        re.compile(NOT_IN_DEFAULT_FONTS),
        lambda found: rf"\ifdefined\Umathchar {found[0]}\else (U+{ord(found[0]):04X})\fi{{}}",
    ),
]
ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_REGEX, OWN_RULES), "defaults"]
)


def latex(table: Table) -> str:
    header, *rows = fitted = _fitted(table)
    aligned = ["l" if at < table.text_columns else "r" for at in range(len(header))]
    cells = pd.DataFrame(
        [
            [_cell(lines, aligned[at], (row, at) in table.bold) for at, lines in enumerate(own)]
            for row, own in enumerate(rows)
        ],
        columns=[
            _cell(lines, side, anchor="b") for lines, side in zip(header, aligned, strict=True)
        ],
    )
    ends = pd.Series([max(map(len, row)) for row in rows]).cumsum()
    text = "% \\usepackage{booktabs,graphicx}\n"
    for part, own in cells.groupby((ends - 1) // MAX_LINES):
        text += FLOAT % {
            "environment": "table" if _width(fitted) <= COLUMN else "table*",
            "caption": escaped(f"{table.title}, continued." if part else table.caption),
            "label": f"{table.name}-{part + 1}" if part else table.name,
            "tabular": own.to_latex(index=False, column_format="".join(aligned)).strip(),
        }
    return text


def escaped(text: str) -> str:
    printable = filter(str.isprintable, " ".join(text.split()))
    return ENCODER.unicode_to_latex(unicodedata.normalize("NFC", "".join(printable)))


def _fitted(table: Table) -> list[list[list[str]]]:
    """The lines of each cell of the header and the rows, wrapped no more than the page needs."""
    header, body = [*table.cells], table.cells.to_numpy().tolist()
    rows = [[cell.split("\n") for cell in header], *([[cell] for cell in row] for row in body)]
    texts = table.text_columns
    # As a last resort, each interval goes beneath its mean.
    for beneath, limit in product((0, 1), range(PAGE, MIN_TEXT - 1, -4)):
        if _width(rows) <= PAGE:
            break
        rows = [
            [broken(cell, limit) for cell in row[:texts]]
            + [cell.split(" ", beneath * cell.endswith("]")) for cell in row[texts:]]
            for row in body
        ]
        rooms = [max(room, MIN_HEADING) for room in _widths(rows)]
        rows.insert(0, [*map(_heading, header, rooms)])
    return rows


def _heading(text: str, room: int) -> list[str]:
    """One that comes in lines keeps them, unless they are long."""
    parts = text.split("\n")
    room = max(room, MIN_TEXT + 1) if len(parts) > 1 else room
    return [line for part in parts for line in broken(part, room)]


def _widths(rows: list[list[list[str]]]) -> list[int]:
    def width(line: str) -> int:
        return round(len(line) * (SMALL if INTERVAL.fullmatch(line) else 1))

    columns = zip(*rows, strict=True)
    return [max(width(line) for cell in column for line in cell) for column in columns]


def _width(rows: list[list[list[str]]]) -> int:
    return sum(width + GAP for width in _widths(rows))


def _cell(lines: list[str], side: str, is_bold: bool = False, anchor: str = "t") -> str:
    text = r"\\".join(map(escaped, lines))
    if side == "r" and anchor == "t":
        text = re.sub(r"-(?=\d)", "$-$", text)
    if is_bold:  # The mean, and not its interval.
        text = re.sub(r"^[^ \\]+", r"\\textbf{\g<0>}", text)
    if len(lines) == 1:
        return text
    if INTERVAL.fullmatch(lines[-1]):  # It lies closer to its own mean than to the next row's.
        text = text.replace(r"\\", r"\\[-3pt]\scriptsize")
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
