"""`command.templates`: configuration files, which are filled in anew for each command."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from jinja2 import StrictUndefined, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment

from trainables.hashing import is_clutter
from trainables.settings import InputError
from trainables.user_code.importing import current

JINJA = ".j2"
LISTS = ("order", "learned", "tasks", "classes")
"""The placeholders that Jinja is given as lists."""

# `${name}` belongs to Hydra or to a shell.
_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_JINJA = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)


class Config(NamedTuple):
    """A file or a folder of them, as it was when the study was loaded."""

    name: str
    texts: Mapping[str, str]
    """By path, from the command's folder."""
    placeholders: frozenset[str]

    @staticmethod
    def read(name: str, folder: Path) -> "Config":
        name, known = os.path.normpath(Path(name).expanduser()), current().templates
        if found := known.get((name, folder)):
            return found
        if not (folder / name).exists():
            raise InputError(f"command.templates has {name}, which is not in {folder.absolute()}")
        files = filter(Path.is_file, [root := folder / name, *root.rglob("*")])
        inside = sorted(str(file.relative_to(root)) for file in files)
        paths = [str(Path(name, file)) for file in inside if not is_clutter(file)]
        # Latin-1 passes every byte on as it is.
        texts = {path: (folder / path).read_bytes().decode("latin-1") for path in paths}
        placeholders = frozenset(one for path in paths for one in _placeholders(path, texts[path]))
        if not placeholders:
            raise InputError(f"the template {name} has no placeholder. Is it saved as UTF-8?")
        return known.setdefault((name, folder), Config(name, texts, placeholders))

    def named_by(self, word: str) -> str:
        """The path in a command's word, if that is this file or folder, or lies in it."""
        path = word.rpartition("=")[2]
        return path if Path(path).expanduser().is_relative_to(self.name) else ""

    def place_of(self, path: str, folder: Path) -> Path:
        """Where one of its paths is, in a copy that lies in `folder`."""
        inside = Path(path).expanduser().relative_to(Path(self.name).parent)
        return folder / str(inside).removesuffix(JINJA)

    def write(self, values: Mapping[str, str], folder: Path) -> None:
        for path, text in self.texts.items():
            (file := self.place_of(path, folder)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_filled(path, text, values))


def _placeholders(path: str, text: str) -> Iterator[str]:
    if not path.endswith(JINJA):
        return (match[2] for match in _PLACEHOLDER.finditer(text) if match[2])
    try:
        return iter(meta.find_undeclared_variables(_JINJA.parse(text)))
    except TemplateError as error:
        raise InputError(f"{path} is not a Jinja template: {error}") from None


def _filled(path: str, text: str, values: Mapping[str, str]) -> bytes:
    if path.endswith(JINJA):
        lists = {name: [*filter(None, values[name].split(","))] for name in values.keys() & LISTS}
        template = _JINJA.from_string(text.encode("latin-1").decode(errors="replace"))
        return template.render({**values, **lists}).encode()

    def value(match: re.Match[str]) -> str:
        if not match[2]:
            return f"{{{match[1]}}}"
        given = json.dumps(values[match[2]])[1:-1] if path.endswith(".json") else values[match[2]]
        return given.encode().decode("latin-1")

    return _PLACEHOLDER.sub(value, text).encode("latin-1")
