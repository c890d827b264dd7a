"""Reading the scores that a program wrote while it ran a whole order. Nothing read is evaluated.

A reader is a function of a file's path. It returns what a plain JSON file of scores would hold, or
a list of those if the file has several runs. `logged_run` checks that, whoever's reader it is.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

from trainables.data.files import walk
from trainables.data.names import suggest
from trainables.settings import InputError, Json
from trainables.user_code.importing import is_path, resolve
from trainables.user_code.readers.avalanche import read_avalanche
from trainables.user_code.readers.logged_run import LoggedRun, runs_in
from trainables.user_code.readers.mammoth import read_mammoth
from trainables.user_code.readers.matrix import read_matrix
from trainables.user_code.readers.pycil import read_pycil

Reader = Callable[[Path], Json]
FORMATS: dict[str, Reader] = {
    "mammoth": read_mammoth,
    "pycil": read_pycil,
    "avalanche": read_avalanche,
    "matrix": read_matrix,
}
SIGNS = {
    "mammoth": rb"'accmean_task1': ",
    "pycil": rb"\[trainer\.py\] => init_cls: ",
    "avalanche": rb"eval_exp\W+training_exp|Top1_Acc_Exp/eval_phase/",
}
"""What only that program writes."""
TEXT = (".log", ".txt", ".out", ".pyd", ".csv", ".tsv", ".json")
"""The files of a folder that are opened. Others may be checkpoints."""


def format_of(path: Path) -> str:
    """The program that wrote a file, if it is a known one."""
    content = path.read_bytes()
    return next((name for name, sign in SIGNS.items() if re.search(sign, content)), "")


def logs_in(place: Path, reader: str = "") -> list[Path]:
    """A file itself, or the files below a folder that a reader, or any shipped one, is for."""
    if not place.is_dir():
        return [place]
    files = [file for file in walk(place) if file.suffix.lower() in TEXT]
    if not reader:
        return [file for file in files if file.name == "scores.json" or format_of(file)]
    return [file for file in files if reader not in SIGNS or format_of(file) == reader]


def reader_named(name: str) -> Reader:
    """One of `FORMATS`, or a user's `file.py:function`."""
    if is_path(name):
        return resolve(name)
    if name not in FORMATS:
        raise InputError(f"unknown format '{name}'. {suggest(name, FORMATS)} Or FILE.py:function.")
    return FORMATS[name]


def read_runs(path: Path, reader: str | Reader = "", metric: str = "accuracy") -> list[LoggedRun]:
    """The runs in a file, of which there is at least one. `metric` names a bare matrix."""
    if not path.is_file():
        raise InputError(f"there is no file {path}, which should hold a matrix of scores.")
    if isinstance(reader, str):
        reader = reader_named(reader or format_of(path) or "matrix")
    try:
        # A user's reader may return arrays and tuples.
        found = json.loads(json.dumps(reader(path), default=lambda array: array.tolist()))
        return runs_in(found, str(path), metric)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: {reader.__name__} cannot read it: {error!r}") from error
