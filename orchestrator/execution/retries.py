"""Whether a stage that has failed, or whose worker has died, gets another try."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.execution.devices import Device, Devices
from orchestrator.execution.jobs import Outcome
from orchestrator.execution.progress import say
from orchestrator.planning.nodes import Node
from orchestrator.results.outcomes import ExecutionSummary
from orchestrator.store import StoreError
from orchestrator.store.heartbeat import Heartbeat

MAX_DEATHS = 2
"""A node that kills its worker this often, while run alone, has failed."""


class Retries:
    def __init__(self, summary: ExecutionSummary, heartbeat: Heartbeat) -> None:
        self._summary, self._heartbeat = summary, heartbeat
        self._deaths: Counter[Node] = Counter()
        self.devices = Devices()
        self.waiting: dict[Node, Outcome] = {}
        """How each stage that is to be tried elsewhere failed."""

    def after_death(self, node: Node) -> bool:
        self._deaths[node] += 1
        return self._deaths[node] < MAX_DEATHS

    def after_failure(self, node: Node, outcome: Outcome, on: Sequence[Device]) -> bool:
        if not (self._may_be_device(outcome) and self.devices.failed(node, on)):
            return False
        if node not in self.waiting:
            where = " and ".join(map(str, on))
            say(f"Trying elsewhere: {node}, which failed on {where}: {_cause(outcome)}")
            self.waiting[node] = outcome
        return True

    def succeeded(self, node: Node, on: Sequence[Device]) -> None:
        if node in self.waiting:
            self._summary.recovered.append(_cause(self.waiting[node]))
        for bad in self.devices.succeeded(node, on):
            cause = self._summary.set_aside[str(bad)] = self._summary.recovered[-1]
            say(f"Set aside: {bad}, which keeps failing stages that succeed elsewhere: {cause}")
        self.drop(node)

    def drop(self, node: Node) -> None:
        self.waiting.pop(node, None)
        self.devices.drop(node)

    def _may_be_device(self, outcome: Outcome) -> bool:
        """A store that a worker cannot use is that machine's fault only if we can."""
        if not (outcome.may_be_device and outcome.ends_sweep):
            return outcome.may_be_device
        with suppress(StoreError):
            self._heartbeat.store.files.require(self._heartbeat.name)
            return True
        return False


def _cause(outcome: Outcome) -> str:
    return outcome.error.partition("\n")[0]
