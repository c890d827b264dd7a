"""A plain matrix: JSON, or a grid of numbers as NumPy, pandas and spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from trainables.data.files import read_json, read_text
from trainables.data.names import plain_name
from trainables.groups import members_of, spelled
from trainables.settings import InputError, Json


def read_matrix(path: Path) -> Json:
    """A grid may have a header and a column of labels. A header of names gives the order."""
    text = read_text(path).strip("\n")
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
        return read_json(path)
    separator = next((mark for mark in "\t;|," if mark in text), " ")
    lines = csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)
    rows = [cells for line in lines if any(cells := [cell.strip() for cell in line])]
    for row in rows:
        while not row[-1]:
            row.pop()
    header = []
    while rows and (_counts_up(rows[0]) or not any(map(_is_number, rows[0]))):
        header = rows.pop(0)
    labels = [row[0] for row in rows]
    if _counts_up(labels) or (all(labels) and not any(map(_is_number, labels))):
        has_corner = rows and len(header) >= len(rows[-1])
        header, rows = header[1:] if has_corner else header, [row[1:] for row in rows]
    # Only a label tells a row for the untrained model from a last column that is missing.
    widths = {*map(len, rows)}
    if widths == {len(rows) - 1} and plain_name(labels[0]) != "untrained":
        raise InputError(
            f"it has {len(rows)} rows of {len(rows) - 1} scores. Add the last step's column or, if "
            "the first row is from before any training, label the rows untrained, 1, 2 and so on."
        )
    is_order = len(header) > 1 and not _counts_up([re.sub(r"\D", "", name) for name in header])
    order = [members_of(spelled(name)) for name in header] if is_order else None
    return {"order": order, "": [[*map(_value, row)] for row in rows]}


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether they number the rows or columns, from 0 or 1, perhaps after an empty corner."""
    cells = cells[1:] if cells and not cells[0][:1].isdecimal() else cells
    return len(cells) > 1 and any(
        [*cells] == [str(first + at) for at in range(len(cells))] for first in (0, 1)
    )


def _value(cell: str) -> float | str | None:
    try:
        return float(cell.removesuffix("%").replace(",", "."))
    except ValueError:
        return None if cell in ("", "-") else cell


def _is_number(cell: str) -> bool:
    return isinstance(_value(cell), float)
