"""What the orders show, as pure functions of the score table. docs/statistics.md defines it all.

arms = split_into_arms(scores, "dice")   # a method with one value of each swept setting
summarise(arms), compare(arms)
"""

from orchestrator.statistics.advice import precision_table
from orchestrator.statistics.bootstrap import bootstrap_items
from orchestrator.statistics.classes import late_effects, together_effects
from orchestrator.statistics.comparisons import compare
from orchestrator.statistics.design import Design
from orchestrator.statistics.intervals import Estimate, estimate_mean
from orchestrator.statistics.methods import Arm, split_into_arms
from orchestrator.statistics.samples import Grid
from orchestrator.statistics.summary import order_table, summarise
from orchestrator.statistics.tasks import (
    disparity,
    forgetting_curves,
    pair_effects,
    position_effects,
    task_scores,
)

__all__ = [
    "Arm",
    "Design",
    "Estimate",
    "Grid",
    "bootstrap_items",
    "compare",
    "disparity",
    "estimate_mean",
    "forgetting_curves",
    "late_effects",
    "order_table",
    "pair_effects",
    "position_effects",
    "precision_table",
    "split_into_arms",
    "summarise",
    "task_scores",
    "together_effects",
]
