"""Read the items that one file lists: a table, a list of pictures, a JSON file or an `.npz`."""

import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainables.classification.listing import Data, Item, Unread, as_label, make_item
from trainables.data.files import PICTURES, opened, read_json, read_text
from trainables.data.names import find_spelling
from trainables.data.records import GROUP_COLUMNS, Record, find_columns, read_records, read_table
from trainables.data.tables import NoSuchColumn
from trainables.hashing import file_digest
from trainables.lazy import np
from trainables.settings import InputError

LISTINGS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".npz")
COLUMNS = {
    **{name: (name,) for name in ("label", "text", "image", "split", "task")},
    "group": (*GROUP_COLUMNS, "subject_id", "lesion_id"),
}
ARRAYS = {
    **{role: COLUMNS[role] for role in ("split", "task", "group")},
    "x": ("x", "images", "image", "text", "data"),
    "label": ("y", "labels", "label", "target"),
}
"""What an `.npz` may call each array, before or after the name of a split."""
_SPLIT_ADVICE = " To give a split another name, pass data.splits.NAME=test."
_LISTED = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, PICTURES))}))[\s,;]+(\S.*)", re.IGNORECASE)

Find = Callable[[str], Path]
"""From a picture's path as a file has it, to the picture."""


def read_file(path: Path, data: Data, find: Find) -> Iterator[Item | Unread]:
    """An item has a split only if the file's content gives it one."""
    file_digest(path)  # So that the sweep stops if the file changes under it.
    suffix = path.suffix.lower()
    try:
        if suffix == ".npz":
            yield from _npz(path, data)
        elif suffix == ".json" and (splits := _json_splits(path, data)):
            yield from _pairs(path, splits, data)
        else:
            yield from _table(path, _records(path, data), data, find)
    except UnicodeError as error:
        raise InputError(f"{path} has a text or a label that is not UTF-8: {error}.") from None


def is_picture_list(path: Path) -> bool:
    """Whether it has lines such as `cats/1.jpg 0`, and no header."""
    with opened(path) as file:
        return bool(_LISTED.match(next(filter(str.strip, file), "")))


def _records(path: Path, data: Data) -> Sequence[Record]:
    suffix, label = path.suffix.lower(), data.columns.get("label") or "label"
    if suffix not in (".csv", ".tsv", ".txt"):
        return read_records(path, label)
    if suffix == ".txt" and not data.header and is_picture_list(path):
        return list(_picture_list(path, data))
    required = list(dict.fromkeys(filter(None, [label, *data.columns.values()])))
    try:
        return read_table(path, required, data.header)
    except NoSuchColumn as error:
        raise InputError(
            f"{error}\nName a column as in data.columns.label=intent. If the table has no header, "
            "name all its columns in turn, as in data.header=label,title,text."
        ) from None


def _picture_list(path: Path, data: Data) -> Iterator[Record]:
    image, label = data.columns.get("image") or "image", data.columns.get("label") or "label"
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        place, match = f"{path}, line {number}", _LISTED.fullmatch(line.strip())
        # Numbers may follow a name, as Tiny ImageNet's boxes do. After a number they may be labels.
        if not match or re.match(r"[-+\d.]+[\s,;]+[-+]?\d", match[2]):
            raise InputError(
                f"{place} is not a picture's path and one label. If it has more columns, name them "
                "in turn, as in data.header=image,label,width."
            )
        yield Record(place, {image: match[1], label: match[2].partition("\t")[0]})


def _table(path: Path, records: Sequence[Record], data: Data, find: Find) -> Iterator[Item]:
    usual = dict(COLUMNS)
    if records and "text" not in records[0]:  # Hugging Face's other names for the picture.
        usual["image"] += ("img", "file_name")
    columns = find_columns(path, records, usual, data.columns, ["label"])
    kinds = columns.keys() & {"text", "image"}
    kind, *others = kinds & data.columns.keys() or kinds or ["text", "image"]
    if others:
        raise InputError(
            f"{path} needs one column named 'text' or 'image', and has {', '.join(records[0])}. "
            "Name the one to read, as in data.columns.text=sentence or data.columns.image=path."
        )
    for record in records:
        cells = {role: _cell(record, columns[role]) for role in columns.keys() - {"text", "image"}}
        content = _cell(record, columns[kind]) if kind == "text" else record.get(columns[kind])
        if kind == "image" and not isinstance(content, bytes):
            content = find(record.one(columns[kind]))
            if not content.is_file():
                raise InputError(f"{record.place}: cannot find {content}.")
        yield _item(record.place, content, cells, data)


