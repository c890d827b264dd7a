"""Running a program so that we learn which files it opens, and none of its processes is left.

    supervisor  the small program that starts it, and ends all its processes
    tracer      the part of that program which asks Linux about each file that they open

Commands run this way, and so does the Python that runs scripts and users' classes.
"""

import marshal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trainables.hashing import Signature

JOURNAL = "journal"
"""In a workspace, the file in which the tracer notes accesses. Without it nothing is traced."""


class Access(NamedTuple):
    """The first time that a program used a path in one way."""

    way: Literal["read", "probe", "replace", "change", "move", "unseen"]
    """A `probe` only asks whether it exists. After `replace` it holds nothing from before, and
    after `change` it may. `unseen` says that the program did things which could not be traced."""
    path: str
    real: str
    """Where its links led at that moment, or where it was moved to."""
    before: Signature | None
    """The signature just before the access, or None if nothing was there."""


def supervise(words: Sequence[str], workspace: Path, **options: Any) -> subprocess.Popen[bytes]:
    """Start a program. `supervisor.py` says what the pipes mean, and `options` are `Popen`'s."""
    supervisor = Path(__file__).with_name("supervisor.py")
    return subprocess.Popen(
        [sys.executable, "-E", "-S", str(supervisor), str(workspace / JOURNAL), *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
        **options,
    )


def start_tracing(workspace: Path) -> None:
    """Trace the programs that are started with this workspace from now on."""
    (workspace / JOURNAL).write_bytes(b"")


def take_accesses(workspace: Path) -> list[Access]:
    """What has been noted since the last call."""
    if not (workspace / JOURNAL).exists():
        return [Access("unseen", "", "", None)]
    accesses = []
    with (workspace / JOURNAL).open("r+b") as journal:
        while journal.peek():
            way, path, real, before = marshal.load(journal)
            accesses.append(Access(way, path, real, before and Signature(*before)))
        journal.truncate(0)
    return accesses
