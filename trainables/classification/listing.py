"""What every form of data set becomes: a list of items, and of what was passed over."""

import re
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trainables.data.names import plain_name
from trainables.data.splitting import SPLIT_WORDS, split_in
from trainables.hashing import digest_of_bytes, file_digest
from trainables.interface import Split
from trainables.settings import InputError, Settings, setting

Column = Literal["label", "text", "image", "split", "task", "group"]
Level = Literal["class", "task", "task+class", "group", "skip"]


@dataclass(frozen=True, kw_only=True)
class Data(Settings):
    """Where the items are. What counts in the keys is their content."""

    path: str = setting(".", "The file or folder to read, if data_root is a folder above it.")
    columns: dict[Column, str | None] = setting(dict, "A table's own names for its columns.")
    header: tuple[str, ...] = setting((), "For a table without a header, its columns in turn.")
    levels: tuple[Level, ...] = setting((), "What each level of folders is, from the top.")
    splits: dict[str, Split] = setting(dict, "The split that a name stands for: holdout=test.")
    ignore: tuple[str, ...] = setting((), "Files, folders or keys not to read. `*` is any text.")
    unlabelled: tuple[str, ...] | None = setting(
        None, "The labels that mean none, whose items are left out; [] makes -1 a class."
    )
    numbers: Literal["names", "places"] | None = setting(
        None, "Whether classes keep their names, or are numbered by place as ImageFolder does."
    )
    published: bool = setting(
        False, "Keep the splits as they are given, even where they share items or patients."
    )

    def __post_init__(self) -> None:
        if self.levels and not any("class" in level for level in self.levels):
            raise InputError("data.levels needs a level that is the class, as in task,class")

    @cached_property
    def split_words(self) -> dict[str, Split]:
        return SPLIT_WORDS | {plain_name(word): split for word, split in self.splits.items()}

    def split_called(self, name: str) -> Split | None:
        """The split of which this is the whole name."""
        return self.split_words.get(plain_name(name))

    def split_in(self, name: str) -> Split | None:
        return split_in(name, self.split_words)

    def ignores(self, path: Path) -> bool:
        """Whether `ignore` names this relative path, a folder above it or a part of it."""
        return any(
            fnmatch(str(name), pattern.rstrip("/"))
            for pattern in self.ignore
            for name in (path, *path.parents[:-1], *path.parts)
        )


class Item(NamedTuple):
    content: Any
    """A picture's path or bytes, a text, or an array."""
    digest: str
    """Of the content, so that copies of an item are found and its name plays no part."""
    label: str
    split: Split | None = None
    task: str | None = None
    group: str = ""
    """What it shares with items that are not independent of it, such as a patient."""
    origin: str = ""
    """The file that lists it, or its folder with a closing slash."""


class Unread(NamedTuple):
    """Something in the data set that gave no item."""

    name: str
    """As `data.ignore` would name it."""
    may_be_test: bool = False
    """Whether it could hold test items, which must then not be cut from training in silence."""
    files: int = 1


def make_item(content: Any, label: object, group: object = "", **about: Any) -> Item:
    if isinstance(content, str):
        content = " ".join(unicodedata.normalize("NFC", content).split())
        digest = digest_of_bytes(content.encode())
    elif is_picture(content):
        from trainables.data import images

        with images.reading(content):
            digest = file_digest(content) if isinstance(content, Path) else digest_of_bytes(content)
            digest += images.correction(content)
    else:
        digest = digest_of_bytes(content.tobytes())
    return Item(content, digest, as_label(label), group=as_label(group).lower(), **about)


def is_picture(content: Any) -> bool:
    """Whether an item is an image file, and not a text or an array."""
    return isinstance(content, Path | bytes)


@lru_cache(maxsize=4096, typed=True)  # Many items share few labels.
def as_label(value: object) -> str:
    """A whole number is spelled one way, although a spreadsheet or a float array writes 3.0."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^(?:\+|(-))?(\d+)(?:\.0+)?$", r"\1\2", text)
