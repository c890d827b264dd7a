"""From the paths that a stage's processes used to the inputs that its result rests on.

A *fingerprinted* file is in the study's keys, and must still hold what the plan saw. Any other is
listed in the store, where `planning/inputs.py` finds it.
"""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import trainables
from orchestrator.planning.environment import Libraries, variable, variables_named
from orchestrator.planning.inputs import EXISTS, HandedOn, InputChanged, Opened, listing
from trainables import (
    Access,
    Fingerprint,
    InputError,
    content_digest,
    digest,
    is_ours,
    signature,
    user_code,
)

MAX_UNSEEN_FILES = 10_000
"""Where a program cannot be traced, every file of its project is read, up to so many."""
MAX_SCANNED_BYTES = 10**6
"""A larger file is data, and is not searched for the names of variables."""
CODE = re.compile(r"(/[^./]+|\.(py|sh|bash|R|jl|js|pl|lua|rb|ya?ml|toml|ini|cfg|conf|env))$")
SYSTEM_FOLDERS = (
    *("/etc/", "/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/nix/", "/snap/"),
    *("/var/lib/", "/var/cache/", "/var/run/", "/var/db/", "/run/user/", "/run/systemd/"),
)
CACHES = {
    **dict.fromkeys(["HF_HUB_CACHE", "HF_DATASETS_CACHE", "TRITON_CACHE_DIR", "MPLCONFIGDIR"], "."),
    "HF_HOME": "hub datasets modules xet assets evaluate metrics accelerate token",
    "TORCH_HOME": "hub",
    "XDG_CACHE_HOME": "huggingface torch torch_extensions matplotlib fontconfig",
}
"""By the variable that moves them, the folders that libraries keep. Data may lie beside these."""
SEARCHED = re.compile(r"\.so[.\d]*$|/(s?bin|lib(64)?)(/|$)|/glibc-hwcaps")
"""Where the system looks for programs and their libraries, which differs by machine."""
LISTS_FILES = re.compile(r"glob\b|listdir|scandir|iterdir|\bwalk\(|list\.files|\*\.\w")
HOUSEKEEPING = re.compile(
    r"/(\.git|__pycache__|lib(64)?/python3[.\d]*|wandb|mlruns|mlartifacts)(/|$)"
    r"|/(mlflow[^/]*\.db|slurm-\d+\.out|torchinductor_|hsperfdata_|sweep-ray-|sweep-rendezvous|ray/session_)"
)
"""What Python, git, experiment trackers and we ourselves keep among a user's files."""
BUILT_IN_LIBRARIES = ("torch", "numpy", "transformers")
"""Those that decide a built-in method's numbers."""


@dataclass(frozen=True)
class Guard:
    """What the driver knows of the study's files. It travels with a job."""

    fingerprinted: Mapping[str, Fingerprint]
    on_some_lines: Collection[str]
    """Those that count only for the commands that name them. Another may open one too."""
    uncounted: Collection[str]
    """The modules of the study's copy that count only once they are imported."""
    folders: Mapping[str, str]
    """For each scope, the folder of its code."""
    ours: Sequence[str]
    """The store's folders."""
    ignored: Sequence[str]
    commands: Mapping[str, str]
    """For each scope, the text of its study's commands, which may name variables."""

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """For a built-in preparation, which is not traced, and so may read any of the files."""
        before = {path: signature(path) for path in self.fingerprinted}
        yield
        for path, status in before.items():
            # Another machine need not have the files of other preparations.
            if not status.is_folder if status else Path(path).parent.is_dir():
                _verify(Access("read", path, path, status), self.fingerprinted[path])


@dataclass
class _Uses:
    """The accesses of one stage or one import, sorted."""

    reads: dict[str, Access] = field(default_factory=dict)
    """What was there before it wrote anything of its own in that place."""
    written: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    reread: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)

    def is_own(self, path: str) -> bool:
        return bool(self.replaced) and not self.replaced.isdisjoint(_with_parents(path))


