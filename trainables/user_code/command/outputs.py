"""What a program tells us: its scores in a JSON file, and its curves as lines of JSON."""

import ast
import json
import re
import shutil
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from trainables.interface import Metrics, Stage
from trainables.settings import InputError, Json

T = TypeVar("T")
MAX_SCORES_BYTES = 50 * 10**6
MAX_LINE_BYTES = 10_000
"""A longer line of output is no point of a curve."""
BOOKKEEPING = re.compile(
    r"(^|[_/])(runtime|seconds|per_second|preparation_time|samples|flos|epoch|global_step)$"
)
"""The names of timings and counts, which Hugging Face's `Trainer` writes beside its scores."""
_TASK_IN_KEY = re.compile(r"(?:[\W_](?:for|on))?[\W_]\{task\}|^\{task\}[\W_]?|\{task\}")


def find(folder: Path, pattern: str, writer: str) -> list[Path]:
    """What matches a pattern in `{out}`. `writer` is the setting whose command wrote there."""
    if found := sorted(folder.glob(pattern)):
        return found
    files = (path for path in folder.rglob("*") if path.is_file())
    names = sorted((str(file.relative_to(folder)) for file in files), key=lambda n: (len(n), n))
    raise InputError(
        f"{writer} did not write {{out}}/{pattern}. It left {', '.join(names[:8]) or 'nothing'} "
        "there."
    )


def find_one(folder: Path, pattern: str, writer: str) -> Path:
    first, *others = find(folder, pattern, writer)
    if others:
        names = (path.relative_to(folder) for path in (first, others[0]))
        raise InputError(f"{pattern} must match one path, not {' and '.join(map(str, names))}")
    return first


def delete(folder: Path, pattern: str) -> None:
    """At any depth, but never through a link, which may lead to the user's own files."""
    for path in sorted(folder.rglob(pattern), reverse=True):  # A folder after its content
        if path.parent.resolve().is_relative_to(folder.resolve()):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def read_json(file: Path) -> Json:
    if not file.is_file() or file.stat().st_size > MAX_SCORES_BYTES:
        raise InputError(f"{file.name} must be a file of up to {MAX_SCORES_BYTES // 10**6} MB")
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file.name} is not JSON: {error}. See command.format.") from None


def once(stage: Stage, key: Hashable, compute: Callable[[], T]) -> T:
    """For a file of scores that serves many of a job's evaluations."""
    known = _known_in(stage.host.workspace)
    if key not in known:
        known[key] = compute()
    return known[key]


@lru_cache(maxsize=1)
def _known_in(workspace: Path | None) -> dict[Hashable, Any]:
    return {}


def metric_name(key: str) -> str:
    """`exact_match` for `exact_match_for_{task}`."""
    return _TASK_IN_KEY.sub("", key) or "score"


def metrics_in(scores: Json, metric: str, file: str) -> Metrics:
    """One task's numbers. Whatever else the program wrote beside them, such as a path, is left."""
    if not isinstance(scores, dict):
        scores = {metric: scores}
    if metric not in scores:
        raise InputError(
            f"{file} has no '{metric}'. Set command.metric to the main one of its keys: "
            f"{', '.join(scores) or 'it has none'}."
        )
    if not (scores[metric] is None or _is_number(scores[metric])):
        raise InputError(
            f"in {file}, {metric} is {json.dumps(scores[metric])[:40]}, which is not a number"
        )
    wanted = (name for name in scores if name == metric or not BOOKKEEPING.search(name))
    return {name: scores[name] for name in wanted if _is_number(scores[name])}


def of_task(scores: dict[str, Json], task: str, metric: str, file: str) -> Json:
    """A task's part of a file that holds the scores of several, at any depth. None if it has none.

    It lies under the task's name, or else `metric` is a key that has `{task}` in it.
    """
    key, affix = metric.replace("{task}", task), _TASK_IN_KEY.search(metric)
    if task in scores and not affix:
        return scores[task]
    found = {
        ".".join(path): part
        for path, part in _objects_in(scores)
        if key in part and (affix or path[-1:] == (task,))
    }
    if len(found) > 1:
        raise InputError(f"{file} has several scores of {task}, under {' and '.join(found)}")
    part = next(iter(found.values()), None)
    if not (part and affix):
        return part
    end = affix[0].replace("{task}", task)
    others = {name.removesuffix(end): part[name] for name in part if name.endswith(end)}
    return {metric_name(metric): part[key]} | others


def _objects_in(value: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    if isinstance(value, dict):
        yield path, value
        for name, inner in value.items():
            yield from _objects_in(inner, (*path, name))


def of_split(scores: dict[str, Json], split: str, splits: Collection[str], file: str) -> Json:
    """A split's part of what `command.train` wrote. With no splits named, it is of test data."""
    if isinstance(scores.get(split), dict):
        return scores[split]
    if len(splits) > 1:
        raise InputError(
            f"with command.splits={','.join(splits)}, {file} must hold each, as "
            '{"val": {TASK: ...}, "test": {TASK: ...}}'
        )
    return scores


def rows_in(lines: Iterable[bytes]) -> Iterator[dict[str, Json]]:
    """The lines that are JSON objects, or Python's dicts as Hugging Face's `Trainer` prints."""
    for line in lines:
        # A progress bar may stand before it, on the same line.
        text = line.strip().rpartition(b"\r")[2].decode(errors="replace").strip()
        if not text.startswith("{") or len(text) > MAX_LINE_BYTES:
            continue
        for parse in (json.loads, ast.literal_eval):
            with warnings.catch_warnings(), suppress(ValueError, SyntaxError, TypeError):
                warnings.simplefilter("ignore")
                if isinstance(row := parse(text), dict):
                    yield row
                    break


def _is_number(value: Json) -> bool:
    return type(value) in (int, float)
