"""Read a CSV file as people and spreadsheets save it: any usual separator, titles, odd spaces.

This is the one reader of users' tables, of data and of scores alike.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trainables.data.files import opened
from trainables.data.names import plain_name
from trainables.settings import InputError

SEPARATORS = ",;\t|"
HEAD = 1000
"""The lines among which the header is sought."""
_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')

csv.field_size_limit(2**31 - 1)  # A cell may be a whole document, or an order of many classes.


class Table(NamedTuple):
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]
    """Each row's line, and a cell for each column. Cells may have spaces around them."""


class NoSuchColumn(InputError):
    """No line of a table names all the columns that were asked for."""


def open_table(path: Path, columns: Collection[str], header: Sequence[str] = ()) -> Table:
    """The rows under the first line that names all of `columns`.

    Titles above the header, empty rows and repeats of the header are passed over. For a table
    that has no header, `header` names its columns in turn.
    """
    if header:
        widths = [(separator, len(cells)) for separator, _, cells in _first_lines(path)]
        separator = max(SEPARATORS, key=lambda separator: widths.count((separator, len(header))))
        start = 0
    else:
        separator, start, header = _find_header(path, columns)
    return Table([*header], _rows(path, start, separator, [*header]))


def _first_lines(path: Path) -> Iterator[tuple[str, int, list[str]]]:
    """Each separator's reading of each of the first lines that is not empty, with its number."""
    for number, line in enumerate(_lines(path, stop=HEAD), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if any(stripped := [cell.strip() for cell in cells]):
                yield separator, number, stripped


def _find_header(path: Path, columns: Collection[str]) -> tuple[str, int, list[str]]:
    near_misses = []
    for separator, number, cells in _first_lines(path):
        names = [plain_name(cell) for cell in cells]
        missing = [name for name in columns if plain_name(name) not in names]
        is_alone = sum(map(bool, cells)) == 1
        if not (missing or is_alone):
            return separator, number, cells
        near_misses.append((len(missing), is_alone, number, separator, missing, cells))
    if not near_misses:
        raise InputError(f"{path} is empty.")
    _, _, number, separator, missing, cells = min(near_misses)
    if not missing:  # A table of one column.
        return separator, number, cells
    raise NoSuchColumn(
        f"{path} has no column named {', '.join(map(repr, missing))}. "
        f"Its header seems to be: {', '.join(cells)[:300]}"
    )


def _rows(
    path: Path, start: int, separator: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    for line, cells in _split(path, start, separator, width):
        if len(cells) != width:
            if spare := "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells, and the header {width}, so "
                    f"{spare[:50]!r} has no column. Put quotes around a cell that holds the "
                    "separator."
                )
            cells = (cells + [""] * width)[:width]
        # The first cell settles most rows, of which there may be millions.
        may_be_no_row = cells[0].strip() in ("", header[0])
        if not (may_be_no_row and [cell.strip() for cell in cells] in (header, [""] * width)):
            yield line, cells


def _split(path: Path, start: int, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """The first line and the cells of each row after the line `start`.

    Most TSV files are written without quoting, so their quotation marks are part of the text.
    Read as CSV, two stray ones would join all the rows between them into one cell.
    """

    def are_rows(lines: Iterable[str]) -> bool:
        return all(line.count(separator) == width - 1 for line in lines if line.strip())

    is_row_a_line = cache(lambda: are_rows(_lines(path, start)))
    if separator == "\t" and is_row_a_line():
        for number, line in enumerate(_lines(path, start), start + 1):
            yield number, [*map(_unquoted, line.rstrip("\n").split(separator))]
        return
    reader = csv.reader(
        _lines(path, start), delimiter=separator, skipinitialspace=True, strict=True
    )
    done = 0
    try:
        for cells in reader:
            if reader.line_num > done + 1 and width > 1:
                joined = separator.join(cells).split("\n")
                if are_rows(joined) and (separator == "\t" or is_row_a_line()):
                    raise csv.Error(f"a quotation mark joins {len(joined):,} rows into one")
            yield start + done + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {start + done + 1}: {error}. Check the quotes.") from error


def _lines(path: Path, start: int = 0, stop: int | None = None) -> Iterator[str]:
    with opened(path) as file:
        yield from islice(file, start, stop)


def _unquoted(cell: str) -> str:
    quoted = '"' in cell and _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
