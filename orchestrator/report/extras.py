"""What a sweep's study and store add to its report: the stages' logs, and a paper's own figures."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from orchestrator.planning.graph import Graph
from orchestrator.report.examples import Drawings, Gallery, draw_extremes, gallery
from orchestrator.report.findings import Findings
from orchestrator.results.tables import RECORDED
from orchestrator.statistics.scores import ITEMS_COLUMN, run_scores
from orchestrator.store import Store
from orchestrator.study.schema import Published, PublishedFigure
from trainables import SEEN, Order, spelled, spelled_order

COSTS = ["seconds", "parameters", "trained_parameters"]
PUBLISHED_COLUMNS = ["figure", "method", "published", "ours", "difference", "seeds"]


class Extras(NamedTuple):
    """What only a sweep's study and store can add to the score table."""

    stages: pd.DataFrame | None = None
    costs: pd.DataFrame | None = None
    drawings: Drawings | None = None
    gallery: Gallery | None = None
    published: Published | None = None
    beside_published: pd.DataFrame | None = None

    def logged(self) -> pd.DataFrame:
        """The least, the mean and the most of each number that the stages logged."""
        assert self.stages is not None
        named = self.stages[self.stages.kind != "prepare"].set_index(["name", "kind"])
        named = named.drop(columns=["seed", "prefix", "key", *RECORDED])
        values = named.select_dtypes("number").melt(
            var_name="logged", value_name="_", ignore_index=False
        )
        by_name = values.dropna().groupby(["name", "kind", "logged"])["_"]
        return by_name.agg(["min", "mean", "max"]).reset_index()

    def prepared(self) -> pd.DataFrame:
        """What each preparation logged, which may be words."""
        assert self.stages is not None
        own = self.stages[self.stages.kind == "prepare"].set_index(["name", "seed"])
        logs = own.drop(columns=["kind", "prefix", "key", *RECORDED])
        return logs.dropna(how="all").dropna(how="all", axis=1).reset_index()


def extras_of(
    graph: Graph, tables: Mapping[str, pd.DataFrame], findings: Findings, store: Store
) -> Extras:
    published, metric = graph.study.settings.published, findings.about.metric
    # A report is sent to others, so it holds real items only if that was asked for.
    may_show_items = graph.study.settings.examples or graph.study.problem.is_generated
    costs = tables["costs"].groupby("method", sort=False)[COSTS]
    return Extras(
        stages=tables["stages"],
        costs=costs.mean().dropna(how="all", axis=1).reset_index(),
        drawings=draw_extremes(graph, store, findings) if may_show_items else None,
        gallery=gallery(graph, store) if may_show_items else None,
        published=published,
        beside_published=beside_published(published, tables["scores"], tables["runs"], metric),
    )


def beside_published(
    published: Published, scores: pd.DataFrame, runs: pd.DataFrame, metric: str
) -> pd.DataFrame:
    """A row for each figure and method that the sweep ran. Ours is missing if any seed's is."""
    rows = []
    for figure in published.figures:
        order = spelled_order(figure.order or published.order or "")
        for method, planned in runs[runs.order == order].groupby("method", sort=False):
            if figure.method in (None, method):
                own = scores[(scores.order == order) & (scores.method == method)]
                by_seed = _ours(figure, own, figure.metric or metric, len(Order.parse(order)))
                # A mean over the tasks that happen to be scored would pass for the whole.
                by_seed = by_seed.reindex(planned.seed).where(planned.final.notna().to_numpy())
                ours = float(by_seed.mean(skipna=False))
                assert figure.value is not None
                rows.append(
                    (figure.name, method, figure.value, ours, ours - figure.value, len(planned))
                )
    return pd.DataFrame(rows, columns=PUBLISHED_COLUMNS)


def _ours(figure: PublishedFigure, scores: pd.DataFrame, metric: str, steps: int) -> pd.Series:
    is_weighted = ITEMS_COLUMN in scores or (scores.task == SEEN).any()
    if figure.score == "forgetting" or (is_weighted and not figure.task):
        return run_scores(scores, metric).set_index("seed")[figure.score]
    last = scores[(scores.step == steps) & (scores.split == "test") & (scores.metric == metric)]
    if figure.task:
        last = last[last.task == spelled(figure.task)]
    return last.groupby("seed").value.mean()
