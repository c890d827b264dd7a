import math
import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

from tests.sweeps import QUICK_COMMAND, TOY, environment


def test_a_terminal_gets_a_bar_with_an_estimate(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*QUICK_COMMAND, TOY]
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, env=environment(tmp_path), stdout=theirs):
        os.close(theirs)
        with suppress(OSError):  # How a terminal says that its other end has closed.
            while block := os.read(ours, 4096):
                shown += block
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
