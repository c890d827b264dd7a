"""Small score tables for the tests of the statistics and the report."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.synthetic import score_table
from orchestrator.statistics import split_into_arms


def flat(finals, method="m", source="all"):
    """`finals` maps an order to its final score on each seed. Tasks are learned to 100."""
    rows = [
        (method, seed, order, step, task, "test", "dice", value, source)
        for order, by_seed in finals.items()
        for names in [order.split(">")]
        for seed, final in enumerate(by_seed)
        if final is not None
        for step in range(len(names) + 1)
        for position, task in enumerate(names, 1)
        for value in [final if step == len(names) else 100 * (step >= position)]
    ]
    columns = ["method", "seed", "order", "step", "task", "split", "metric", "value"]
    return pd.DataFrame(rows, columns=[*columns, "order_source"]).astype({"value": float})


def methods_of(*tables, **options):
    return split_into_arms(pd.concat(tables, ignore_index=True), "dice", **options)


@cache
def _noisy(tasks, seeds):
    return score_table(tasks, {"weak": 0.5, "strong": 0.9}, seeds)


def noisy(tasks=3, seeds=3):
    """Every order of two methods, of which one forgets far less."""
    return _noisy(tasks, seeds).copy()


def crowded(methods=15, tasks=10):
    """A few random orders of many methods and tasks, with names of 30 to 37 characters."""
    random, rows = np.random.default_rng(0), []
    organs = "colon skin chest breast heart liver kidney brain retina spleen".split()  # noqa: SIM905
    names = [f"{organ}_segmentation_at_the_hospital"[:37] for organ in organs[:tasks]]
    orders = [random.permutation(tasks) for _ in range(8)]
    for number, seed, order in product(range(methods), range(2), orders):
        run = f"Method {number} with a long name, λ=100", seed, ">".join(names[at] for at in order)
        now = np.full(tasks, 10.0)
        for step in range(tasks + 1):
            if step:
                now *= (0.8 + number / 80) ** (0.5 + order[step - 1] / 4)
                now[order[step - 1]] = 80 + random.normal()
            rows += [(*run, step, name, value) for name, value in zip(names, now, strict=True)]
    table = pd.DataFrame(rows, columns=["method", "seed", "order", "step", "task", "value"])
    return table.assign(split="test", metric="dice", order_source="sample")
