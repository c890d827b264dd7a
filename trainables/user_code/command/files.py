"""The files that a command line names, and the code that those run in turn.

They count in the keys before anything has run, and travel to machines that lack them. They are
found by reading, since the program may belong to another interpreter than ours. Whatever this
misses is seen when the command opens it.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from trainables.hashing import file_digest, folder_digests, is_clutter, is_ours
from trainables.settings import InputError
from trainables.user_code.depends import matches
from trainables.user_code.importing import current
from trainables.user_code.sources import (
    DYNAMIC_IMPORTS,
    imports_in,
    is_environment,
    python_files,
    with_packages,
)

SHELL_SUFFIXES = (".sh", ".bash")
CODE_SUFFIXES = (".py", *SHELL_SUFFIXES, ".R", ".jl", ".js", ".pl")
"""Of the files that a shell script names, these count. The others may be what it writes."""
SYSTEM_PROGRAMS = ("/bin", "/usr/bin", "/usr/local/bin")


def named_files(words: Sequence[str], folder: Path) -> list[dict[str, str]]:
    """For each file or folder among the words, the digests of what it holds, by their names in it.

    The study's `Code` remembers them, so that they are read once and can be sent to the workers.
    """
    roots = [path for word in words for path in paths_in(word, folder) if is_input(path, folder)]
    return [content for root in roots if (content := _content(root))]


def code_run_by(words: Sequence[str], folder: Path) -> tuple[set[Path], set[Path]]:
    """The source files that the words lead to, and those that they might by a computed name."""
    known, programs = current().run_by, [*programs_in(words, [folder], folder)]
    if (key := (folder, *programs)) not in known:
        known[key] = _follow(programs, folder)
    return known[key]


def _follow(waiting: list[Path], folder: Path) -> tuple[set[Path], set[Path]]:
    certain: set[Path] = set()
    guessed: set[Path] = set()
    roots = _import_roots(folder)
    while waiting:
        file = waiting.pop()
        if file in certain or not is_input(file, folder):
            continue
        certain.add(file)
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if file.suffix == ".py" or re.match(r"#!.*python", text):
            roots = [*dict.fromkeys([*roots, file.parent, *_added_to_path(text, file, folder)])]
            is_unsure = any(word in text for word in DYNAMIC_IMPORTS)
            try:
                waiting += _imports(text, file, roots)
            except (SyntaxError, ValueError):  # A newer Python's syntax hides its imports from us.
                is_unsure = True
            if is_unsure:
                guessed.update(python_files(file.parent))
        elif file.suffix in SHELL_SUFFIXES or text.startswith("#!"):
            lines, bases = _shell_words(text), [folder, file.parent]
            for before, word in pairwise(lines):
                if before in ("cd", "pushd"):
                    entered = [base / word for base in bases if os.path.isdir(base / word)]  # noqa: PTH112
                    bases, roots = [*dict.fromkeys(bases + entered)], [*roots, *entered]
            waiting += programs_in(lines, bases, folder)
    return certain, {file for file in guessed - certain if is_input(file, folder)}


def code_digests(files: set[Path], folder: Path) -> dict[str, str]:
    return {os.path.relpath(file, folder): _content(file)["."] for file in files}


def paths_in(word: str, folder: Path) -> list[Path]:
    """What a word may mean as a path: itself, the value of `--name=value`, or a list's items."""
    value = word.partition("=")[2] or word
    names = dict.fromkeys([word, value, *value.split(",")])
    return [Path(os.path.normpath(folder / name)) for name in names if name]


def _content(root: Path) -> dict[str, str]:
    code = current()
    if str(root) not in code.named:
        if root.is_file():
            code.named[str(root)] = {".": file_digest(root)}
        else:
            content = folder_digests(root, skip=lambda path: _is_left_out(path) or is_ours(path))
            code.named[str(root)] = {
                name: found for name, found in content.items() if not is_clutter(name)
            }
    return code.named[str(root)]


