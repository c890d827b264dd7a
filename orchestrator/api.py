"""Running a study from Python, and using what it trained."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from orchestrator.cluster.site import find_site
from orchestrator.execution.calls import scoring_stage
from orchestrator.execution.driver import Round
from orchestrator.execution.executors import Executor
from orchestrator.execution.runtimes import runtime_of
from orchestrator.pipeline import fetch_data, run_study
from orchestrator.planning.changes import load_history
from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, Node, Run, RunSpec
from orchestrator.planning.plan import make_plan
from orchestrator.results.folder import CHOSEN, FORMAT
from orchestrator.results.reading import read_table
from orchestrator.results.stored import load_recorded_study
from orchestrator.samplers import make_sampler
from orchestrator.store import Store
from orchestrator.study import load_study
from orchestrator.study.fields import dotted, plain
from orchestrator.wording import check_names, count
from trainables import InputError, Order, State, Trained, spelled, user_code


def run(study: str | Path | None = None, *arguments: str, **settings: Any) -> "Results":
    """Run a sweep or a search as the command does. Settings are its keys, as text or by name.

    run("seg_cpu", "train.epochs=2", data_root="data", methods=["ewc"], model={"size": 32})
    """
    given = dotted(plain({"study": study, **settings} if study else settings))
    typed = [
        f"{key.removesuffix('_')}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in given.items()
    ]
    loaded = load_study([*arguments, *typed])
    if loaded.settings.cluster:
        raise InputError("cluster= is for the command. From Python, run on the cluster's head.")
    ended = run_study(loaded)
    if not ended.succeeded:
        warnings.warn(f"stages failed, or a tuning chose nothing: see {ended.out}", stacklevel=2)
    return Results(ended.out)


class Results:
    """A sweep's folder. `model` needs the working folder that the sweep had."""

    def __init__(self, out: str | Path) -> None:
        self.out = Path(out).expanduser().absolute()
        file = self.out / "plan.json"
        if not file.is_file():
            raise InputError(f"{out} is not the results of a sweep: it has no plan.json")
        self.plan: Mapping[str, Any] = json.loads(file.read_bytes())
        if self.plan["format"] != FORMAT:
            raise InputError(f"{out} was written by a newer release; upgrade to open it")

    def __repr__(self) -> str:
        return f"Results({str(self.out)!r})"

    @property
    def scores(self) -> pd.DataFrame:
        return self.table("scores")

    @property
    def items(self) -> pd.DataFrame:
        """The main metric on each test item, for a problem that gives it."""
        if not (self.out / "items.parquet").exists():
            raise InputError(f"{self.out} has no item scores: its problem gives none")
        return pd.read_parquet(self.out / "items.parquet")

    def table(self, name: str) -> pd.DataFrame:
        """Any of the folder's CSV files, such as `runs`, `summary` or `tables/comparisons`."""
        return read_table(self.out / f"{name}.csv")

    def model(
        self, method: str, order: str | Sequence[str], seed: int, task: str | None = None
    ) -> Trained:
        """The model at the end of a run, trained again if its checkpoint is gone.

        `task` is the one to use it on, for a method or a problem that must be told.
        """
        graph = self._graph
        user_code.install(graph.study.code.plain())
        found = self._run(method, order, seed)
        if not task and (graph.study.methods[method].needs_task or graph.study.problem.needs_task):
            raise InputError(f"{method} must be told the task here: pass task=")
        task = spelled(task) if task else found.order[-1]
        check_names("task", [task], found.order)
        node, evaluations = found.steps[-1]
        store = Store(graph.study.settings.store.path)
        state = self._state(node, store)
        by_data = {(test.task, test.split): test for test in reversed(evaluations)}
        evaluation = by_data[task, "test"]
        # To read a new item takes what the preparations were made with, such as an image encoder.
        prepared: dict[str, str] = {}
        for key in evaluation.prepared.values():
            prepared |= graph.preparations[key].node.prepared
        prepared |= evaluation.prepared
        stage = scoring_stage(node, replace(evaluation, prepared=prepared), store, "cpu")
        return Trained(stage, evaluation.method, state)

    @cached_property
    def _graph(self) -> Graph:
        study = replace(load_recorded_study(self.out), name=self.plan["study"])
        if study.settings.space:
            raise InputError(f"a search's models are those of Results('{self.out / CHOSEN}')")
        if study.is_experiment:
            raise InputError(f"a benchmark's models are in Results('{self.out}/benchmarks/NAME')")
        store = Store(study.settings.store.path)
        if not store.check():
            raise InputError(f"there is no store at {store.location}; work where the sweep ran")
        fetch_data([study])
        load_history(study, store)
        compute = Compute(**self.plan["compute"])
        sampler = make_sampler(study, None, compute, Clock(store, workers=1))
        if sampler.id != self.plan["sweep"]:
            raise InputError(
                f"the code or the data has changed since {self.out} was written, so its models "
                "cannot be found. Undo that, or run the sweep again."
            )
        if not sampler.grows and (only_batch := sampler.ask()):
            return only_batch.graphs[0]
        rows = self.table("runs")[["method", "seed", "order", "order_source"]].to_numpy().tolist()
        specs = [
            RunSpec(method, seed, Order.parse(order), source)
            for method, seed, order, source in rows
        ]
        return Graph(study, compute, specs=specs)

    def _run(self, method: str, order: str | Sequence[str], seed: int) -> Run:
        runs = self._graph.runs
        names = order.split(">") if isinstance(order, str) else order
        wanted = tuple(map(spelled, names))
        check_names("method", [method], self._graph.study.methods)
        check_names("seed", [str(seed)], {str(run.seed): None for run in runs})
        for run in runs:
            if run.name == (method, int(seed), wanted):
                return run
        raise InputError(f"the sweep did not run the order {'>'.join(wanted)} with that seed")

    def _state(self, node: Node, store: Store) -> State:
        graph, runtime = self._graph, runtime_of(node.problem)
        if (state := runtime.stored(store, node.key)) is None:
            store.evict(node.key)  # It may be there, but cut short.
        plan, failures = make_plan(graph, store, only=node), {}
        if plan.has_work:
            site = find_site(graph.study.settings.executor, graph.study.settings.resources)
            if site.compute != graph.compute:
                raise InputError(
                    f"the store no longer has this model or its data, and {site.compute} here "
                    f"would give another than the sweep's {graph.compute}"
                )
            trainings = count(sum(pending.trains for pending in plan.nodes), "training")
            print(f"The store no longer has this model or its data: {trainings} to repeat.")
            failures = Executor(site).run([Round([plan])], store).failures
            state = runtime.stored(store, node.key)
        if state is None:
            raise InputError(f"the model could not be trained again: {'; '.join(failures)}")
        return state