class Observer:
    """A worker's memory of what the stages of one sweep have used."""

    def __init__(self) -> None:
        self._libraries = Libraries()
        self._seen: dict[str, Fingerprint] = {}
        self._written: set[str] = set()
        self._told: dict[str, set[object]] = {}
        self._scanned, self._code_in = cache(_scanned), cache(_code_in)
        self._is_installed = cache(_is_installed)
        self.of_built_in = cache(self._of_built_in)

    def _of_built_in(self) -> Opened:
        sites = [site for site in sys.path if site.endswith("-packages")]
        packages = [f"{site}/{name}" for site in sites for name in BUILT_IN_LIBRARIES]
        return Opened(libraries=sorted(self._libraries.used(packages, (), by_command=False)))

    def of_stage(self, guard: Guard, scope: str, trace: "Trace", by_command: bool) -> Opened:
        """Raises if an input has changed meanwhile, or if another stage wrote it."""
        folder = guard.folders[scope]
        project = tuple(f"{os.path.normpath(Path(root).absolute())}/" for root in (".", folder))
        accesses = trace.in_stage
        if any(access.way == "unseen" for access in (*trace.at_import, *accesses)):
            accesses = [*accesses, *self._everything(guard, project, trace.began_ns)]
        imports, uses = self._sorted(trace.at_import, guard), self._sorted(accesses, guard)
        self._refuse_writes(uses, guard)
        reads = imports.reads | {
            path: access for path, access in uses.reads.items() if not imports.is_own(path)
        }
        files = [path for path, access in reads.items() if _reads_file(access)]

        sources = user_code.current().sources
        texts = {name: sources[name].text for name in trace.modules if name in sources}
        imported = {sources[name].path for name in texts}
        programs = [*texts.values(), guard.commands[scope], *map(self._code_in, files)]
        code = [*map(self._scanned, programs)]
        opened = Opened(folder=folder, place=project[1])
        opened.modules = {name: digest(texts[name]) for name in texts if name in guard.uncounted}
        names = {name for text in code for name in text.variables}
        opened.variables = {name: variable(name) for name in sorted(names)}
        # We import some libraries before the user's code can. Those count if it names them.
        words = {*BUILT_IN_LIBRARIES}.union(*(text.words for text in code))
        packages = {path for path in trace.preloaded if Path(path).stem in words}
        packages |= imports.packages | uses.packages
        opened.libraries = sorted(self._libraries.used(packages, reads, by_command))

        is_code = _folders_of_code(files, [*project, *(one.path for one in sources.values())])
        written = {*uses.written, *(str(Path(path).parent) for path in uses.written)}
        for path, access in reads.items():
            before, name = access.before, user_code.shown(path)
            if not _reads_file(access) and (path in self._written or signature(path) != before):
                written.add(path)
            if path in imported:  # A warning opens it. What ran is the copy, or is pinned.
                continue
            is_listed = before and before.is_folder and access.way == "read"
            if is_listed and (path in written or is_code(path)):
                # Python and loggers list such a folder too, so only more of the same data counts.
                if any(text.lists_files for text in code):
                    beside = (Path(file) for file in files if file.rpartition("/")[0] == path)
                    for suffix in {file.suffix for file in beside} - {"", ".py"}:
                        pattern = user_code.shown(f"{path}/*{suffix}")
                        opened.listings[pattern] = listing(pattern)
            elif is_listed or _reads_file(access):
                if found := self._content(access, guard):
                    opened.files[name] = found
            elif path not in written and _may_be_sought(access, project, guard):
                opened.files[name] = None, EXISTS if before else ""
        opened.written = sorted(user_code.shown(path) for path in written if signature(path))
        opened.reread = sorted(user_code.shown(path) for path in uses.reread if signature(path))
        return opened

    def _refuse_writes(self, uses: _Uses, guard: Guard) -> None:
        self._written |= uses.written
        for path in uses.written:
            planned = guard.fingerprinted.get(os.path.realpath(path))
            if planned and Path(path).is_file() and content_digest(path) != planned.digest:
                raise InputChanged(user_code.shown(path))
        files = {path for path, access in uses.reads.items() if _reads_file(access)}
        if handed_on := files & self._written:
            raise HandedOn([*map(user_code.shown, handed_on)])

    def news(self, scope: str, opened: Opened) -> Opened | None:
        """The part that this worker has not yet told the store of."""
        is_first, told = scope not in self._told, self._told.setdefault(scope, set())
        parts: dict[str, Any] = {}
        for part, items in vars(opened).items():
            if type(items) is not str and (
                new := [item for item in items if (part, item) not in told]
            ):
                told.update((part, item) for item in new)
                parts[part] = {item: items[item] for item in new} if type(items) is dict else new
        return (
            Opened(**parts, folder=opened.folder, place=opened.place) if parts or is_first else None
        )

    def _sorted(self, accesses: Sequence[Access], guard: Guard) -> _Uses:
        uses = _Uses()
        for access in _moves_as_reads(accesses, guard):
            way, path, real, before = access
            if way == "unseen":
                continue
            if re.search(r"/(site|dist)-packages/[^/]+$", path):
                uses.packages.add(path)
                continue
            if way == "read" and path.endswith(".pyc"):
                with suppress(ValueError):
                    path = source_from_cache(path)
                    access = Access(way, path, os.path.realpath(path), before and signature(path))
            elif way == "read" and (path.startswith(tuple(guard.ours)) or uses.is_own(path)):
                access = access._replace(path=(path := real))  # It may be a link that a stage made.
            if self._is_ignored(path, guard, bool(before and before.is_folder)):
                continue
            if way in ("replace", "change"):
                uses.written.add(path)
                uses.replaced.update([path] if way == "replace" else ())
            elif uses.is_own(path):
                uses.reread.update([path] if way == "read" and before and not before[0] else ())
            elif way == "read" or path not in uses.reads:
                uses.reads[path] = access
        return uses

    def _is_ignored(self, path: str, guard: Guard, is_folder: bool = False) -> bool:
        folder = path if is_folder else path.rpartition("/")[0]
        if f"{path}/".startswith((*guard.ours, *_our_code())) or HOUSEKEEPING.search(path):
            return True
        if is_folder and any(map(is_ours, map(Path, _with_parents(path)))):
            return True
        # An editable install may lie anywhere.
        if not path.endswith(".py") and self._is_installed(folder):
            return True
        return bool(guard.ignored) and user_code.matches(path, guard.ignored)

    def _content(self, access: Access, guard: Guard) -> Fingerprint | None:
        """What a file or a folder held, or None if the stage's key says that already."""
        path, planned = access.path, guard.fingerprinted.get(access.real)
        expected = self._seen.get(path) or planned or (access.before, content_digest(path))
        self._seen[path] = _verify(access, Fingerprint(*expected))
        return None if planned and access.real not in guard.on_some_lines else self._seen[path]

    def _everything(self, guard: Guard, project: Sequence[str], began_ns: int) -> Iterator[Access]:
        """What a program that could not be traced may have read."""
        roots = {*project, *self._libraries.editable_folders()}
        files = (file for root in roots for file in self._files(root, guard))
        found = [*islice(files, MAX_UNSEEN_FILES + 1)]
        if len(found) > MAX_UNSEEN_FILES:
            raise InputError(
                "your program cannot be traced here, so every file of its project counts as read, "
                f"and there are over {MAX_UNSEEN_FILES:,}. Pass its data as data_root=, and name "
                "the folders that it does not read in ignore_changes=."
            )
        for path in found:
            if (status := signature(path)) and status.changed_ns >= began_ns:
                raise InputChanged(user_code.shown(path))
            yield Access("read", path, os.path.realpath(path), status)
        yield from (Access("read", path, path, None) for path in self._libraries.all_in_reach())

    def _files(self, root: str, guard: Guard) -> Iterator[str]:
        for folder, subfolders, files in os.walk(os.path.normpath(root)):
            is_apart = is_ours(Path(folder)) or user_code.is_environment(Path(folder))
            if is_apart or self._is_ignored(folder, guard, is_folder=True):
                subfolders.clear()
            elif os.path.realpath(folder) not in guard.fingerprinted:
                paths = (
                    f"{folder}/{name}" for name in files if not name.endswith((".log", ".out"))
                )
                yield from (path for path in paths if not self._is_ignored(path, guard))