def is_input(path: Path, folder: Path) -> bool:
    """Not so for an interpreter, or for a folder such as `.` or `/tmp` that holds everything."""
    if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (any word is safe)
        return False
    everything = (folder, Path.cwd(), Path.home(), Path(tempfile.gettempdir()))
    if any(place.is_relative_to(path) for place in everything):
        return False
    if str(path.parent) in SYSTEM_PROGRAMS or _is_left_out(path):
        return False
    return not any(is_environment(above) for above in path.parents if above not in folder.parents)


def _is_left_out(path: Path) -> bool:
    if path.name == ".git" or is_environment(path):
        return True
    return matches(str(path), current().not_inputs)


def programs_in(words: Sequence[str], bases: Sequence[Path], folder: Path) -> Iterator[Path]:
    """The source files among the words, and the module after any `-m`."""
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m":
            for module in with_packages([f"{word}.__main__"]):
                yield from _module_file(module, _import_roots(folder))
        if " " in word:  # As after `bash -c`
            yield from programs_in(_shell_words(word), bases, folder)
        for path in (path for base in bases for path in paths_in(word, base)):
            if os.path.isfile(path) and _is_source(path):  # noqa: PTH113
                yield path


def _is_source(file: Path) -> bool:
    if file.suffix in CODE_SUFFIXES:
        return True
    with file.open("rb") as content:
        return content.read(2) == b"#!"


def _shell_words(text: str) -> list[str]:
    """`$HERE/train.py` gives `train.py`, which is then sought beside the script."""
    without_comments = re.sub(r"(?m)^\s*#.*", "", text)
    at_home = re.sub(r'(~|\$HOME|\$\{HOME\})"?/', lambda _: f"{Path.home()}/", without_comments)
    return re.findall(r"[\w./-]+", re.sub(r'(\$\w+|[})])"?/', " ", at_home))


def _import_roots(folder: Path) -> list[Path]:
    listed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [folder, folder / "src", *(folder / name for name in listed if name)]


def _added_to_path(text: str, file: Path, folder: Path) -> list[Path]:
    """The folders that a line such as `sys.path.insert(0, "../lib")` may mean."""
    lines = " ".join(line for line in text.splitlines() if "sys.path" in line)
    if not lines:
        return []
    names = [".", *re.findall(r"""["']([^"']+)["']""", lines)]
    bases = [folder, file.parent, file.parent.parent]
    return [Path(os.path.normpath(base / name)) for base in bases for name in names]


def _imports(text: str, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for level, name in imports_in(text):
        for module in with_packages([name, "__init__"] if level else [name]):
            yield from _module_file(module, file.parents[level - 1 : level] if level else roots)


def _module_file(module: str, roots: Sequence[Path]) -> Iterator[Path]:
    """Every root is tried, since we cannot know which of them the interpreter puts first."""
    for root in roots:
        path = Path(os.path.normpath(root.joinpath(*module.split("."))))
        yield from filter(os.path.isfile, [Path(f"{path}.py"), path / "__init__.py"])


def check_program(words: Sequence[str], folder: Path, name: str) -> None:
    """Raise unless the command of the setting `name` can start on this machine."""
    program = words[0]
    if not shutil.which(str(folder.absolute() / program) if "/" in program else program):
        if (folder / program).is_file():
            raise InputError(
                f"{name} cannot run {program}. Put its interpreter before it, as in `python "
                f"{program}`, or make it executable and write ./{Path(program).name}."
            )
        where = f"from {folder.absolute()}" if "/" in program else "on the PATH"
        raise InputError(f"{name} runs {program}, and there is no such program {where}")
    for word in words[1:2]:
        if word.endswith(CODE_SUFFIXES) and " " not in word and not (folder / word).exists():
            raise InputError(
                f"{name} runs {word}, and there is no such file in {folder.absolute()}"
            )
