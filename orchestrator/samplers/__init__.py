"""Which runs come next. Every way of choosing them is a `Sampler`, and the pipeline drives it:

    batch = sampler.ask()
    while batch:
        batch = sampler.ask(compute(batch))

A sampler reads no file and prints nothing. To add one, subclass `AdaptiveSampler` in a file of its
own, and give it a word for `orders=` in `study.phrases.SAMPLERS`. docs/development.md shows how.
"""

from pkgutil import resolve_name

from orchestrator.planning.clock import Clock
from orchestrator.planning.nodes import Compute
from orchestrator.samplers.base import FixedSampler, Sampler
from orchestrator.study import Study
from orchestrator.study.phrases import SAMPLERS
from orchestrator.study.search_space import SearchSpace


def make_sampler(
    study: Study, space: SearchSpace | None, compute: Compute, clock: Clock
) -> Sampler:
    """Each is imported only if it is used, since Optuna and SciPy take seconds to load."""
    if study.is_experiment:
        from orchestrator.samplers.experiment import Experiment

        return Experiment(study, compute)
    if space:
        from orchestrator.samplers.optuna import OptunaSampler

        return OptunaSampler(space, compute)
    if word := study.settings.orders.sampler:
        return resolve_name(SAMPLERS[word])(study, compute, clock)
    if study.settings.until.width:
        from orchestrator.samplers.stopping import StoppingRule

        return StoppingRule(study, compute, clock)
    if study.settings.budget:
        from orchestrator.samplers.budget import BudgetSampler

        return BudgetSampler(study, compute, clock)
    return FixedSampler(study, compute)
