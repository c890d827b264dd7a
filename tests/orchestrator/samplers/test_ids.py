"""A sweep's id names its results folder and its runs in MLflow, so no two designs may share one."""

from collections import defaultdict
from contextlib import suppress
from itertools import product

from tests.sweeps import TOY
from trainables import InputError

PAPER = "order_sets.paper=[b>a>c]"
ORDERS = ["paper", "b>a>c", "williams", "all", "sample:2", "balanced:3", "paper+balanced:3"]
LIMITS = ["", "budget=150", "budget=48h", "until.width=50", "order_seed=1 budget=150"]


def test_sweeps_with_one_id_have_the_same_runs(bench):
    designs = defaultdict(list)
    for orders, search, limit, seeds in product(ORDERS, ["", "+search"], LIMITS, ["1,2", "2,1"]):
        arguments = [TOY, PAPER, "methods=plain", f"orders={orders}{search}", f"seeds={seeds}"]
        with suppress(InputError):  # Such as a search without a budget
            designs[bench.sampler(*arguments, *limit.split()).id].append(arguments + limit.split())
    assert len(designs) > 80
    for alike in (found for found in designs.values() if len(found) > 1):
        graphs = [bench.drive(*arguments).result().scored.graph for arguments in alike]
        runs = {
            frozenset((*run.name, run.source, run.block) for run in graph.runs) for graph in graphs
        }
        assert len(runs) == 1, alike
