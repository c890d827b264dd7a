"""predictions.csv: the answer to each item. It is streamed, because there may be millions."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from orchestrator.planning.graph import Graph
from orchestrator.results.folder import replacing
from orchestrator.store import Store
from trainables import Prediction

COLUMNS = ["method", "seed", "learned", "task", "split", *Prediction.__annotations__]


def write_predictions(path: Path, graph: Graph, store: Store) -> None:
    """Writes nothing for a problem that leaves no predictions."""
    rows = _rows(graph, store)
    first = next(rows, None) if store.files.names("predictions") else None
    if first is None:
        return
    # The byte-order mark is what makes a spreadsheet read the file as UTF-8.
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerows([COLUMNS, first])
        table.writerows(rows)


def _rows(graph: Graph, store: Store) -> Iterator[list[object]]:
    """A state that several orders share is listed once for each method, by the tasks it learned."""
    steps = slice(None) if graph.study.settings.predictions == "all" else slice(-1, None)
    distinct = {
        (run.method, state.key, evaluation.key): (run, state, evaluation)
        for run in graph.runs
        for state, evaluations in run.steps[steps]
        for evaluation in evaluations
    }
    for run, state, evaluation in distinct.values():
        place = [run.method, run.seed, ">".join(state.prefix), evaluation.task, evaluation.split]
        for prediction in store.predictions(state.key, evaluation.key):
            yield [*place, *(_cell(dict(prediction)[name]) for name in COLUMNS[len(place) :])]


def _cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run a user's question or answer that begins like a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
