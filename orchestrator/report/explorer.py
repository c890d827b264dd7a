"""The data of the order explorer, packed small enough that the page can be sent by mail.

Each column is packed alike: its distinct values, and for each row the number of its value.
explorer.js unpacks them.
"""

import base64
import gzip
import json
from functools import cache, partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.metrics import Metric
from orchestrator.statistics import MethodRuns
from orchestrator.statistics.scores import SCORES
from orchestrator.statistics.summary import runs_by_order
from trainables import Order, sign_of

FEW_SCORES = 60_000
"""With no more, they keep more decimals than are shown, so that their means round rightly."""


@cache
def plotly() -> tuple[bytes, str]:
    """plotly.js, as it is and compressed."""
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return script, _compressed(script, level=4)


def explorer_data(findings: Findings, room: int) -> dict[str, Any]:
    """`room` is in bytes."""
    names, sets, orders = findings.names, findings.order_sets, findings.numbers["orders"]
    tasks = sorted({task for order in orders.order.unique() for task in Order.parse(order)})
    in_mean = orders.join(
        pd.concat({one.label: _in_mean(one) for one in findings.methods}), ["arm", "order"]
    )
    spread = findings.as_listed(findings.ranked).set_index("arm").sd.astype(float).fillna(0)
    table = {
        "method": orders.arm,
        "order": orders.order,
        "source": orders.order_source,
        "sets": [", ".join(name for name in sets if order in sets[name]) for order in orders.order],
        "counted": orders.in_statistics,
        "seeds": orders.seeds,
        # Mostly it is the final score, and is not stored twice.
        "in_mean": _rounded(in_mean.in_mean, findings.digits).mask(
            np.isclose(in_mean.in_mean, orders.final)
        ),
        "weight": in_mean.weight,
        **dict(_rounded(orders[SCORES].astype(float), findings.digits).items()),
    }
    packed = {name: _packed(column) for name, column in table.items()}
    return {
        "tasks": [
            {"name": task, "label": names.task(task), "short": names.short(task)} for task in tasks
        ],
        "labels": findings.about.labels,
        "opens_on": spread.idxmax() if len(spread) else None,
        "abbreviate": names.abbreviates_orders,
        "methods": [[method.label, method.name] for method in findings.methods],
        "stamp": f"{findings.about.disclaimer} {findings.remark}".strip(),
        "scores": SCORES,
        "digits": findings.digits,
        "sign": sign_of(findings.direction),
        "orders": packed,
        **_curves(findings, orders, max(room - len(json.dumps(packed)), room // 4)),
    }


def _in_mean(method: MethodRuns) -> pd.DataFrame:
    """Each order's score and weight in the ranking's mean, so that the tree agrees with that."""
    sample = method.sample("final")
    draws = pd.Series(sample.order_means, [*map(str, sample.layout.orders)], float)
    return draws.groupby(level=0).agg(in_mean="mean", weight="size")


def _curves(findings: Findings, orders: pd.DataFrame, room: int) -> dict[str, Any]:
    """Every score of every run, or else the main metric's for the worst and the best orders."""
    runs = findings.runs[["arm", "seed", "order"]].astype(str)
    is_averaged = np.concatenate(
        [method.runs.index.isin(runs_by_order(method).index) for method in findings.methods]
    )
    rank = partial(orders.groupby("arm").final.rank, method="first")
    from_end = orders[["arm", "order"]].assign(
        rank=np.fmin(rank(), rank(ascending=False)).fillna(np.inf)
    )
    # Orders that begin alike have equal scores until they part, which compresses if they adjoin.
    runs = runs.merge(from_end, "left")[is_averaged].sort_values(["arm", "seed", "order"])
    kept, others = runs, findings.other_metrics
    while (size := len(json.dumps(curves := _scores(findings.metric, kept)))) > room:
        last = kept["rank"].quantile(0.9 * room / size, interpolation="lower")
        fewer = kept[kept["rank"] <= last]
        if len(fewer) == len(kept):
            break
        kept = fewer
    metrics = [curves, *(_scores(metric, kept) for metric in others[: max(room // size - 1, 0)])]
    return {
        "runs": {name: _packed(kept[name]) for name in ("arm", "seed", "order")},
        "metrics": metrics,
        "is_cut": len(kept) < len(runs) or len(metrics) <= len(others),
    }


def _scores(metric: Metric, runs: pd.DataFrame) -> dict[str, Any]:
    """By run, step and task, with a run's tasks in the order of their names."""
    matrices = np.concatenate([method.matrices for method in metric.methods])[runs.index]
    row, orders = pd.factorize(runs.order)
    by_name = np.array([np.argsort(Order.parse(order)) for order in orders])[row]
    values = np.take_along_axis(matrices, by_name[:, None, :], axis=2).ravel()
    return {
        "name": metric.name,
        "title": metric.label,
        "digits": metric.digits,
        "values": _packed(_rounded(values, metric.digits)),
    }


def _rounded(scores: Any, digits: int) -> Any:
    return scores.round(digits + 3 if scores.size <= FEW_SCORES else digits)


def _packed(column: Any) -> dict[str, Any]:
    codes, levels = pd.factorize(pd.Series(column), sort=True, use_na_sentinel=False)
    # All the lowest bytes come first, then the next: bytes that are alike compress better.
    planes = [(codes >> shift).astype(np.uint8) for shift in range(0, len(levels).bit_length(), 8)]
    return {
        "levels": _compressed(pd.Series(levels).to_json(orient="values").encode()),
        "codes": _compressed(b"".join(plane.tobytes() for plane in planes)),
        "length": len(codes),
    }


def _compressed(data: bytes, level: int = 6) -> str:
    return base64.b64encode(gzip.compress(data, level, mtime=0)).decode()
