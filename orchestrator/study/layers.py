"""The layers that a study is merged from: its files, base first, then the command line.

Every value in them is text or null. The setting's own type reads it later, so that `007` can be a
name, `off` a word and `1.10` a version.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import search_spaces
from orchestrator.study.fields import dotted, keys
from orchestrator.study.schema import QUALIFIER, RESERVED, SweepSettings
from orchestrator.study.yaml_files import TextLoader, read_yaml
from orchestrator.wording import unknown
from trainables import InputError, Json

Layer = dict[str, Json]
COMMAND = "command"
"""The problem whose stages are a user's programs, and the group of settings that gives them."""
PYTHON_FILE = re.compile(r"[^\s,][^,]*\.py(?=:|$)")
SHIPPED, SHIPPED_SPACES = (
    {file.stem: file for file in sorted(Path(search_spaces.__file__).parent.glob(pattern))}
    for pattern in ("studies/*.yaml", "spaces/*.yaml")
)
QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


def file_layers(study: str, beside: Path = Path(), extended_by: Sequence[Path] = ()) -> list[Layer]:
    file, layer = _read("study", study, SHIPPED, beside)
    if file in extended_by:
        raise InputError(f"{file} extends itself")
    if study in SHIPPED:  # It never means a setting of the user's.
        ours = keys(SweepSettings).keys() - RESERVED
        layer = {f"{QUALIFIER}.{key}" if key in ours else key: layer[key] for key in layer}
    return _layers_of(layer, file, extended_by)


def _layers_of(
    layer: Layer, file: Path, extended_by: Sequence[Path], beneath: Sequence[Layer] = ()
) -> list[Layer]:
    """What a file says, or one of its benchmarks."""
    if isinstance(layer.get(QUALIFIER), dict):
        layer |= {f"{QUALIFIER}.{key}": value for key, value in layer.pop(QUALIFIER).items()}
    layer = {_bare(str(key)): value for key, value in layer.items()}
    benchmarks = {key: layer.pop(key) for key in [*layer] if key.split(".")[0] == "benchmarks"}
    if isinstance(layer.get("depends"), str | list):
        layer["depends"] = _beside(layer["depends"], file.parent)
    base = layer.pop("extends", None)
    layers = file_layers(str(base), file.parent, [*extended_by, file]) if base else []
    problems = [part["problem"] for part in [*beneath, *layers, layer] if "problem" in part]
    if problems[-1:] == [COMMAND]:
        # A command finds its files by starting beside them, and its text is part of the keys.
        layer |= {key: _with_code_beside(layer[key], file.parent) for key in {"metrics"} & {*layer}}
        if any(
            key.endswith(("command.run", "command.train", "command.score")) for key in dotted(layer)
        ):
            is_inside = file.is_relative_to(Path.cwd())
            folder = os.path.relpath(file.parent) if is_inside else str(file.parent)
            layers.append({"command": {"folder": folder}})
    else:
        layer = _with_code_beside(layer, file.parent)
    if isinstance(layer.get("space"), str):
        layers += space_layers(layer.pop("space"), [*layers, layer], file.parent)
    layers += _undotted(layer)
    for part in _undotted(benchmarks) if benchmarks else ():
        layers.append(with_benchmarks_read(part, layers, file, extended_by))
    return layers


def with_benchmarks_read(
    layer: Layer, beneath: Sequence[Layer], file: Path, extended_by: Sequence[Path] = ()
) -> Layer:
    """Each benchmark becomes layers, so that a cluster needs none of the files."""
    if not isinstance(layer.get("benchmarks"), dict):
        return layer
    read: Layer = {}
    for name, changes in layer["benchmarks"].items():
        if not isinstance(changes, dict | None):
            raise InputError(f"benchmarks.{name} must hold settings, as in {{extends: {changes}}}")
        own = dict(changes or {})
        base = own.pop("extends", None)
        under = file_layers(str(base), file.parent, [*extended_by, file]) if base else []
        if all(any("problem" in part for part in side) for side in (under, beneath)):
            raise InputError(
                f"the benchmark {name} extends {base}, which the file's own problem would "
                "override. Move the file's `extends:` or `problem:` into its other benchmarks."
            )
        over = _layers_of(own, file, extended_by, [*under, *beneath])
        read[name] = None if changes is None else {"under": under, "over": over}
    return {"benchmarks": read}


def benchmark_layers(layers: Sequence[Layer]) -> dict[str, list[Layer]]:
    """What a benchmark extends lies beneath the study, and its own changes over their file's."""
    common: list[Layer] = []
    found: dict[str, list[Layer]] = {}
    bases: dict[str, list[Layer]] = {}
    for layer in layers:
        if not isinstance(layer.get("benchmarks"), dict):
            for own in (common, *found.values()):
                own.append(layer)
            continue
        for name, part in layer["benchmarks"].items():
            if part is not None:
                bases[name] = part["under"] or bases.get(name, [])
                found[name] = [*found.get(name, common), *part["over"]]
            elif name in found:
                del bases[name], found[name]
            else:
                advice = "Null leaves a benchmark out, and {} is one without changes."
                raise unknown("benchmark", name, found, advice)
    return {name: [*bases[name], *own] for name, own in found.items()}


