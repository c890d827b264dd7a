"""A bar on a terminal, a plain line now and then anywhere else, and what `store follow` shows."""

import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from tqdm import tqdm

from orchestrator.execution.devices import Device
from orchestrator.planning.nodes import Node
from orchestrator.results.outcomes import ExecutionSummary
from orchestrator.wording import count, duration

PARTS = 4
"""A file gets a first line, and one as each of these parts of the work is done."""
QUIET_SECONDS = 30
"""Work that takes less prints no line."""
MAX_CAUSES = 5
"""How many causes of failure a status names."""


class Progress:
    """A round with a `title` is one of many, and leaves no bar behind."""

    def __init__(self, nodes: int, trainings: int, title: str) -> None:
        self._nodes, self._trainings, self._title = nodes, trainings, title
        self._on_terminal = sys.stdout.isatty()
        self._bar = tqdm(
            desc="starting",
            total=nodes,
            file=sys.stdout,
            leave=not title,
            disable=not (nodes and self._on_terminal),
            bar_format="{percentage:3.0f}% |{bar:24}| {desc}",
            dynamic_ncols=True,
        )
        self._began = time.monotonic()
        self._parts_shown, self._trained = -1, 0
        self._busy = 0.0
        self._done, self._ends = 0, 0.0
        self._first: tuple[float, float] | None = None

    def count(self, seconds: float, trained: bool) -> None:
        self._busy += seconds
        if trained:
            self._trained += 1

    def show(self, unfinished: int, worker_seconds_left: float | None) -> None:
        now, self._done, self._ends = time.monotonic(), self._nodes - unfinished, 0.0
        # The pace is counted from the first result, so that starting up does not distort it.
        if self._busy and not self._first:
            self._first = now, self._busy
        if worker_seconds_left and self._first and self._busy > 2 * self._first[1]:
            pace = (now - self._first[0]) / (self._busy - self._first[1])
            self._ends = now + worker_seconds_left * pace
        mark = self._done * PARTS // self._nodes
        if self._on_terminal:
            self._bar.n = self._done
            self._bar.set_description_str(self._text())
        elif mark > self._parts_shown and now > self._began + QUIET_SECONDS:
            self._parts_shown = mark
            say(self.line)

    @property
    def line(self) -> str:
        """As of now, since hours may pass between two results."""
        return f"{self._done * 100 // max(self._nodes, 1):3}% {self._text()}"

    def close(self) -> None:
        self._bar.close()

    def _text(self) -> str:
        now = time.monotonic()
        state = f"{self._trained:,}/{self._trainings:,} trainings" if self._busy else "preparing"
        parts = [self._title, state, f"{duration(now - self._began)} so far"]
        if (left := self._ends - now) > 0:
            parts.append(f"about {duration(left)} left{' in this round' if self._title else ''}")
        return ", ".join(filter(None, parts))


class Activity(NamedTuple):
    """What one worker is doing."""

    node: Node
    seconds: float
    devices: Sequence[Device]

    def __str__(self) -> str:
        where = f" on {', '.join(map(str, self.devices))}" if self.devices else ""
        return f"{self.node}{where}, for {duration(self.seconds)}"


def describe_status(
    progress: Progress, busy: Sequence[Activity], summary: ExecutionSummary, findings: str
) -> str:
    """In paragraphs: the progress with each worker's stage, the failures, and the findings."""
    work = [progress.line.strip(), f"Busy: {len(busy)} of {count(summary.workers, 'worker')}"]
    work += [f"  {activity}" for activity in busy]
    failed = [(cause, one.nodes) for cause, one in summary.failures.copy().items() if one.nodes]
    failures = [f"Failed: {count(sum(len(nodes) for _, nodes in failed), 'stage')}"]
    failures += [
        f"  {len(nodes):,} like {nodes[0]}: {cause}" for cause, nodes in failed[:MAX_CAUSES]
    ]
    return "\n\n".join(filter(None, ["\n".join(work), "\n".join(failures), findings]))


def say(line: str) -> None:
    """Print a line above the bar."""
    tqdm.write(line, file=sys.stdout)