def _cell(record: Record, column: str) -> str:
    """Some programs write text to Parquet as bytes."""
    value = record.get(column)
    return value.decode() if isinstance(value, bytes) else record.one(column)


def _item(place: str, content: Any, cells: dict[str, Any], data: Data) -> Item:
    if "split" in cells:
        cells["split"] = Record(place, cells).meaning("split", data.split_words, _SPLIT_ADVICE)
    return make_item(content, **cells)


def _json_splits(path: Path, data: Data) -> Mapping[str, Any]:
    """CLINC150's form, `{"train": [...], "test": [...]}`, or nothing if the file has another."""
    with suppress(InputError):  # JSON Lines is often named .json too.
        content = read_json(path)
        if isinstance(content, dict) and any(map(data.split_called, content)):
            return content
    return {}


def _pairs(path: Path, splits: Mapping[str, Any], data: Data) -> Iterator[Item | Unread]:
    for name, pairs in splits.items():
        split = data.split_called(name)
        if (is_ignored := data.ignores(Path(name))) or not split:
            has_rows = isinstance(pairs, list) and not all(map(_is_plain, pairs))
            yield Unread(name, has_rows and not is_ignored)
            continue
        for number, pair in enumerate(pairs if isinstance(pairs, list) else [pairs], start=1):
            is_pair = isinstance(pair, list) and len(pair) == 2
            if not (is_pair and isinstance(pair[0], str) and _is_plain(pair[1])):
                raise InputError(f"{path}: item {number} of '{name}' is not [text, label].")
            yield make_item(*pair, split=split)


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int)


def _npz(path: Path, data: Data) -> Iterator[Item | Unread]:
    """`x` and `y`, or `x_train`, `y_train` and so on, or MedMNIST's `train_images`."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            names = list(archive)
            arrays = {name: archive[name] for name in names if not data.ignores(Path(name))}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, or holds Python objects and not plain arrays."
        ) from error

    named = {"x" if role in ("text", "image") else role: n for role, n in data.columns.items()}
    parts = {word: _array_names(word, named, arrays) for word in ("", *data.split_words)}
    parts = {word: part for word, part in parts.items() if "x" in part}
    needed = {"label", *filter(named.get, named)}
    if not parts or ("" in parts and len(parts) > 1) or any(needed - {*p} for p in parts.values()):
        raise InputError(
            f"{path} needs x and y, or x_train, y_train and so on, and the arrays that "
            f"data.columns names, as in data.columns.label=fine. It has {', '.join(names)}."
        )
    for word, part in parts.items():
        x, values = part["x"], arrays[part["x"]]
        about = {role: arrays[name].ravel() for role, name in part.items() if role != "x"}
        if not values.ndim or values.dtype.kind not in "biufU":
            raise InputError(f"In {path}, {x} must hold numbers or texts, a row an item.")
        if odd := [part[role] for role, column in about.items() if len(column) != len(values)]:
            raise InputError(
                f"{path} needs one label for each row of {x}, whose shape is {values.shape}. "
                f"That of {odd[0]} is {arrays[odd[0]].shape}."
            )
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"In {path}, {x} holds NaN or an infinite value.")
        if any(isinstance(y, float) and not y.is_integer() for y in about["label"].tolist()):
            raise InputError(f"In {path}, {part['label']} must hold whole numbers or names.")
        columns = {role: [*map(as_label, column.tolist())] for role, column in about.items()}
        for row, content in enumerate(values.tolist() if values.dtype.kind == "U" else values):
            item = _item(str(path), content, {role: columns[role][row] for role in columns}, data)
            yield item._replace(split=data.split_called(word)) if word else item
    used = {name for part in parts.values() for name in part.values()}
    for name in (name for name in names if name not in used):
        is_alike = name in arrays and arrays[name].shape[1:] == values.shape[1:]
        yield Unread(name, is_alike or (name in arrays and data.split_in(name) == "test"))


def _array_names(
    split: str, named: Mapping[str, str | None], present: Mapping[str, Any]
) -> dict[str, str]:
    """The array that plays each role for a split. As in a table, a null says that none does."""
    found = {}
    for role, usual in ARRAYS.items():
        wanted = filter(None, [named[role]] if role in named else usual)
        if name := find_spelling((b for n in wanted for b in (n + split, split + n)), present):
            found[role] = name
    return found
