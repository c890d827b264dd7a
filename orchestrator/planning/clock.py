"""The clock of a time budget. It is kept in the store, so it runs on when a sweep is resumed."""

import math
import time
from collections.abc import Callable

from orchestrator.planning.graph import Graph
from orchestrator.planning.plan import make_plan
from orchestrator.planning.timings import Timings, timings_file
from orchestrator.store import Store

SLACK = 1.5
"""The time set aside for work, as a multiple of what the measured stages suggest."""


class Clock:
    """All that a sampler knows of time and machines. Until `load`, there is no limit."""

    def __init__(
        self, store: Store, workers: int, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._store, self._now = store, now
        self.workers = workers
        """How many stages run at once."""
        self.limit = math.inf
        self.spent_before = 0.0
        """The seconds that earlier commands spent on the same work."""
        self.groups_ended = 0
        """The groups of runs that have ended in this command, well or badly."""
        self._groups_ended_before = 0
        self._began = self._now()
        self._file = ""

    def load(self, work_id: str, limit: float) -> None:
        """The clock belongs to the work, whatever its limit: a larger one goes on from here."""
        self._file, self.limit = f"studies/clock-{work_id}.json", limit
        spent, groups_ended = self._store.read_json(self._file) or (0, 0)
        self.spent_before, self._groups_ended_before = float(spent), int(groups_ended)
        self.resume()

    def resume(self) -> None:
        """Run on from where earlier commands stopped. Planning and MLflow's check are not timed."""
        self._began = self._now() - self.spent_before

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def is_unused(self) -> bool:
        """Whether there is a limit of which nothing is spent, as when its file was removed."""
        return self.is_limited and not self.spent_before

    @property
    def deadline(self) -> float:
        """When the budget ends, by `time.monotonic`."""
        return self._began + self.limit

    @property
    def groups_to_replay(self) -> int:
        """How many more groups an earlier command got to. They are run whatever the time is.

        Most are in the store. One that failed is tried again, or the sample would end there.
        """
        return max(self._groups_ended_before - self.groups_ended, 0)

    def has_time_for(self, following: Graph, last: Graph, new_seeds: int) -> bool:
        """Whether the `following` runs leave time for the `last` ones, which add seeds."""
        timings = Timings.load(timings_file(following), self._store)
        seconds = 0.0
        for runs in (following.runs, last.runs):
            longest = max(timings.run_seconds(run) or 0 for run in runs)
            seconds += math.ceil(len(runs) / self.workers) * longest
        # Each new seed prepares what the first one did, such as a pretrained model.
        for key, prepared in following.preparations.items():
            if prepared.preparation.seeded and (record := self._store.record(key)):
                seconds += new_seeds * record["seconds"]
        if self._now() + SLACK * seconds <= self.deadline:
            return True
        # Runs that the store holds cost no time, so a resumed sweep gets as far again.
        return not make_plan(following, self._store).nodes

    def spend_all(self) -> None:
        """The time that is left fits nothing, so the same command should not try again."""
        self._began = min(self._began, self._now() - self.limit)

    def save(self) -> None:
        if not self.is_limited:
            return
        spent = min(self._now() - self._began, self.limit)
        store = self._store.without_retries()
        spent_before, ended_before = store.read_json(self._file) or (0, 0)
        store.put_json(self._file, [max(spent, spent_before), max(self.groups_ended, ended_before)])
