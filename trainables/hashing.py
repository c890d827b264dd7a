"""Fingerprints of values, files and folders."""

import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import IO, NamedTuple

from trainables.settings import Json

CLUTTER = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|__MACOSX|__pycache__|\.ipynb_checkpoints"
    r"|\..*\.sw[op]|.*~|~\$.*|\.~lock\..*#|\.nfs[0-9a-f]+"
)
"""What file managers, editors and Python leave in a folder without being asked."""

MIN_REMEMBERED_BYTES = 100_000
"""A smaller file is read as quickly as it is looked up."""
SETTLED_NS = 3 * 10**9
"""A file that is younger may be written to again within one tick of its file system's clock."""

_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


class Signature(NamedTuple):
    """Enough to tell that a file has not been written to, without reading it."""

    is_folder: bool
    size: int
    modified_ns: int
    changed_ns: int
    """Unlike the time of modification, no program can set this back."""


class Fingerprint(NamedTuple):
    """The digest of a file or a folder, and its signature when the digest was taken."""

    signature: Signature | None
    digest: str


fingerprinted: dict[str, Fingerprint] = {}
"""The files and folders that the study's keys were made from, by their real paths."""
known_digests: dict[str, tuple[list[int], str]] = {}
"""For large files by their real paths, a `_stamp` and the digest of the bytes that had it. The
store keeps them from one command to the next, so that models and data are not read each time."""


def digest(value: Json) -> str:
    """The digest of a value's canonical JSON."""
    return digest_of_bytes(_canonical_json(value).encode())


def digest_of_bytes(content: bytes) -> str:
    """96 bits of their SHA-256, which is also what `file_digest` gives for a file of them."""
    return hashlib.sha256(content).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The digest of a file's bytes, for use in a key. Its name, place and date play no part.

    The file is remembered, and the sweep stops if it changes while stages read it.
    """
    fingerprint = Fingerprint(signature(path), _bytes_digest(path))
    fingerprinted[os.path.realpath(path)] = fingerprint
    return fingerprint.digest


def content_digest(path: str | Path) -> str:
    """The digest of a file's bytes or of the names in a folder, and otherwise empty text."""
    status = signature(path)
    if status is None:
        return ""
    if status.is_folder:
        names = [one.name for one in os.scandir(path) if not (one.is_dir() and is_ours(Path(one)))]
        return digest(sorted(name for name in names if not CLUTTER.fullmatch(name)))
    return _bytes_digest(Path(path))


def folder_digests(root: Path, skip: Callable[[Path], bool] = lambda path: False) -> dict[str, str]:
    """The `file_digest` of every file at or under `root`, by its path from there."""
    digests = {}
    for path in tree(root, skip):
        if path.is_dir():
            fingerprinted[str(path.resolve())] = Fingerprint(signature(path), content_digest(path))
        else:
            name = str(path.relative_to(root))
            # Clutter may change during a sweep without stopping it.
            digests[name] = _bytes_digest(path) if is_clutter(name) else file_digest(path)
    return digests


def tree(
    path: Path, skip: Callable[[Path], bool] = lambda path: False, above: Sequence[Path] = ()
) -> Iterator[Path]:
    """The ordinary files and the folders at or under a path, each folder before its content.

    Links are followed, since data sets are often put together with them.
    """
    found = signature(path)  # None for a socket, a pipe, or a link that leads nowhere
    if found and not found.is_folder:
        yield path
    elif found and (real := path.resolve()) not in above:  # A link back up would never end.
        yield path
        for entry in filterfalse(skip, sorted(path.iterdir())):
            yield from tree(entry, skip, [*above, real])


def is_ours(folder: Path) -> bool:
    """Whether it is a store or a sweep's results."""
    marks = [("store.json", "records"), ("plan.json", "study.yaml")]
    return any(all(os.path.lexists(folder / name) for name in names) for names in marks)


def is_clutter(relative_path: str) -> bool:
    """Whether the file, or a folder on the way to it, matches `CLUTTER`."""
    return any(map(CLUTTER.fullmatch, Path(relative_path).parts))


def signature(path: str | Path) -> Signature | None:
    """The signature of a folder or an ordinary file, and None for any other path."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except (OSError, ValueError):
        return None
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return None
    return Signature(is_folder, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _bytes_digest(path: Path) -> str:
    with path.open("rb") as file:
        # Of the open file, since NFS answers for a closed one from what it saw a minute ago.
        stamp = _stamp(os.fstat(file.fileno()))
        name = os.path.realpath(path) if stamp else ""
        known_stamp, known_digest = known_digests.get(name, (None, ""))
        if stamp and stamp == known_stamp:
            return known_digest
        found = stream_digest(file)
    if stamp:
        known_digests[name] = stamp, found
    return found


def stream_digest(file: IO[bytes]) -> str:
    hasher = hashlib.sha256()
    while block := file.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()[:24]


def _stamp(status: os.stat_result) -> list[int] | None:
    """What any write to a file changes, or None if that cannot be relied on."""
    is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    # FAT, container images and mounted buckets have coarse or made-up times, with no nanoseconds.
    is_exact = status.st_ctime_ns % 10**6 != 0
    if status.st_size < MIN_REMEMBERED_BYTES or not (is_settled and is_exact):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
