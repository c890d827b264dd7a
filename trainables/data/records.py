"""A file of rows as a list of records, whatever kind of file holds them."""

import csv
import json
import pickle
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn
from xml.etree import ElementTree
from zipfile import BadZipFile

from trainables.data.files import read_text, require_files
from trainables.data.names import snake_case, suggest
from trainables.data.tables import is_header, read_all_columns
from trainables.settings import InputError

Embed = Callable[[bytes, str, int, int], Any]
"""What is to stand for an image's bytes, given those and their column, row group and row."""


class Record(dict[str, Any]):
    """Cells by normalised column name, and the place to name in a message about them."""

    def __init__(self, place: str, cells: Mapping[Any, Any]) -> None:
        super().__init__((snake_case(str(name)), value) for name, value in cells.items())
        self.place = place

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{self.place} has no '{name}'. {suggest(name, self)}")

    def text(self, name: str) -> str:
        return as_text(self[name])

    def derive(self, keep: Iterable[str] = (), **cells: Any) -> "Record":
        """A new record with the same place: these cells, and any that are named in `keep`."""
        return Record(self.place, {name: self[name] for name in keep if name in self} | cells)


def as_text(value: Any) -> str:
    """A cell as a person would write it: 3 for 3.0, yes for true, and nothing for a null."""
    if value is None or value != value:  # pandas writes NaN for an empty cell.
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_texts(value: Any) -> list[str]:
    """The values of a cell that may be a list, without the empty ones."""
    return [text for text in map(as_text, as_list(value)) if text]


def is_turn(value: Any) -> bool:
    """Whether this is a turn of a conversation, in LLaVA's form or in that of chat models."""
    if not isinstance(value, dict) or "question" in value:
        return False
    return {"from", "value"} <= value.keys() or {"role", "content"} <= value.keys()


def embedded_bytes(value: Any) -> bytes | None:
    """The image in a cell: bare bytes, or Hugging Face's struct of `bytes` and `path`."""
    content = value.get("bytes") if isinstance(value, dict) else value
    return content if isinstance(content, bytes) else None


def read_records(path: Path, key_column: str, embed: Embed | None = None) -> list[Record]:
    """The rows of a file that are not empty. Its suffix says how it is read.

    In a CSV file or a workbook, the header is the first row that names `key_column`.
    """
    require_files([path])
    suffix = path.suffix.lower()
    readers = _READERS | {".parquet": lambda path, _: _parquet(path, embed)}
    if suffix not in readers:
        raise InputError(f"{path} is not a kind of table that can be read: {', '.join(readers)}.")
    try:
        records = list(readers[suffix](path, key_column))
    except InputError:
        raise
    except _BROKEN_FILE as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    return [record for record in records if any(map(_is_filled, record.values()))]


def _is_filled(value: Any) -> bool:
    return isinstance(value, bytes) or bool(as_text(value))


def _csv(path: Path, key_column: str) -> Iterator[Record]:
    return (Record(row.place, row) for row in read_all_columns(path, key_column))


def _json(path: Path, key_column: str) -> Iterator[Record]:
    """A list of objects, or one a line: pandas and Hugging Face save both as `.json`."""
    text = read_text(path)
    decode, values, position = json.JSONDecoder().raw_decode, [], 0
    while start := _NOT_SPACE.search(text, position):
        value, position = decode(text, start.start())
        values.append(value)
    return _objects(path, _rows_of(values[0]) if len(values) == 1 else values)


def _rows_of(document: Any) -> Any:
    """The rows of a JSON document, in whichever of the usual shapes it was saved."""
    if not isinstance(document, dict):
        return document
    parts = list(document.values())
    lists = [
        part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)
    ]
    if any(is_turn(rows[0]) for rows in lists):  # A file of one conversation.
        return [document]
    if len(lists) == 1:  # {"version": 1, "data": [...]}
        return lists[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdigit() for key in parts[0]):  # pandas' default: {column: {row: value}}
            return [{name: document[name][row] for name in document} for row in parts[0]]
        return parts  # {id: {column: value}}
    return [document]


def _objects(path: Path, values: Any) -> Iterator[Record]:
    if not isinstance(values, list) or not all(isinstance(row, dict) for row in values):
        raise InputError(f"{path} must hold a list of objects, one for each item.")
    return (Record(f"{path}, record {number}", row) for number, row in enumerate(values, 1))


def _xml(path: Path, key_column: str) -> Iterator[Record]:
    elements = ElementTree.parse(path).getroot()
    return _objects(path, [{cell.tag: cell.text for cell in row} for row in elements])


def _workbook(path: Path, key_column: str) -> Iterator[Record]:
    from openpyxl import load_workbook

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About the parts that it would drop on saving.
        sheet = load_workbook(path, data_only=True).worksheets[0]
    names: list[str] = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        values = [_as_shown(cell.value, cell.number_format) for cell in row]
        if names:
            yield Record(
                f"{path}, row {number}",
                {name: value for name, value in zip(names, values, strict=True) if name},
            )
        elif is_header(as_texts(values), key_column):
            names = [snake_case(as_text(value)) for value in values]
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f"{path} has two columns named '{twice[0]}'.")
    if not names:
        raise InputError(f"The first sheet of {path} has no column named '{key_column}'.")


def _as_shown(value: Any, number_format: str) -> Any:
    """A cell as Excel shows it, which stores a typed 5% as 0.05."""
    if isinstance(value, int | float) and "%" in number_format:
        return f"{100 * value:g}%"
    return value


def _parquet(path: Path, embed: Embed | None) -> Iterator[Record]:
    """Read a row group at a time, so that the images' bytes are never all in memory."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        number = 0
        for group in range(file.num_row_groups):
            for row, cells in enumerate(file.read_row_group(group).to_pylist()):
                for column, value in cells.items():
                    if content := embedded_bytes(value):
                        cells[column] = embed(content, column, group, row) if embed else content
                    elif isinstance(value, dict) and value.keys() == {"bytes", "path"}:
                        cells[column] = value["path"]
                number += 1
                yield Record(f"{path}, row {number}", cells)


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can run only what `find_class` gives it, and plain data needs nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(
            f"it refers to {module}.{name}, and only lists, dicts, strings and numbers are read"
        )


def _pickle(path: Path, key_column: str) -> Iterator[Record]:
    with path.open("rb") as file:
        return _objects(path, _PlainUnpickler(file).load())


_NOT_SPACE = re.compile(r"\S")
_BROKEN_FILE = (
    OSError,
    ValueError,
    EOFError,
    SyntaxError,
    BadZipFile,
    csv.Error,
    pickle.UnpicklingError,
)
_READERS: dict[str, Callable[[Path, str], Iterator[Record]]] = {
    ".csv": _csv,
    ".tsv": _csv,
    ".txt": _csv,
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
    ".xlsx": _workbook,
    ".xml": _xml,
    ".pkl": _pickle,
}
