"""Find a data set's files, and read text from them with errors that name the file."""

import glob
import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from trainables.data.names import first_of
from trainables.hashing import is_clutter
from trainables.settings import InputError, Json

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MASK_ENDING = re.compile(r"[-_ .](mask|segmentation|seg|gt|label)([-_ ]?\d+)?$", re.I)
SHARD = re.compile(r"-\d+-of-(\d+).*")
"""The end of the name of one of a split's files on the Hugging Face hub."""


def walk(folder: Path) -> list[Path]:
    """Every file below a folder, sorted, apart from hidden ones."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        # Notebooks and archivers leave copies of files in such folders.
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def expand(root: Path, pattern: str) -> list[Path]:
    """The paths that fit a pattern, sorted. `*` may be in any part, and `**` is any folders."""
    parts = [part if "*" in part else glob.escape(part) for part in Path(pattern).parts]
    # Path's own glob would find hidden files too.
    found = glob.glob(posixpath.join(".", *parts), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted({root / name for name in found if not is_clutter(name)})


def locate(folder: Path, written: str) -> Path:
    """A path as someone wrote it: with backslashes, in any letter case, or a picture's stem."""
    path = folder / written.replace("\\", "/")
    if os.path.exists(path) or path == path.parent:  # noqa: PTH110 (Path's can raise)
        return path
    parent = locate(path.parent.parent, path.parent.name)
    if not os.path.isdir(parent):  # noqa: PTH112
        return path
    alike = _spellings(parent, parent.stat().st_mtime_ns).get(path.name.lower(), [])
    if len(alike) > 1:
        raise InputError(f"{path} could be {' or '.join(entry.name for entry in alike)}.")
    return alike[0] if alike else path


def first_named(files: Iterable[Path], pattern: str) -> Path | None:
    """The first file whose whole name fits a regular expression, in any letter case."""
    return next((file for file in files if re.fullmatch(pattern, file.name, re.I)), None)


def first_present(folder: Path, *names: str) -> Path:
    """The first of these that exists, or else the first name, for a message to show as missing."""
    return next((folder / name for name in names if (folder / name).exists()), folder / names[0])


def require_files(paths: Iterable[Path], advice: str = "Check `data_root` and `root`.") -> None:
    missing = [str(path) for path in dict.fromkeys(paths) if not os.path.isfile(path)]  # noqa: PTH113
    if missing:
        raise InputError(f"Cannot find {first_of(missing, 3)}. {advice}")


def require_all_shards(files: Iterable[Path]) -> None:
    shards = ((file, SHARD.search(file.name)) for file in files)
    counts = Counter(
        (file.parent, file.name[: end.start()], int(end[1])) for file, end in shards if end
    )
    for (folder, name, total), count in counts.items():
        if count != total:
            raise InputError(f"{folder} holds {count} of the {total} files {name}-*.")


def read_text(path: Path) -> str:
    with opened(path) as file:
        return file.read()


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_json(path: Path) -> Json:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


@lru_cache(maxsize=64)
def _spellings(folder: Path, modified: int) -> dict[str, list[Path]]:
    """A folder's entries by what they may be called. `modified` retires a changed folder's."""
    entries = defaultdict(list)
    for entry in sorted(folder.iterdir()):
        entries[entry.name.lower()].append(entry)
        if entry.suffix.lower() in PICTURES:
            entries[entry.stem.lower()].append(entry)
    return entries


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")
