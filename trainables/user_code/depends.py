"""The files that `depends=` names: they count in the keys, and travel to other machines."""

import base64
import glob
import os
import tempfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from trainables.hashing import digest, folder_digests, is_clutter
from trainables.settings import InputError

MAX_SENT_BYTES = 20 * 10**6
"""The files travel with every job. The rest must be on a disk that every machine has."""


def find_files(patterns: Sequence[str], kept_out: Sequence[Path]) -> dict[str, str]:
    """The digest of each file that the patterns match, by its path as the pattern spells it.

    `kept_out` are the folders that a sweep writes to, such as the store. Their files never count.
    """
    files: dict[str, str] = {}
    for pattern in patterns:
        files |= _files_matching(pattern, kept_out)
    return {name: content for name, content in sorted(files.items()) if not is_clutter(name)}


def _files_matching(pattern: str, kept_out: Sequence[Path]) -> dict[str, str]:
    typed = str(Path(pattern).expanduser())
    # A path that exists is no pattern, even with a [ or a * in its name.
    matches = [typed] if Path(typed).exists() else glob.glob(typed, recursive=True)  # noqa: PTH207
    files = {}
    for root in map(Path, matches):
        real_root = root.resolve()
        for folder in kept_out:
            if folder.is_relative_to(real_root):
                raise InputError(
                    f"depends={pattern} holds {folder}, which every sweep writes to. Name "
                    "only the files that your code reads."
                )
        if any(real_root.is_relative_to(folder) for folder in kept_out):
            continue
        for name, content in folder_digests(root).items():
            files[str(root / name)] = content
    if not files:
        raise InputError(f"depends={pattern} matches no file, from {Path.cwd()}")
    return files


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern names the file, or a folder above it."""
    absolute = (os.path.normpath(Path(pattern).expanduser().absolute()) for pattern in patterns)
    return any(fnmatch(path, pattern) or fnmatch(path, f"{pattern}/*") for pattern in absolute)


def shown(path: str) -> str:
    """A path from the working folder if it lies there, so that a project can be moved."""
    return path.removeprefix(f"{Path.cwd()}/")


def of_files(files: Mapping[str, str]) -> str:
    """The fingerprint of what `find_files` found. The folder that holds them all plays no part."""
    by_path = {Path(name).absolute(): content for name, content in files.items()}
    common = os.path.commonpath([path.parent for path in by_path])
    return digest({str(path.relative_to(common)): content for path, content in by_path.items()})


def pack(files: Mapping[str, str]) -> dict[str, str]:
    """The files under the working folder, in base64 by path: the smallest first, while they fit."""
    inside = [name for name in map(os.path.relpath, files) if not name.startswith("../")]
    packed = {}
    total_bytes = 0
    for name in sorted(inside, key=os.path.getsize):
        total_bytes += Path(name).stat().st_size
        if total_bytes <= MAX_SENT_BYTES:
            packed[name] = base64.b64encode(Path(name).read_bytes()).decode()
    return packed


def unpack(packed: Mapping[str, str], parent: Path | None = None) -> Path:
    """Write packed files into a folder of their own, and return it.

    It lies in `parent`, or else in a temporary folder that lasts as long as the process.
    """
    parent = parent or Path(_scratch().name)
    folder = parent / f"depends-{digest(packed)}"
    if not folder.is_dir():
        # Renamed into place, so that the folder is whole or not there at all.
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            for name, content in packed.items():
                file = Path(scratch, "files", name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(base64.b64decode(content))
                file.chmod(0o755)  # It may be a command's program.
            Path(scratch, "files").rename(folder)
    return folder


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sweep-depends-")
