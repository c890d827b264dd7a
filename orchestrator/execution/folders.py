"""Checkpoints that are folders. In the store each is one tar file, and so whole or not there."""

import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from orchestrator.execution.checkpoints import Checkpoints, Held
from orchestrator.store import Store
from orchestrator.store.contents import FILES
from orchestrator.store.files import BLOCK_BYTES, SCRATCH, extract
from trainables import Folder, InputError, Signature, content_digest, digest, signature, tree

ROOT, END = "checkpoint", "end"
"""A tar file holds the folder, and then an empty file that shows that none of it is missing."""


class FolderCheckpoints(Checkpoints):
    """Working copies of checkpoints, for one job. One that a command wrote into is made anew."""

    suffix = FILES

    def __init__(self, store: Store, workspace: Path | None = None) -> None:
        super().__init__(store, {})
        self._workspace = workspace
        self._signatures: dict[Path, dict[Path, Signature | None]] = {}

    @property
    def workspace(self) -> Path:
        """It is made when it is first needed, and again if a lost mount took it away."""
        if not (self._workspace and self._workspace.is_dir()):
            scratch = self._store.on_this_machine(SCRATCH)
            self._workspace = Path(tempfile.mkdtemp(prefix="job-", dir=scratch))
        return self._workspace

    def close(self) -> None:
        if self._workspace:
            shutil.rmtree(self._workspace, ignore_errors=True)

    def _read(self, stored: IO[bytes]) -> Held | None:
        path = Path(tempfile.mkdtemp(dir=self.workspace), ROOT)
        if not _unpack(path.parent, stored):
            shutil.rmtree(path.parent, ignore_errors=True)
            return None
        self._signatures[path] = _signatures(path)
        return self._packed(Folder(path))[0]

    def _packed(self, checkpoint: Folder) -> tuple[Held, Callable[[IO[bytes]], object]]:
        # What cannot be read is found first, or it would be taken for a lost store.
        folder = checkpoint.path
        entries = list(_entries(folder))
        sizes = {file: file.stat().st_size for file in entries if file.is_file()}
        digests = {file: content_digest(file) for file in sizes}
        whole = digest({str(file.relative_to(folder)): digests[file] for file in digests})
        sample = digests[max(sizes, key=sizes.__getitem__)]
        size = sum(sizes.values()) + 4 * tarfile.BLOCKSIZE * len(entries) + tarfile.RECORDSIZE
        return Held(checkpoint, whole, size, sample), partial(_pack, folder, entries)

    def _settled(self, held: Held) -> Held:
        """It stays as the one working copy, so that a job takes little disk."""
        self.keep_only(lambda other: False)
        # Moved, so that a path which the program noted is gone, as it is on any other worker.
        path = _path(held).rename(Path(tempfile.mkdtemp(dir=self.workspace), ROOT))
        if not any(map(_is_link, path.rglob("*"))):  # Writing to one would change another folder.
            self._signatures[path] = _signatures(path)
        return held._replace(checkpoint=Folder(path))

    def _is_intact(self, held: Held) -> bool:
        return self._signatures.get(_path(held)) == _signatures(_path(held))

    def _release(self, held: Held) -> None:
        path = _path(held)
        self._signatures.pop(path, None)
        shutil.rmtree(path.parent if path.name == ROOT else path, ignore_errors=True)


def _path(held: Held) -> Path:
    assert isinstance(held.checkpoint, Folder)
    return held.checkpoint.path


def _signatures(folder: Path) -> dict[Path, Signature | None]:
    return {entry: signature(entry) for entry in [folder, *folder.rglob("*")]}


def _entries(folder: Path) -> Iterator[Path]:
    """Links are followed, since what they lead to may be gone when the checkpoint is read."""
    for path in tree(folder):
        if not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
            raise InputError(f"command.train left {path.name} in {{out}}, and it cannot be read")
        yield path


def _pack(folder: Path, entries: list[Path], file: IO[bytes]) -> None:
    with tarfile.TarFile(fileobj=file, mode="w", dereference=True, copybufsize=BLOCK_BYTES) as tar:
        for entry in entries:
            tar.add(entry, str(ROOT / entry.relative_to(folder)), recursive=False)
        tar.addfile(tarfile.TarInfo(END))


def _unpack(target: Path, file: IO[bytes]) -> bool:
    try:
        with tarfile.TarFile(fileobj=file, copybufsize=BLOCK_BYTES) as tar:
            extract(tar, target)
    except tarfile.TarError:
        return False
    return (target / END).exists()


def _is_link(path: Path) -> bool:
    return path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1)
