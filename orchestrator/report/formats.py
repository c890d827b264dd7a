"""Numbers and tables as text. A missing number is shown as missing, and users' text stays text."""

import base64
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import pandas as pd

ABSENT = "n/a"
MAX_NAMED = 3
"""Of a long list, how many a sentence names."""
MEDIA = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv", "tex": "text/plain"}
HEADINGS = {
    **dict.fromkeys(("arm", "better"), "method"),
    **{"worse": "against", "difference": "better by", "low": "95% interval", "margin": "±"},
    **{"order_position": "position", "order_effect": "effect", "order_p": "p"},
    **{"sd": "standard deviation", "order_sd_low": "95% interval"},
}
"""How a table heads a column of numbers, if not by its name."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    cells: pd.DataFrame
    """Text, as it is to be shown."""
    text_columns: int = 1
    """How many columns come before those of numbers."""
    numbers: pd.DataFrame | None = None
    """What its CSV file holds, if not the cells."""
    bold: Collection[tuple[int, int]] = ()
    """The row and the column of each cell that is the best of its kind."""
    if_empty: str = ""
    """What the page says in its place if it has no rows. Without this it is left out."""


def cells_of(rows: pd.DataFrame, names: Sequence[str], digits: int) -> pd.DataFrame:
    """These columns as text. `low` stands for the interval, and `significant` for its test."""

    def cell(row: Mapping[str, Any], name: str) -> str:
        if name.endswith("low"):
            return span(row[name], row[name.replace("low", "high")], digits)
        if name == "significant":
            is_clear = row["low"] > 0 or row["high"] < 0
            return ABSENT if pd.isna(row["low"]) else "yes" if is_clear else "no"
        if name in ("p", "order_p"):
            return "<0.001" if row[name] < 0.001 else fixed(row[name], 3)
        if name.endswith("_share"):
            return percent(row[name])
        if isinstance(row[name], str):
            return row[name].replace("_", " ") if name == "score" else row[name]
        return f"{row[name]:,}" if isinstance(row[name], Integral) else fixed(row[name], digits)

    cells = [[cell(row, name) for name in names] for row in rows.to_dict("records")]
    return pd.DataFrame(
        cells, columns=[HEADINGS.get(name, name.replace("_", " ")) for name in names]
    )


def without_gaps(table: Table) -> Table:
    """Without the columns that hold no number, and with a key to the gaps that are left."""
    cells = table.cells
    if not table.bold:  # Bold cells are known by their column.
        cells = cells.loc[:, (cells != ABSENT).any()]
    has_gaps = (cells == ABSENT).any(axis=None)
    key = f" {ABSENT} is a number that these runs cannot give." if has_gaps else ""
    return replace(table, cells=cells, caption=f"{table.caption}{key}".strip())


def data_url(suffix: str, content: bytes) -> str:
    return f"data:{MEDIA[suffix]};base64,{base64.b64encode(content).decode()}"


def markdown(table: Table) -> str:
    rows = [
        [
            f"**{as_markdown(cell)}**" if (row, column) in table.bold else as_markdown(cell)
            for column, cell in enumerate(cells)
        ]
        for row, cells in enumerate(table.cells.to_numpy())
    ]
    aligned = [":--" if at < table.text_columns else "--:" for at in range(table.cells.shape[1])]
    lines = [f"| {' | '.join(row)} |" for row in [map(as_markdown, table.cells), aligned, *rows]]
    return "\n".join([*lines, "", as_markdown(table.caption), ""])


def as_markdown(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]<|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def fixed(value: float | None, digits: int) -> str:
    if value is None or pd.isna(value):
        return ABSENT
    # Adding zero turns -0.0 into 0.0. NumPy's own floats would round a half otherwise.
    return f"{round(float(value), digits) + 0.0:.{digits}f}"


def span(low: float, high: float, digits: int) -> str:
    return ABSENT if pd.isna(low) else f"{fixed(low, digits)} to {fixed(high, digits)}"


def interval_aside(low: float, high: float, digits: int) -> str:
    """What follows a mean in a sentence: its interval in brackets, if it has one."""
    return "" if pd.isna(low) else f" (95% interval {span(low, high, digits)})"


def with_interval(mean: float, low: float, high: float, digits: int) -> str:
    interval = "" if pd.isna(low) else f" [{fixed(low, digits)}, {fixed(high, digits)}]"
    return fixed(mean, digits) + interval


def percent(share: float) -> str:
    if pd.isna(share):
        return ABSENT
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def listed(values: Sequence[float | None], digits: int) -> str:
    return ", ".join(fixed(value, digits) for value in values)


def listing(items: Sequence[str], joint: str = "and") -> str:
    if len(items) > 2 * MAX_NAMED:
        items = [*items[:MAX_NAMED], f"{len(items) - MAX_NAMED} others"]
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else items[0]


def broken(text: str, limit: int) -> list[str]:
    """Lines of at most `limit` characters. They end at a space, -, _ or > if the text has one."""
    lines = [""]
    for word in re.findall(rf"[^ _>-]{{1,{limit - 1}}}[ _>-]?|.", " ".join(text.split())):
        if len(lines[-1] + word.rstrip()) > limit:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines]
