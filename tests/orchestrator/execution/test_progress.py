import math
import os
import pty
import re
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress

import pytest

from tests.sweeps import TOY

pytestmark = pytest.mark.without_report


def all_that_is_shown(terminal):
    shown = b""
    with suppress(OSError):  # How a terminal says that its other end has closed.
        while block := os.read(terminal, 4096):
            shown += block
    os.close(terminal)
    return shown


def test_a_terminal_gets_a_bar_with_an_estimate(sweep):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(all_that_is_shown, ours)
        with os.fdopen(theirs, "w") as terminal, redirect_stdout(terminal):
            sweep(TOY)
    shown = reading.result()
    assert b"\r100% |" in shown
    assert b"27/27 trainings" in shown
    assert b"s left" in shown


def test_a_file_gets_lines_only_from_work_that_takes_a_while(sweep, monkeypatch):
    monkeypatch.setattr("orchestrator.execution.progress.QUIET_SECONDS", math.inf)
    assert " so far" not in sweep(TOY).said
    monkeypatch.setattr("orchestrator.execution.progress.QUIET_SECONDS", 0)
    lines = re.findall(r"(?m)^ *\d+% .* so far(?:, about .* left)?$", sweep(TOY, "seeds=1").said)
    assert len(lines) <= 5
    assert lines[-1].startswith("100% 27/27 trainings")
