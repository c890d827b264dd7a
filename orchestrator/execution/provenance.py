"""The driver's watch over what results rest on: their inputs, and the models they came from."""

import os
from collections.abc import Sequence

from orchestrator.execution.jobs import Outcome
from orchestrator.execution.observer import Guard
from orchestrator.places import copy_of
from orchestrator.planning.inputs import Inputs
from orchestrator.planning.nodes import Node
from orchestrator.planning.plan import Plan, orphans
from orchestrator.store import Store
from orchestrator.study import Study
from trainables import InputError, fingerprinted

TRAINED_ANEW = (
    "a model that this sweep's scores rest on was lost, and has to be trained anew. No run may "
    "rest on both. Run the same command again."
)


class Provenance:
    """Its methods raise `InputError` rather than mix results that do not belong together."""

    def __init__(self, study: Study, store: Store) -> None:
        self._store, self._inputs = store, Inputs(study, store)
        self._superseded = store.superseded()
        self._folders: dict[str, str] = {}
        self._planned: set[str] = set()
        self._computed: set[Node] = set()

    def begin(self, plans: Sequence[Plan]) -> Guard:
        if lost := {key for plan in plans for key in plan.superseded}:
            self._store.supersede(lost)
            self._refuse_superseded()
        self._plans, study = plans, plans[0].graph.study
        folders = {scope: folder for plan in plans for scope, folder in plan.graph.scopes.items()}
        for plan in plans:
            self._planned.update(plan.graph.nodes)
            self._computed.update(node for node in plan.nodes if node.kind != "score")
        if study.runs_user_code or any(plan.has_work for plan in plans):
            self._inputs.confirm(
                {new: folders[new] for new in folders.keys() - self._folders.keys()}
            )
            self._folders |= folders
        ours = [self._store.location, str(copy_of(self._store.location))]
        return Guard(
            dict(fingerprinted),
            set(map(os.path.realpath, study.code.named_files())),
            study.code.uncounted,
            folders,
            [f"{folder}/" for folder in (*ours, *map(os.path.realpath, ours))],
            study.settings.ignore_changes,
        )

    def accept(self, node: Node, outcome: Outcome, is_alone: bool) -> None:
        if outcome.is_unrepeatable:
            nodes = (other for plan in self._plans for other in plan.graph.nodes.values())
            alike = (other for other in nodes if other.name == node.name)
            for scope in {one.scope for other in alike for one in (other, *other.inputs)} - {""}:
                self._store.put_unrepeatable(scope)
        for scope, opened in outcome.opened:
            self._inputs.add(scope, opened, "" if is_alone else outcome.worker)

    def close(self) -> None:
        """Other sweeps may have written to the store meanwhile."""
        self._inputs.confirm(self._folders)
        self._refuse_superseded()
        keys = {one.key for node in self._computed for one in (node, *node.inputs)}
        if orphans(self._computed, self._store.records(keys)):
            raise InputError(TRAINED_ANEW)

    def _refuse_superseded(self) -> None:
        before, self._superseded = self._superseded, self._store.superseded()
        if any(
            key in self._planned for name, key in self._superseded.items() if name not in before
        ):
            raise InputError(TRAINED_ANEW)
