"""The driver's watch over what results rest on: their inputs, and the models they came from."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.execution.jobs import Outcome
from orchestrator.execution.manifest import commit_of
from orchestrator.execution.observer import Guard
from orchestrator.places import copy_of
from orchestrator.planning.inputs import Inputs, Opened
from orchestrator.planning.nodes import Node
from orchestrator.planning.plan import Plan, orphans
from orchestrator.store import Store
from orchestrator.store.files import SCRATCH
from orchestrator.store.heartbeat import running
from orchestrator.study import Study
from trainables import CommandMethod, InputError, digest, fingerprinted, user_code

REREAD = ".reread.json"
"""Tells other sweeps of the files that this one's stages write and read back, such as `best.pt`."""
TRAINED_ANEW = (
    "a model that this sweep's scores rest on was lost, and has to be trained anew. No run may "
    "rest on both. Run the same command again."
)


class Provenance:
    """Its methods raise `InputError` rather than mix results that do not belong together."""

    def __init__(self, study: Study, store: Store, heartbeat: str) -> None:
        self._store, self._inputs = store, Inputs(study, store)
        self._superseded = store.superseded()
        self._folders: dict[str, str] = {}
        self.commits: dict[str, str] = {}
        self._planned: set[str] = set()
        self._computed: set[Node] = set()
        self._ignored, self._sweep = study.settings.ignore_changes, Path(heartbeat).stem
        self._rereader: dict[str, tuple[str, str]] = {}
        """For each file that a stage wrote and read back, the first scope and worker that did."""
        others = {Path(name).stem for name in running(store)}
        self._past = {
            name for name in store.files.entries(SCRATCH) if name.split(".")[0] not in others
        }

    def begin(self, plans: Sequence[Plan]) -> Guard:
        if lost := {key for plan in plans for key in plan.superseded}:
            self._store.supersede(lost)
            plans[0].index.list_again()
            self._refuse_superseded()
        self._plans, study = plans, plans[0].graph.study
        folders = {scope: folder for plan in plans for scope, folder in plan.graph.scopes.items()}
        for folder in {".", *folders.values()} - self.commits.keys():
            self.commits[folder] = commit_of(folder)
        for plan in plans:
            self._planned.update(plan.graph.nodes)
            self._computed.update(node for node in plan.nodes if node.kind != "score")
        if study.runs_user_code or any(plan.has_work for plan in plans):
            self._inputs.confirm(
                {new: folders[new] for new in folders.keys() - self._folders.keys()}
            )
            self._folders |= folders
        texts = {plan.graph: _text_of_commands(plan.graph.study) for plan in plans}
        ours = [self._store.location, str(copy_of(self._store.location))]
        return Guard(
            dict(fingerprinted),
            set(map(os.path.realpath, study.code.named_files())),
            study.code.uncounted,
            folders,
            [f"{folder}/" for folder in (*ours, *map(os.path.realpath, ours))],
            self._ignored,
            {scope: text for graph, text in texts.items() for scope in graph.scopes},
        )

    def accept(self, node: Node, outcome: Outcome, is_alone: bool) -> None:
        if outcome.is_unrepeatable:
            nodes = (other for plan in self._plans for other in plan.graph.nodes.values())
            alike = (other for other in nodes if other.name == node.name)
            for scope in {one.scope for other in alike for one in (other, *other.inputs)} - {""}:
                self._store.put_unrepeatable(scope)
        for scope, opened in outcome.opened:
            self._inputs.add(opened)
            if files := [str(Path(name).absolute()) for name in opened.reread]:
                name = f"{SCRATCH}/{self._sweep}.{digest([scope, files])}{REREAD}"
                self._store.put_json(name, [scope, files])
                self._refuse_shared(scope, files, "" if is_alone else outcome.worker)

    def close(self) -> None:
        """Other sweeps may have written to the store meanwhile."""
        for name in self._store.files.entries(SCRATCH).keys() - self._past:
            if name.endswith(REREAD) and not name.startswith(self._sweep):
                scope, files = self._store.read_json(f"{SCRATCH}/{name}")
                self._refuse_shared(scope, self._rereader.keys() & files, "another sweep's")
        self._inputs.confirm(self._folders)
        self._refuse_superseded()
        keys = {one.key for node in self._computed for one in (node, *node.inputs)}
        if orphans(self._computed, self._store.records(keys)):
            raise InputError(TRAINED_ANEW)

    def _refuse_shared(self, scope: str, files: Collection[str], worker: str) -> None:
        for file in files:
            other_scope, other = self._rereader.setdefault(file, (scope, worker))
            if other != worker:
                name = user_code.shown(file)
                for spoilt in (scope, other_scope):
                    self._store.put_opened(spoilt, vars(Opened(contested=[name])))
                raise InputError(
                    f"stages that run at the same time each write {name} and read it back, so one "
                    "may get another's. Give each a file of its own, as Python's tempfile does, or "
                    "run one sweep at a time with resources.concurrency=1. If it is a cache, add "
                    f"ignore_changes={name}."
                )

    def _refuse_superseded(self) -> None:
        before, self._superseded = self._superseded, self._store.superseded()
        if any(
            key in self._planned for name, key in self._superseded.items() if name not in before
        ):
            raise InputError(TRAINED_ANEW)


def _text_of_commands(study: Study) -> str:
    commands = [one.command for one in study.methods.values() if isinstance(one, CommandMethod)]
    return " ".join(f"{one.run or one.train} {one.score}" for one in commands)
