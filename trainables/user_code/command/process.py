"""Running one command to its end, with only the cores and the GPU that its stage was given."""

import json
import os
import shlex
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from trainables.interface import Stage
from trainables.settings import InputError
from trainables.supervision import supervise
from trainables.user_code.command.outputs import BOOKKEEPING, MAX_LINE_BYTES, rows_in
from trainables.user_code.importing import current

THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS", "JULIA_NUM_THREADS"),
)
PEAK_MEMORY = "peak_memory_mb"
"""In a stage's log: the resident memory of the command's largest process."""
MAX_CURVE_ROWS = 200_000
STEPS = ("epoch", "global_step")
LAST_LINES, LAST_BYTES = 12, 4000


class CommandFailed(InputError):
    """A command did not do its part. `output` is the end of what it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def run(name: str, words: Sequence[str], folder: Path, stage: Stage) -> None:
    """Run the command of the setting `name`. Its output goes to the stage's log file."""
    log = stage.host.log_file
    assert log
    with log.open("ab", buffering=0) as output:
        output.write(f"$ {shlex.join(words)}\n".encode())
        began = output.tell()
        report = _supervise(words, folder, stage, output.fileno())
    stage.log[PEAK_MEMORY] = report.get("megabytes")
    add_curves(stage, log, began)
    if report.get("status") == 0:
        return
    size = log.stat().st_size  # It is less than `began` if the log has been trimmed.
    start = max(began if began <= size else 0, size - LAST_BYTES)
    lines = [line.rstrip().rpartition(b"\r")[2] for line in _lines_of(log, start)]
    last = [line.decode(errors="replace") for line in lines if line][-LAST_LINES:]
    raise CommandFailed(f"{name} {_ending(report, words[0], last)}", "\n".join(last))


def add_curves(stage: Stage, file: Path, start: int = 0) -> None:
    """Past a limit they are cut off, so that a program which prints its data costs no memory."""
    curves = stage.outputs.curves
    for row in islice(rows_in(_lines_of(file, start)), MAX_CURVE_ROWS - len(curves)):
        names = (name for name in row if name in STEPS or not BOOKKEEPING.search(str(name)))
        curves.append({name: row[name] for name in names if len(str(row[name])) < 30})


def _lines_of(file: Path, start: int = 0) -> Iterator[bytes]:
    """A long line comes in pieces, since a progress bar may never end its line."""
    with file.open("rb") as content:
        content.seek(start)
        yield from iter(partial(content.readline, 10 * MAX_LINE_BYTES), b"")


def _supervise(words: Sequence[str], folder: Path, stage: Stage, output: int) -> dict[str, float]:
    assert stage.host.workspace
    options = {"stderr": output, "cwd": folder, "env": _environment(stage)}
    with supervise(words, stage.host.workspace, **options) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        try:
            return json.loads(supervisor.stdout.read().partition(b"\n")[0] or "{}")
        except BaseException:  # A timeout, or Ctrl-C
            with suppress(OSError):
                supervisor.stdin.write(b"stop")
            supervisor.stdout.read()  # It ends when all the command's processes have.
            raise


def _environment(stage: Stage) -> dict[str, str]:
    # A program that uses Ray itself must not take ours for its own.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    current().restore_environment(variables)
    # Ray names a worker's one GPU. Without Ray, the stage has the first.
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return {
        **variables,
        **dict.fromkeys(THREAD_VARIABLES, str(stage.host.threads)),
        "CUDA_VISIBLE_DEVICES": gpu if stage.device == "cuda" else "",
        "PYTHONUNBUFFERED": "1",  # Or a program that is killed would lose its last lines.
    }


def _ending(report: dict[str, float], program: str, last_lines: Sequence[str]) -> str:
    if "error" in report:
        return f"could not start {program}: {os.strerror(int(report['error']))}"
    status = int(report.get("status", -signal.SIGKILL))
    if status == -signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    if status < 0:
        return f"was ended by a signal: {signal.strsignal(-status)}"
    ending = f"ended with exit status {status}"
    return f"{ending}: {last_lines[-1][:300]}" if last_lines else ending
