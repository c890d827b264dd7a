"""A file of rows as a list of records, whatever kind of file holds them."""

import json
import pickle
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from xml.etree import ElementTree
from zipfile import BadZipFile

from trainables.data.files import read_text, require_files
from trainables.data.names import find_spelling, plain_name, snake_case, suggest
from trainables.data.splitting import split_in
from trainables.data.tables import open_table
from trainables.settings import InputError

Cell = tuple[str, int, int]
"""A place in a Parquet file: its column, row group and row."""
Embed = Callable[[bytes, Path, Cell], Any]
"""What is to stand for an image's bytes, given those and their place."""
GROUP_COLUMNS = ("group", "patient", "patient_id")
MAX_SPLIT_NAMES = 10
"""A column with more values holds something else, such as paths that begin with a split."""
_Meaning = TypeVar("_Meaning")


class Record(dict[str, Any]):
    """Cells by normalised column name, and the place to name in a message about them."""

    def __init__(self, place: str, cells: Mapping[Any, Any]) -> None:
        self.place = place
        for typed, value in cells.items():
            first = self.setdefault(name := snake_case(str(typed)), value)
            if name and first is not value and as_text(first) != as_text(value):
                raise InputError(f"{place} has two columns named '{name}'. Rename one of them.")

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{self.place} has no '{name}'. {suggest(name, self)}")

    def text(self, name: str) -> str:
        return as_text(self[name])

    def one(self, name: str) -> str:
        """The text of a cell that must hold one value."""
        if isinstance(self.get(name), list | dict):
            raise InputError(f"{self.place} has several values under '{name}', and may have one.")
        if not (text := as_text(self.get(name))):
            raise InputError(f"{self.place} has nothing under '{name}'.")
        return text

    def meaning(self, name: str, meanings: Mapping[str, _Meaning], advice: str = "") -> _Meaning:
        """Look a cell's word up in `meanings`, and refuse a word that is not there."""
        word = self.text(name)
        if known := find_spelling([word], meanings):
            return meanings[known]
        raise InputError(f"{self.place} has the {name} '{word}'. {suggest(word, meanings)}{advice}")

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
    if not (records := [each for each in records if any(map(_is_filled, each.values()))]):
        raise InputError(f"{path} has no rows.")
    return records


def read_table(path: Path, columns: Collection[str], header: Sequence[str] = ()) -> list[Record]:
    """The rows of `open_table` as stripped text, with `columns` spelled as they are asked for."""
    names, rows = open_table(path, columns, header)
    names = [find_spelling([name], columns) or name for name in names]
    return [*_records(path, names, ((f"line {n}", map(str.strip, cells)) for n, cells in rows))]


def column_names(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))


def find_columns(
    path: Path,
    records: Sequence[Record],
    usual: Mapping[str, Sequence[str]],
    named: Mapping[Any, str | None],
    required: Collection[str] = (),
) -> dict[str, str]:
    """The column that plays each role: the one that the user named, or one with a usual name.

    A null in `named` says that none does.
    """
    if not records:
        raise InputError(f"{path} has no rows.")
    present, columns = column_names(records), {}
    for role, names in usual.items():
        wanted = [named[role]] if role in named else [n for n in names if n not in named.values()]
        if column := find_spelling(filter(None, wanted), present):
            columns[role] = column
        elif role in required or named.get(role):
            name = named.get(role) or names[0]
            raise InputError(
                f"{path} has no column named '{name}'. {suggest(name, present)} Name the right "
                f"one in the data's settings, with `columns: {{{role}: NAME}}`."
            )
    if "split" in usual.keys() - columns.keys() - named.keys():
        _check_no_split_column(records, [n for n in present if n not in columns.values()])
    return columns


def _check_no_split_column(records: Sequence[Record], columns: Iterable[str]) -> None:
    """Drawing the splits would mix up those that a column under another name holds."""
    for name in columns:
        values = {as_text(record.get(name)) for record in records}
        splits = {*map(split_in, values)} if len(values) <= MAX_SPLIT_NAMES else {None}
        is_flag = len(values) == 2 and name.startswith("is_") and split_in(name)
        if is_flag or (None not in splits and len(splits) > 1):
            raise InputError(
                f"The column '{name}' seems to hold splits. To use them, set "
                f"`columns: {{split: {name}}}`. To have new ones drawn, remove the column."
            )


def _is_filled(value: Any) -> bool:
    return isinstance(value, bytes) or bool(as_text(value))


def _records(
    path: Path, header: Sequence[str], rows: Iterable[tuple[str, Iterable[Any]]]
) -> Iterator[Record]:
    names = [*map(plain_name, header)]
    if twice := [name for name in header if plain_name(name) and names.count(plain_name(name)) > 1]:
        raise InputError(f"{path} has more than one column named '{twice[0]}'.")
    for place, cells in rows:
        named = zip(names, header, cells, strict=True)
        yield Record(f"{path}, {place}", {name: cell for plain, name, cell in named if plain})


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
    rows = (
        (f"row {number}", [_as_shown(cell.value, cell.number_format) for cell in row])
        for number, row in enumerate(sheet.iter_rows(), 1)
    )
    for _, cells in rows:
        # One cell alone is a title.
        if len(as_texts(cells)) > 1 and find_spelling([key_column], as_texts(cells)):
            return _records(path, [*map(as_text, cells)], rows)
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
                        place = column, group, row
                        cells[column] = embed(content, path, place) if embed else content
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
_BROKEN_FILE = (OSError, ValueError, EOFError, SyntaxError, BadZipFile, pickle.UnpicklingError)
_READERS: dict[str, Callable[[Path, str], Iterable[Record]]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), lambda path, key: read_table(path, [key])),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json),
    ".xlsx": _workbook,
    ".xml": _xml,
    ".pkl": _pickle,
}
