"""A program that imports by a computed name, so that the release counted plot.py beside it."""

import sys
from pathlib import Path

import rule

start, task, seed, gain, out = sys.argv[1:]
start = start.removeprefix("--from=")
before = float(Path(start, "total").read_text()) if start else 0
step = __import__("step" + "s").of(task)
Path(out, "total").write_text(str(rule.next_total(before, step * float(gain) + int(seed))))
