"""The files under a folder or an S3 URL, through pyarrow's one interface for both."""

import errno
import os
import re
import shutil
import tarfile
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, TypeVar

from filelock import FileLock
from pyarrow import fs

from orchestrator.places import copies, is_s3
from trainables import InputError

T = TypeVar("T")
R = TypeVar("R")
SCRATCH = "scratch"
BLOCK_BYTES = 8 * 2**20
"""How much of a large file is in memory at once. From S3, each block is a request."""
S3_REFUSAL = re.compile("ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|HTTP status 40[13]")
"""pyarrow raises a plain OSError for a refusal as for an outage, so only its words differ."""


class StoreError(InputError):
    """The store cannot be used. That is no stage's fault, so the whole sweep stops."""


@dataclass(frozen=True)
class Files:
    location: str
    patience: float = 0
    """Seconds to go on trying when it cannot be reached."""
    discards_writes: bool = False
    """True for a read-only store, where a sweep does without its heartbeat and its timings."""

    def read(self, name: str) -> bytes | None:
        return self.read_with(name, lambda file: file.read())

    def read_with(self, name: str, read: Callable[[IO[bytes]], R]) -> R | None:
        """None if there is no such file. `read` is called again if the store is lost meanwhile."""

        def attempt() -> R | None:
            try:
                file = self._system.open_input_file(self._path(name))
            except (FileNotFoundError, NotADirectoryError):
                return None
            with file, suppress(FileNotFoundError):  # On S3, it can be evicted while it is read.
                return read(file)
            return None

        return self.patiently(attempt)

    def write(self, name: str, content: bytes, replaces: bool = True) -> bool:
        return self.write_with(name, lambda file: file.write(content), replaces)

    def write_from(self, name: str, source: IO[bytes]) -> bool:
        def write(file: IO[bytes]) -> None:
            source.seek(0)
            shutil.copyfileobj(source, file, BLOCK_BYTES)

        return self.write_with(name, write)

    def write_with(
        self, name: str, write: Callable[[IO[bytes]], object], replaces: bool = True
    ) -> bool:
        """The file appears whole or not at all: S3 does that itself, and a folder by renaming.

        Unless it `replaces`, a file that is there stays, and this returns False.
        """

        def attempt() -> bool:
            if not replaces and self._system.get_file_info(self._path(name)).is_file:
                return False
            first = name if is_s3(self.location) else f"{SCRATCH}/{uuid.uuid4().hex}"
            try:
                with self._system.open_output_stream(self._path(first), compression=None) as file:
                    try:
                        write(file)
                    except BaseException:
                        # An upload cannot be called off: closing it publishes what it has.
                        with suppress(OSError):
                            file.close()
                            self._system.delete_file(self._path(first))
                        raise
                return first == name or _publish(self._path(first), self._path(name), replaces)
            finally:
                if first != name:
                    Path(self._path(first)).unlink(missing_ok=True)

        return self.discards_writes or self.patiently(attempt)

    def move(self, name: str, target: str) -> None:
        def attempt() -> None:
            with suppress(FileNotFoundError):
                self._system.move(self._path(name), self._path(target))

        self.patiently(attempt)

    def delete(self, name: str, folder: bool = False) -> None:
        def attempt() -> None:
            with suppress(FileNotFoundError):
                (self._system.delete_dir if folder else self._system.delete_file)(self._path(name))

        if not self.discards_writes:
            self.patiently(attempt)

    def require(self, name: str) -> None:
        """Wait for a file that is known to be there. A lost mount looks like an empty folder."""

        def attempt() -> None:
            if not self._system.get_file_info(self._path(name)).is_file:
                raise FileNotFoundError("this machine does not see the sweep's files there")

        self.patiently(attempt)

    def entries(self, folder: str, deep: bool = False) -> dict[str, fs.FileInfo]:
        """The files and folders in a folder, by their names within it."""
        base = self._path(folder)
        selector = fs.FileSelector(base, allow_not_found=True, recursive=deep)
        found = self.patiently(lambda: self._system.get_file_info(selector))
        return {entry.path[len(base) :].lstrip("/"): entry for entry in found}

    def names(self, folder: str) -> list[str]:
        """Those of `entries`. On a disk this is many times quicker, since it reads no sizes."""

        def attempt() -> list[str]:
            with suppress(FileNotFoundError, NotADirectoryError):
                return os.listdir(self._path(folder))  # noqa: PTH208
            return []

        return [*self.entries(folder)] if is_s3(self.location) else self.patiently(attempt)

    def upload(self, source: Path, folder: str) -> None:
        def send(file: Path) -> None:
            target = self._path(f"{folder}/{file.relative_to(source)}")
            self.patiently(
                lambda: fs.copy_files(str(file), target, destination_filesystem=self._system)
            )

        self.map(send, filter(Path.is_file, source.rglob("*")))

    def download(self, folder: str, target: Path) -> None:
        """Make `target` a copy of the folder. What it holds already is not fetched again."""

        def fetch(file: Path) -> None:
            info = wanted[file]
            with suppress(FileNotFoundError):
                if (file.stat().st_size, file.stat().st_mtime_ns) == (info.size, info.mtime_ns):
                    return
            file.parent.mkdir(parents=True, exist_ok=True)
            self.patiently(
                lambda: fs.copy_files(info.path, str(file), source_filesystem=self._system)
            )
            os.utime(file, ns=(info.mtime_ns, info.mtime_ns))

        make_private(copies())
        target.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            wanted = {
                target / name: info
                for name, info in self.entries(folder, deep=True).items()
                if info.is_file and ".." not in Path(name).parts
            }
            for gone in set(filter(Path.is_file, target.rglob("*"))) - wanted.keys():
                gone.unlink()
            self.map(fetch, wanted)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """A request to S3 is mostly waiting, so many are made at once."""
        if not is_s3(self.location):
            return list(map(function, items))
        with ThreadPoolExecutor(16) as threads:
            return list(threads.map(function, items))

    def patiently(self, attempt: Callable[[], R]) -> R:
        until = time.monotonic() + self.patience
        while True:
            try:
                return attempt()
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise self.full() from None
                is_refused = isinstance(error, PermissionError) or error.errno == errno.EROFS
                if is_refused or S3_REFUSAL.search(str(error)) or time.monotonic() >= until:
                    raise StoreError(f"cannot use {self.location}: {error}") from None
            time.sleep(1)

    def full(self) -> StoreError:
        return StoreError(
            f"the disk is full, while writing to {self.location}. Lower store.max_gb, or run "
            "`python -m orchestrator.store free`. The same command then continues from here."
        )

    @property
    def _system(self) -> fs.FileSystem:
        return _s3(self._path("").partition("/")[0]) if is_s3(self.location) else _LOCAL

    def _path(self, name: str) -> str:
        return f"{self.location.removeprefix('s3://')}/{name}".rstrip("/")