@dataclass
class Trace:
    """What the processes of one stage did, after the import that they started from."""

    at_import: Sequence[Access] = ()
    in_stage: Sequence[Access] = ()
    preloaded: Collection[str] = ()
    """The packages that were imported before the user's code was."""
    modules: Collection[str] = ()
    """Those of the study's copy that had been imported by its end."""
    began_ns: int = field(default_factory=time.time_ns)


def _verify(access: Access, expected: Fingerprint) -> Fingerprint:
    """Raise unless a file held the expected content when it was read. Returns it as it is now.

    A file that was written to since it was opened fails, even if it has been put back.
    """
    path = access.path
    same_content = access.before == expected.signature or content_digest(path) == expected.digest
    if not same_content or signature(path) != access.before:
        raise InputChanged(user_code.shown(path))
    return Fingerprint(access.before, expected.digest)


def _reads_file(access: Access) -> bool:
    return access.way == "read" and access.before is not None and not access.before.is_folder


def _may_be_sought(access: Access, project: tuple[str, ...], guard: Guard) -> bool:
    """Whether it matters that a file which was only asked about is there."""
    path = access.path
    if (access.before and access.before.is_folder) or access.real in guard.fingerprinted:
        return False
    is_temporary = str(Path(path).parent) == tempfile.gettempdir()
    return path.startswith(project) or not (is_temporary or SEARCHED.search(path))


