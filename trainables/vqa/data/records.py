"""Files of questions as lists of records, and what the words in their cells mean."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from trainables.data import records
from trainables.data.names import suggest
from trainables.data.records import Record
from trainables.data.splitting import SPLIT_WORDS
from trainables.interface import Split
from trainables.settings import InputError
from trainables.vqa.data.images import Cell, embed
from trainables.vqa.data.items import normalise_answer

SPLIT_VALUES: dict[str, Split] = {**SPLIT_WORDS, "validate": "val"}
"""What a `split` cell may say. SLAKE calls its validation split "validate"."""

_Meaning = TypeVar("_Meaning")


def meaning(record: Record, column: str, meanings: Mapping[str, _Meaning]) -> _Meaning:
    """Look a cell's word up in `meanings`, and refuse a word that is not there."""
    word = normalise_answer(record.text(column))
    if word not in meanings:
        raise InputError(f"{record.place} has the {column} '{word}'. {suggest(word, meanings)}")
    return meanings[word]


def read_records(path: Path, key_column: str = "question") -> list[Record]:
    """A file's rows, each with a reference in place of an embedded image's bytes."""
    found = records.read_records(
        path, key_column, lambda content, *cell: embed(content, path, Cell(*cell))
    )
    if not found:
        raise InputError(f"{path} holds no questions.")
    return found