def _publish(written: str, target: str, replaces: bool) -> bool:
    if not replaces:
        try:
            os.link(written, target)  # Unlike renaming, it fails if another writer was first.
            return True
        except FileExistsError:
            return False
        except OSError:  # The file system has no hard links.
            pass
    Path(written).replace(target)
    return True


def make_private(folder: Path, remedy: str = "set TMPDIR to a folder of your own") -> None:
    """The temporary folder is everyone's, and a copy that another user made is not trusted."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {folder.stat().st_uid, folder.lstat().st_uid} != {os.getuid()}:
        raise StoreError(f"{folder} belongs to another user; {remedy}")
    folder.chmod(0o700)


def extract(archive: tarfile.TarFile, target: Path) -> None:
    """Only files and folders, as this user's. Python's own filter is missing before 3.11.4."""
    for member in archive:
        if not (member.isfile() or member.isdir()) or re.search(r"^/|(^|/)\.\.(/|$)", member.name):
            raise tarfile.TarError(f"{member.name} is not a file or folder within the archive")
        member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
        member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
    archive.extraction_filter = lambda member, _: member  # Or later Pythons warn of having none.
    archive.extractall(target)


_LOCAL = fs.LocalFileSystem()


@cache
def _s3(bucket: str) -> fs.FileSystem:
    # Otherwise AWS's library asks the cloud metadata address for credentials and a region.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    server = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not server:
        # The variables give the user's usual region, and S3 refuses a request to the wrong one.
        with suppress(OSError) if region else nullcontext():
            region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        endpoint_override=server,
        region=region or "us-east-1",
        connect_timeout=10,
        request_timeout=60,
        background_writes=False,  # Or a large file would wait in memory for a slow network.
        allow_delayed_open=True,  # A small file is then one request.
    )
