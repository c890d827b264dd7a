"""A bar on a terminal, and a plain line now and then anywhere else."""

import sys
import time

from tqdm import tqdm

from orchestrator.wording import duration

PARTS = 4
"""A file gets a first line, and one as each of these parts of the work is done."""
QUIET_SECONDS = 30
"""Work that takes less prints no line."""


class Progress:
    """A round with a `title` is one of many, and leaves neither a bar nor a line."""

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
        self.line = "starting"
        self._first: tuple[float, float] | None = None

    def count(self, seconds: float, trained: bool) -> None:
        self._busy += seconds
        if trained:
            self._trained += 1

    def show(self, unfinished: int, worker_seconds_left: float | None) -> None:
        now, done = time.monotonic(), self._nodes - unfinished
        state = f"{self._trained:,}/{self._trainings:,} trainings" if self._busy else "preparing"
        parts = [self._title, state, f"{duration(now - self._began)} so far"]
        # The pace is counted from the first result, so that starting up does not distort it.
        if self._busy and not self._first:
            self._first = now, self._busy
        if worker_seconds_left and self._first and self._busy > 2 * self._first[1]:
            pace = (now - self._first[0]) / (self._busy - self._first[1])
            parts.append(f"about {duration(worker_seconds_left * pace)} left")
        text, mark = ", ".join(filter(None, parts)), done * PARTS // self._nodes
        self.line = f"{done * 100 // self._nodes:3}% {text}"
        if self._on_terminal:
            self._bar.n = done
            self._bar.set_description_str(text)
        elif mark > self._parts_shown and not self._title and now > self._began + QUIET_SECONDS:
            self._parts_shown = mark
            say(self.line)

    def close(self) -> None:
        self._bar.close()


def say(line: str) -> None:
    """Print a line above the bar."""
    tqdm.write(line, file=sys.stdout)
