"""What the orders show, as pure functions of the score table. docs/statistics.md defines it all.

methods = split_into_arms(scores, "dice")   # each with one value of every swept setting
summarise(methods), compare(methods)
"""

from orchestrator.statistics.advice import precision_table
from orchestrator.statistics.bootstrap import bootstrap_items
from orchestrator.statistics.classes import late_effects, together_effects
from orchestrator.statistics.comparisons import compare
from orchestrator.statistics.design import Design
from orchestrator.statistics.intervals import Estimate
from orchestrator.statistics.methods import MethodRuns, split_into_arms
from orchestrator.statistics.summary import order_table, summarise
from orchestrator.statistics.tasks import (
    disparity,
    forgetting_curves,
    pair_effects,
    position_effects,
    task_scores,
)
