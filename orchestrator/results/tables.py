"""The tables of a sweep, read off its graph and the store."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Node, Run
from orchestrator.statistics import Design
from orchestrator.statistics.scores import (
    BLOCK_COLUMN,
    DIRECTION_COLUMN,
    ITEMS_COLUMN,
    REQUIRED_COLUMNS,
    RUN,
    run_scores,
)
from orchestrator.store import Store
from orchestrator.store.contents import LOGS
from trainables import ITEM_COUNT, PEAK_MEMORY, Json, direction_of

CHOSEN = ["order_source", BLOCK_COLUMN]
"""The columns that say how a run was chosen."""
STAGE = ("kind", "name", "seed", "prefix", "key")
RECORDED = ("seconds", "cpu_seconds", "machine")
Tables = dict[str, pd.DataFrame]
"""By the name of their file."""
JOINED = ("scores", "runs", "summary")
"""The tables that a folder of several sweeps has of them all."""


def make_tables(scored: ScoredGraph, store: Store) -> Tables:
    graph = scored.graph
    nodes = [*(prepared.node for prepared in graph.preparations.values()), *graph.nodes.values()]
    found = store.records([node.key for node in nodes])
    records = {node: found[node.key] for node in nodes if found[node.key]}
    scores, stages = score_table(scored), stage_table(records, {*store.files.names(LOGS)})
    tables = {"scores": scores, "runs": run_table(scored, scores), "stages": stages}
    tables["costs"], curves = cost_table(graph, stages), curve_table(records)
    return tables | {"curves": curves} if len(curves) else tables


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several benchmarks as one, with a column that names them."""
    filled = {name: table for name, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["benchmark"]).reset_index("benchmark").reset_index(drop=True)


def score_table(scored: ScoredGraph, runs: Sequence[Run] | None = None) -> pd.DataFrame:
    """A row for each score of these runs, or of all. A missing score has no row."""
    rows, study = [], scored.graph.study
    by_class, transfers = study.by_class, study.problem.transfers
    for run in scored.graph.runs if runs is None else runs:
        name = run.method, run.seed, ">".join(run.order)
        chosen: tuple[Json, ...] = run.source, run.block
        for step, (state, evaluations) in enumerate(run.steps):
            items: dict[tuple[str, str], float | None] = {}  # An added metric counts none itself.
            for evaluation in evaluations:
                if not (transfers or evaluation.task in run.order[:step]):
                    continue
                metrics, about = dict(scored.metrics(state, evaluation)), chosen
                if by_class:
                    counted = metrics.pop(ITEM_COUNT, None)
                    about += (items.setdefault((evaluation.task, evaluation.split), counted),)
                rows += [
                    (*name, step, evaluation.task, evaluation.split, metric, value, *about)
                    for metric, value in metrics.items()
                    if value is not None
                ]
    columns = [*REQUIRED_COLUMNS, *CHOSEN, *([ITEMS_COLUMN] if by_class else [])]
    table = _with_design(pd.DataFrame(rows, columns=columns), scored)
    if by_class:
        table[ITEMS_COLUMN] = table[ITEMS_COLUMN].astype(float).round().astype("Int64")
    if declared := study.settings.direction:
        directions = {metric: direction_of(metric, declared) for metric in table.metric.unique()}
        table[DIRECTION_COLUMN] = table.metric.map(directions)
    return table


def run_table(
    scored: ScoredGraph,
    scores: pd.DataFrame,
    runs: Sequence[Run] | None = None,
    split: str = "test",
    metric: str | None = None,
) -> pd.DataFrame:
    """A row for each of these runs, or of all, in turn, even for one that has no score."""
    planned = planned_table(scored.graph.runs if runs is None else runs)
    found = run_scores(scores, metric or scored.graph.study.problem.metric, split)
    return _with_design(planned.merge(found, "left", RUN)[[*found, *CHOSEN]], scored)


def design_of(scored: ScoredGraph) -> Design:
    runs = planned_table(scored.graph.runs).drop_duplicates(["seed", "order", "order_source"])
    return Design.of(runs, **scored.design)


def planned_table(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [(run.method, run.seed, ">".join(run.order), run.source, run.block) for run in runs]
    return pd.DataFrame(rows, columns=[*RUN, *CHOSEN])


def _with_design(table: pd.DataFrame, scored: ScoredGraph) -> pd.DataFrame:
    if scored.graph.study.design.has_own_seeds:
        return table.astype({BLOCK_COLUMN: "Int64"}).assign(**scored.design)
    return table.drop(columns=BLOCK_COLUMN).assign(**scored.design)


def stage_table(records: Mapping[Node, Json], logs: Collection[str]) -> pd.DataFrame:
    """What each preparation, fit and consolidation took and logged, whenever it was computed."""
    columns = [*STAGE, *RECORDED]
    rows = []
    for node, record in records.items():
        row = dict(zip(columns, [*_named(node), *map(record.get, RECORDED)], strict=True))
        if node.log_name in logs:
            row["output_file"] = f"{LOGS}/{node.log_name}"
        for name, value in record["log"].items():
            row[f"log_{name}" if name in row else name] = value
        rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=columns)


def curve_table(records: Mapping[Node, Json]) -> pd.DataFrame:
    """A row for each point of each stage's training curves."""
    rows = [
        (*_named(node), name, step, value)
        for node, record in records.items()
        for name, points in record.get("curves", {}).items()
        for step, value in points
    ]
    return pd.DataFrame(rows, columns=[*STAGE, "curve", "step", "value"])


def _named(node: Node) -> list[Json]:
    return [node.kind, node.name, node.seed, ">".join(node.prefix), node.key]


def cost_table(graph: Graph, stages: pd.DataFrame) -> pd.DataFrame:
    """What each run would cost alone, without scoring, and the size of its model."""
    times, sizes = ["seconds", "cpu_seconds"], ["parameters", "trained_parameters"]
    if PEAK_MEMORY in stages:
        sizes.append(PEAK_MEMORY)
    row_of = {key: row for row, key in enumerate(stages.key)}
    # The last row is NaN. It is where a stage with no record is found, and makes its sums missing.
    known = stages.reindex(index=range(len(stages) + 1), columns=[*times, *sizes])
    values = known.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    rows = []
    for run in graph.runs:
        own = values[sorted(row_of.get(node.key, -1) for node in run.nodes())]
        largest = np.fmax.reduce(own[:, 2:])
        rows.append((run.method, run.seed, ">".join(run.order), *own[:, :2].sum(0), *largest))
    return pd.DataFrame(rows, columns=[*RUN, *times, *sizes])