def _moves_as_reads(accesses: Sequence[Access], guard: Guard) -> Iterator[Access]:
    """A file that is moved is read if it goes into a checkpoint, or is read under its new name."""
    read = {access.path for access in accesses if access.way == "read"}
    for access in accesses:
        if access.way != "move":
            yield access
        elif access.real in read or access.real.startswith(tuple(guard.ours)):
            yield access._replace(way="read", real=access.path)


def _folders_of_code(files: Sequence[str], known: Iterable[str]) -> Callable[[str], bool]:
    """Python lists these to find modules, and a new file in one is no change of an input."""
    code = [*known, *(path for path in files if path.endswith(".py"))]
    code += [f"{place}/" for place in (Path.home(), tempfile.gettempdir())]
    above_code = {folder for path in code for folder in _with_parents(path)}
    above_data = {folder for path in files for folder in _with_parents(path)}

    def is_code(folder: str) -> bool:
        if folder in above_code or folder in above_data:
            return folder in above_code
        return any(any(Path(folder).glob(pattern)) for pattern in ("*.py", "*/__init__.py"))

    return is_code


def _with_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


class _Scanned(NamedTuple):
    variables: set[str]
    words: set[str]
    lists_files: bool


def _scanned(code: str) -> _Scanned:
    return _Scanned(
        variables_named(code), {*re.findall(r"\w+", code)}, bool(LISTS_FILES.search(code))
    )


def _code_in(path: str) -> str:
    is_code = CODE.search(path) and (found := signature(path)) and found.size <= MAX_SCANNED_BYTES
    return Path(path).read_text(encoding="latin-1") if is_code else ""


@cache
def _our_code() -> list[str]:
    return [f"{Path(trainables.__file__).parents[1] / name}/" for name in user_code.OUR_PACKAGES]


def _is_installed(folder: str) -> bool:
    """Whether it is the system's, a cache or an environment, and does not hold the project."""
    roots = [*SYSTEM_FOLDERS, f"{Path.home()}/.", f"{sys.base_prefix}/"]
    for name in filter(os.environ.get, CACHES):
        roots += [f"{Path(os.environ[name], inner)}/" for inner in CACHES[name].split()]
    environments = filter(user_code.is_environment, map(Path, _with_parents(folder)))
    roots += [f"{environment}/" for environment in environments]
    here = f"{Path.cwd()}/"
    return any(f"{folder}/".startswith(root) and not here.startswith(root) for root in roots)
