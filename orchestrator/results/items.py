"""items.parquet: the main metric on each test item, where a problem gives it.

A hyper-parameter search also reads the validation items' scores here.
"""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Run
from orchestrator.results.folder import replacing
from orchestrator.statistics.scores import RUN
from orchestrator.store import Store

PLACE = [*RUN, "step", "task", "split"]
MAX_ROWS = 3 * 10**6
"""Beyond it, the table holds an even selection of the orders. The store holds them all."""


class Items(NamedTuple):
    table: pd.DataFrame | None
    """Of the final models. None if they cannot serve for the test set's uncertainty."""
    notes: list[str]


class _Block(NamedTuple):
    """One state's items on one task, in one metric."""

    place: tuple[str, int, str, int, str, str]
    metric: str
    items: Sequence[str]
    groups: Sequence[str]
    values: np.ndarray
    score: float

    @property
    def gives_its_score(self) -> bool:
        return math.isclose(np.nanmean(self.values), self.score, rel_tol=0.01, abs_tol=1e-4)


def write_items(path: Path, scored: ScoredGraph, store: Store) -> Items:
    """Writes nothing for a problem that gives none."""
    runs, files, study = scored.graph.runs, store.item_files(), scored.graph.study
    with_items = [run for run in runs if run.final_state.key in files]
    first = 0 if study.settings.predictions == "all" else len(study.tasks)

    def read(runs: Sequence[Run]) -> list[_Block]:
        blocks = _blocks(scored, runs, store, "test", first)
        return [block for block in blocks if block.metric == study.problem.metric]

    rows = sum(len(block.values) for block in read(with_items[:1]))
    if not rows:
        return Items(None, [])
    cells = [*dict.fromkeys((run.seed, run.order) for run in runs)]
    chosen = set(cells[:: math.ceil(rows * len(with_items) / MAX_ROWS)])
    runs = [run for run in runs if (run.seed, run.order) in chosen]
    blocks = read(runs)
    if not blocks:
        return Items(None, [])
    table = _table(blocks).astype({"value": np.float32})
    with replacing(path) as file:
        table.to_parquet(file, index=False)

    tasks = len(study.tasks)
    unusable = "so the test set's own uncertainty is not given"
    for block in blocks:
        if not block.gives_its_score:
            found = f"The items of {block.place[4]} have the mean {np.nanmean(block.values):.4g}"
            return Items(None, [f"{found}, but its score is {block.score:.4g}, {unusable}."])
    complete = sum(scored.is_complete(run) for run in runs)
    if sum(block.place[3] == tasks for block in blocks) < complete * tasks:
        return Items(None, [f"Some final models were stored without item scores, {unusable}."])
    final = _as_scored(table[table.step == tasks], scored)
    if study.by_class and final.duplicated([*RUN, "item"]).any():
        return Items(None, [f"In an order of classes, items need names of their own, {unusable}."])
    note = f"Item scores are taken from {len(chosen):,} of {len(cells):,} runs a method."
    return Items(final, [note] if len(chosen) < len(cells) else [])


def validation_items(
    scored: ScoredGraph, runs: Sequence[Run], store: Store
) -> dict[str, pd.DataFrame]:
    """By metric, the validation items of the runs' final models, if they all have them."""
    steps, by_metric = len(scored.graph.study.tasks), defaultdict(list)
    for block in _blocks(scored, runs, store, "val", steps):
        if block.gives_its_score:
            by_metric[block.metric].append(block)
    whole = {metric: own for metric, own in by_metric.items() if len(own) == len(runs) * steps}
    return {metric: _as_scored(_table(own), scored) for metric, own in whole.items()}


def _as_scored(final: pd.DataFrame, scored: ScoredGraph) -> pd.DataFrame:
    """Each order of classes cuts the one set into other groups, and its score is of them all."""
    return final.assign(task="all classes") if scored.graph.study.by_class else final


def _blocks(
    scored: ScoredGraph, runs: Sequence[Run], store: Store, split: str, first_step: int
) -> Iterator[_Block]:
    problem, files = scored.graph.study.problem, store.item_files()
    names_of = cache(problem.item_names)
    for run in runs:
        for step, (state, evaluations) in [*enumerate(run.steps)][first_step:]:
            stored = ChainMap(*map(store.items, reversed(files.get(state.key, []))))
            for evaluation in evaluations:
                if evaluation.split != split or not (columns := stored.get(evaluation.key)):
                    continue
                count = len(columns["value"])
                items, groups = columns.get("item"), columns.get("group") or [""] * count
                known = not items and split == "test" and names_of(evaluation.task)
                if known and len(known) == count:
                    items, groups = zip(*known, strict=True)
                items = items or [*map(str, range(count))]
                place = run.method, run.seed, ">".join(run.order), step, evaluation.task, split
                by_metric = {problem.metric: columns["value"], **columns.get("others", {})}
                for metric, values in by_metric.items():
                    if (score := scored.metrics(state, evaluation).get(metric)) is not None:
                        yield _Block(place, metric, items, groups, np.array(values, float), score)


def _table(blocks: list[_Block]) -> pd.DataFrame:
    """Text is categorical, so that a row takes a few bytes."""
    places = pd.DataFrame([block.place for block in blocks], columns=PLACE)
    places = places.astype(dict.fromkeys(["method", "order", "task", "split"], "category"))
    table = places.loc[places.index.repeat([len(block.values) for block in blocks])]
    return table.reset_index(drop=True).assign(
        item=pd.Categorical([name for block in blocks for name in block.items]),
        group=pd.Categorical([name for block in blocks for name in block.groups]),
        value=np.concatenate([block.values for block in blocks]),
    )