def space_layers(space: str, study: Sequence[Layer], beside: Path = Path()) -> list[Layer]:
    """A space's file holds its own settings, and under `study` what it changes in the study.

    Under `for_problem`, it may give one problem other values for any of those.
    """
    file, layer = _read("space", space, SHIPPED_SPACES, beside)
    by_problem = layer.pop("for_problem", None) or {}
    if not isinstance(by_problem, dict) or not all(
        isinstance(values, dict) for values in by_problem.values()
    ):
        raise InputError(f"in {file}, `for_problem` must hold settings under a problem's name")
    problems = [str(part["problem"]) for part in study if "problem" in part]
    if problems:
        layer |= by_problem.get(problems[-1], {})
    changes = layer.pop("study", None) or {}
    if not isinstance(changes, dict):
        raise InputError(f"in {file}, `study` must hold settings, such as `orders: paper`")
    return [*_undotted(changes), {"space": layer}]


def shipped_description(study: str) -> str:
    """Only the study's own file is read, since merging all of them would take `--help` seconds."""
    return read_yaml(SHIPPED[study])["description"]


def nested(path: str, value: Json) -> Layer:
    """`{"a": {"b": value}}` for `a.b`."""
    key, _, rest = path.partition(".")
    return {key: nested(rest, value) if rest else value}


def _with_code_beside(value: Json, folder: Path) -> Json:
    """A study's file may name Python files that lie beside it."""
    if isinstance(value, dict):
        return {
            key: item if key == "description" else _with_code_beside(item, folder)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_with_code_beside(item, folder) for item in value]

    def located(name: re.Match[str]) -> str:
        return os.path.relpath(folder / name[0]) if (folder / name[0]).is_file() else name[0]

    return PYTHON_FILE.sub(located, value) if isinstance(value, str) else value


def _beside(patterns: Json, folder: Path) -> Json:
    """A study's file may name, under `depends`, files that lie beside it."""
    if isinstance(patterns, list):
        return [_beside(pattern, folder) for pattern in patterns]
    located = []
    for pattern in map(str.strip, str(patterns).split(",")):
        is_beside = pattern and glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        is_relative = not Path(pattern).is_absolute()
        located.append(os.path.relpath(folder / pattern) if is_beside and is_relative else pattern)
    return ",".join(located)


def _undotted(layer: Layer) -> list[Layer]:
    """A file may say `train.epochs: 3`, as the command line does."""
    paths = [key for key in layer if "." in str(key)]
    plain = {key: value for key, value in layer.items() if key not in paths}
    return [plain, *(nested(str(key), layer[key]) for key in paths)]


def argument_layer(argument: str) -> Layer:
    key, equals, text = (part.strip() for part in argument.partition("="))
    if not (key and equals and text) or key.startswith("-"):
        raise InputError(f"'{argument}' is not key=value. --help lists the keys.")
    with _reading(argument):
        is_yaml = text[0] in "[{" or text == "null" or QUOTED.fullmatch(text)
        return nested(_bare(key), yaml.load(text, TextLoader) if is_yaml else text)


def _bare(path: str) -> str:
    """The names that no user's code can take need no qualifier, and are looked up without it."""
    return re.sub(rf"^{QUALIFIER}\.(?=({'|'.join(RESERVED)}|benchmarks)\b)", "", path)


def merge(layers: Sequence[Layer]) -> Layer:
    """A later layer wins. References such as `${oc.env:DATA}` are then filled in."""
    with _reading("the study"):
        config = OmegaConf.create(reduce(_overlaid, layers, Layer()))
        merged: Any = OmegaConf.to_container(config, resolve=True)
    return merged


def _overlaid(under: Json, over: Json) -> Json:
    """OmegaConf's own merging is slow, and cannot lay a list of values over a range."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _overlaid(under.get(key), value) for key, value in over.items()}


def _read(what: str, name: str, shipped: Mapping[str, Path], beside: Path) -> tuple[Path, Layer]:
    file = shipped.get(name) or Path(os.path.realpath(beside / Path(name).expanduser()))
    if not file.is_file():
        if file.suffix.lower() in (".yaml", ".yml"):
            raise InputError(f"there is no {what} file {file}")
        raise unknown(what, name, shipped)
    layer = read_yaml(file, TextLoader) or {}
    if not isinstance(layer, dict):
        raise InputError(f"{file} must hold lines of `key: value`")
    return file, layer


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, OmegaConfBaseException, TypeError) as error:
        raise InputError(f"cannot read {what}: {error}") from None
