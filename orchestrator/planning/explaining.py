"""The plan as the user reads it: what it costs, why there is work to do, and what to beware of."""

from collections.abc import Iterator, Mapping, Sequence

from orchestrator.planning.changes import changes
from orchestrator.planning.costs import Costs
from orchestrator.planning.plan import Plan
from orchestrator.store import Store
from orchestrator.study import Study
from orchestrator.study.fields import keys
from orchestrator.study.schema import QUALIFIER, RESERVED
from orchestrator.wording import count, duration, size
from trainables import user_code

NEXT_LINE = "\n" + " " * 13
"""Goes on with a row of the plan, under its text."""


def describe_plan(
    study: Study,
    costs: Costs,
    more_rows: Mapping[str, str],
    plan: Plan,
    store: Store,
    notes: Sequence[str],
) -> str:
    """`more_rows`, the sampler's and the site's, add to the usual rows or replace them."""
    unshared, max_gb = costs.trainings_unshared, study.settings.store.max_gb
    again = f", {costs.trainings_evicted:,} of them again" if costs.trainings_evicted else ""
    of_benchmarks = {
        f"{name}:": NEXT_LINE.join(f"{row:<8} {text}" for row, text in _rows_of(own).items())
        for name, own in study.benchmarks.items()
    }
    rows = {
        **(of_benchmarks or _rows_of(study)),
        "runs": f"{costs.runs:,}",
        "trainings": f"{costs.trainings:,}; sharing saves {unshared - costs.trainings:,} of "
        f"{unshared:,}",
        "to do": f"{count(costs.trainings_to_run, 'training')}{again} (the store saves "
        f"{costs.trainings_cached:,}), {count(costs.states_to_score, 'state')} to score",
    }
    if costs.seconds is None:
        rows["time"] = (
            "not measured yet; the progress line gives it once each method has run an order"
        )
    elif costs.seconds:
        rows["time"] = f"about {duration(costs.seconds)} after start-up, by stages measured earlier"
    if costs.trainings_to_run and not costs.working_set_bytes:  # The problem gives no state's size.
        rows["peak disk"] = f"not known; store.max_gb={max_gb:g} limits the checkpoints"
    else:
        rows["peak disk"] = f"about {size(costs.peak_disk_bytes)} in {study.settings.store.path}"
    rows |= more_rows
    if plan.nodes and (changed := changes(plan.graph, store)):
        rows["changed"] = changed
    lines = [f"Plan for {study.name}"]
    lines += [f"  {name:<10} {text}" for name, text in rows.items()]
    lines += [f"Note: {note}" for note in notes]
    return "\n".join(lines)


def _rows_of(study: Study) -> dict[str, str]:
    data = study.problem.describe_data(study.tasks)
    better = "lower" if study.direction == "minimize" else "higher"
    return {
        **(_classes_row(study) if study.by_class else {"tasks": ", ".join(study.tasks)}),
        **({"data": NEXT_LINE.join(data)} if data else {}),
        "methods": ", ".join(study.methods),
        "metric": f"{study.problem.metric}; {better} is better",
    }


def _classes_row(study: Study) -> dict[str, str]:
    sizes = study.allowed.sizes
    of_steps = str(sizes[0]) if len({*sizes}) == 1 else ", ".join(map(str, sizes))
    return {"classes": f"{sum(sizes):,}, in {count(len(sizes), 'step')} of {of_steps}"}


def notes_on(studies: Sequence[Study], plan: Plan) -> list[str]:
    """What a reader of the results should know. The plan and the report both show these."""
    notes = list(dict.fromkeys(note for study in studies for note in notes_of(study)))
    if plan.has_unobserved and plan.graph.study.runs_user_code:
        notes.append(
            "Some stored results are from a release that ran all stages in one process, and "
            "did not see every file that they read. If your code changes its module-level data, or "
            "reads a file that has changed since, pass store= a new folder."
        )
    return notes


def notes_of(study: Study) -> Iterator[str]:
    problem, methods = study.problem, study.methods
    yield from problem.notes(study.tasks)
    for method in methods.values():
        yield from method.notes(problem)
    yield from user_code.pins(map(type, [problem, *methods.values()]))
    yield from study.design.notes()

    taken = {*RESERVED, *keys(type(problem))}
    for name, method in methods.items():
        for key in sorted(keys(type(method)).keys() & taken):
            yield f"{key}= does not reach {name}, whose own setting is {name}.{key}=."
    given = {key for layer in study.layers for key in layer}
    for key in sorted(study.users_names & given):
        yield f"{key}= goes to your own code. The sweep's setting is {QUALIFIER}.{key}=."
