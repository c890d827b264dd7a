"""Numbers and tables as text. A missing number is shown as missing, and users' text stays text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd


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
    disclaimer: str = ""
    """For its CSV file, which has no caption."""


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


ABSENT = "n/a"
MAX_NAMED = 3
"""Of a long list, how many a sentence names."""


def fixed(value: float, digits: int) -> str:
    # Adding zero turns -0.0 into 0.0. NumPy's own floats would round a half otherwise.
    return ABSENT if pd.isna(value) else f"{round(float(value), digits) + 0.0:.{digits}f}"


def span(low: float, high: float, digits: int) -> str:
    return ABSENT if pd.isna(low) else f"{fixed(low, digits)} to {fixed(high, digits)}"


def interval_aside(low: float, high: float, digits: int) -> str:
    """What follows a mean in a sentence: its interval in brackets, if it has one."""
    return "" if pd.isna(low) else f" (95% interval {span(low, high, digits)})"


def with_interval(mean: float, low: float, high: float, digits: int) -> str:
    interval = "" if pd.isna(low) else f" [{fixed(low, digits)}, {fixed(high, digits)}]"
    return fixed(mean, digits) + interval


def beside(value: float, other: float, digits: int) -> str:
    """A number with another in brackets, such as a range with its noise floor."""
    return ABSENT if pd.isna(value) else f"{fixed(value, digits)} ({fixed(other, digits)})"


def percent(share: float) -> str:
    if pd.isna(share):
        return ABSENT
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else fixed(p, 3)


def listed(values: Sequence[float | None], digits: int) -> str:
    return ", ".join(ABSENT if value is None else fixed(value, digits) for value in values)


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
