"""Whether runs that were done again gave the same scores, as far as training noise can tell."""

import numpy as np
import pandas as pd

from orchestrator.statistics.scores import RUN, run_scores

WATCHED = ["final", "forgetting", "average_incremental"]
NOISE_SDS = 4
"""Two independent draws are further apart than this once in 200 times."""
ROUNDING = 1e-5
"""The share of a score by which another processor may move it, even where there is no noise."""


def shifts(before: pd.DataFrame, again: pd.DataFrame) -> pd.DataFrame:
    """How far each method's scores `moved` between two score tables, and the `limit` of noise.

    `again` has some of the runs of `before`. The move is the root mean square over runs or, if
    that is larger, their mean times the root of the number of seeds. So a shift that all runs
    share shows although it is small in each.
    """
    rows = []
    for split, metric in again[["split", "metric"]].drop_duplicates().to_numpy():
        old, new = (
            run_scores(table, metric, split).set_index(RUN)[WATCHED].sort_index()
            for table in (before, again)
        )
        for method, changes in (new - old.reindex(new.index)).groupby("method", observed=True):
            for score in changes.columns[changes.notna().any()]:
                change, values = changes[score].dropna(), old.loc[method, score].dropna()
                seeds = change.index.get_level_values("seed").nunique()
                moved = max(np.sqrt((change**2).mean()), abs(change.mean()) * np.sqrt(seeds))
                limit = np.fmax(
                    NOISE_SDS * _noise(values), ROUNDING * old.loc[method].abs().max().max()
                )
                rows.append((method, split, metric, score, change.mean(), moved, limit))
    return pd.DataFrame(
        rows, columns=["method", "split", "metric", "score", "mean", "moved", "limit"]
    )


def _noise(values: pd.Series) -> float:
    """The sd between the seeds of one order. NaN if there is only one seed.

    Where no order has two, their spread would count the orders' effect as noise. The standard
    error of the mean stands in, so that only a move which the reported interval allows for passes.
    """
    within = values.groupby("order", observed=True).var().mean()
    by_seed = values.groupby("seed", observed=True).mean()
    return float(by_seed.sem() if np.isnan(within) else np.sqrt(within))
