"""What MLflow shows of a sweep, and of a hyper-parameter search."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Run
from orchestrator.results.outcomes import Result, Search
from orchestrator.results.tables import design_of, planned_table, run_table, score_table
from orchestrator.results.trials import Trial
from orchestrator.statistics import split_into_arms
from orchestrator.statistics.scores import BLOCK_COLUMN, HEADLINE, RUN, SCORES, better_sign
from orchestrator.study import Study
from orchestrator.study.fields import dotted, plain
from orchestrator.tracking.names import curve_names, safe_name
from orchestrator.tracking.runs import Child, Heading, Measurement, View
from orchestrator.wording import count
from trainables import SEEN, short_order, sign_of

IN_MEAN = "This run's means are over the {} of its {} whose tag `in_mean` is true.\n"
Identity = tuple[str, int, str]
"""A run's method, seed and order."""


def heading_of(study: Study, sweep: str, chosen: str = "") -> Heading:
    """`chosen` gives the settings of the trial that a search chose, if this is that one's sweep.

    MLflow cuts names short, so each begins with what tells it from its neighbours.
    """
    if space := study.settings.space:
        columns = {"metrics.`val/objective`": 13, "tags.`chosen`": 7}
        columns |= {f"params.`{safe_name(path)}`": max(len(path), 10) for path in space.axes()}
        sign = better_sign(space.score, study.direction)
        return Heading(sweep, "search", f"Search of {', '.join(space.axes())}", columns, sign)
    asked = study.settings.orders
    is_fixed = not asked.sampler and study.design.max_orders == len(study.orders)
    orders = count(len(study.orders), "order") if is_fixed else f"orders={asked.typed}"
    own = {name for part in (study.problem, *study.methods.values()) for name in plain(part)}
    plain_words = [text for text in study.arguments if not {*text} & {"/", " "}]
    typed = [text for text in plain_words if own & {*text.partition("=")[0].split(".")}]
    start = [f"Chosen {chosen.strip()}"] if chosen else typed
    title = " ".join([*start, f"{', '.join(study.methods)}: sweep of {orders}"])
    columns = {f"metrics.`{score}`": 9 for score in HEADLINE}
    widths = {
        "method": max(7, *map(len, study.methods)),
        "order": len(">".join(study.tasks)),
        "seed": 5,
    }
    if study.benchmarks:
        title = f"{', '.join(study.benchmarks)}: {title}"
        widths = {"benchmark": max(10, *map(len, study.benchmarks))} | widths
    columns |= {f"params.`{name}`": widths[name] for name in widths} | {"tags.`in_mean`": 8}
    return Heading(sweep, "chosen" if chosen else "sweep", title, columns, sign_of(study.direction))


def new_children(result: Result, logged: Collection[str]) -> list[Child]:
    """While a sweep runs, the finished children that are not yet `logged`."""
    if result.search:
        trials = _view_of_search(result.search).children
        return [child for child in trials if child.name not in logged]
    children: list[Child] = []
    for name, scored in result.tested.items():
        unlogged = (run for run in scored.graph.runs if _name(run, name) not in logged)
        if runs := [*filter(scored.is_complete, unlogged)]:
            children += _children(scored, name, runs, _planned_in_mean(scored))
    return children


def view_of(result: Result, logged: Collection[str]) -> View:
    """All that the parent is to hold, but for the numbers of the children that are `logged`."""
    if result.search:
        return _view_of_search(result.search)
    views = [_view_of_runs(scored, name, logged) for name, scored in result.tested.items()]
    children = [child for view in views for child in view.children]
    if not views or any(view.means is None for view in views):
        return View(children)
    counted = sum(child.tags["in_mean"] == "true" for child in children)
    means = [mean for view in views for mean in view.means or ()]
    return View(children, means, IN_MEAN.format(counted, count(len(children), "child run")))


def _view_of_runs(scored: ScoredGraph, benchmark: str, logged: Collection[str]) -> View:
    """A child run for each method, order and seed."""
    if not (runs := scored.graph.runs):
        return View([])
    in_mean, means = set[Identity](), None
    if scored.is_all_complete():
        metric = scored.graph.study.problem.metric
        methods = split_into_arms(score_table(scored), metric, design=design_of(scored))
        in_mean = {run for method in methods for run in _identities(method.runs[method.in_mean])}
        under = f"{benchmark}/" if benchmark else ""
        means = [
            (f"{under}{method.name}/{score}", method.sample(score).mean, 0)
            for method in methods
            for score in SCORES
        ]
    new = [run for run in runs if _name(run, benchmark) not in logged]
    children = [
        Child(name, "", {}, _tags(scored, run, in_mean), None)
        for run in runs
        if (name := _name(run, benchmark)) in logged
    ]
    if new:
        children += _children(scored, benchmark, new, in_mean)
    return View(children, means)


def _children(
    scored: ScoredGraph, benchmark: str, runs: Sequence[Run], in_mean: Collection[Identity]
) -> Iterator[Child]:
    study, scores, measured = scored.graph.study, score_table(scored, runs), defaultdict(list)
    columns = [scores[name].tolist() for name in (*RUN, "split", "metric", "task", "value", "step")]
    for method, seed, order, split, metric, task, value, step in zip(*columns, strict=True):
        curve = "all seen" if task == SEEN else curve_names(order)[task]
        measured[method, seed, order].append((f"{split}/{metric}/{curve}", value, step))
    problem = dotted(plain(study.problem))
    for run, row in zip(runs, run_table(scored, scores, runs).to_dict("records"), strict=True):
        identity = run.method, run.seed, row["order"]
        settings = problem | dotted(plain(study.methods[run.method]))
        params = dict(zip(RUN, identity, strict=True)) | settings
        metrics = measured[identity] + [(score, row[score], 0) for score in SCORES]
        title = f"{run.method} s{run.seed} {short_order(row['order'])}"
        if benchmark:
            params, title = params | {"benchmark": benchmark}, f"{benchmark}: {title}"
        numbers = metrics if scored.is_complete(run) else None
        yield Child(_name(run, benchmark), title, params, _tags(scored, run, in_mean), numbers, run)


def _tags(scored: ScoredGraph, run: Run, in_mean: Collection[Identity]) -> dict[str, str]:
    tags = {"order_source": run.source, "direction": scored.graph.study.direction}
    tags["in_mean"] = str((run.method, run.seed, str(run.order)) in in_mean).lower()
    return tags if run.block is None else tags | {BLOCK_COLUMN: str(run.block)}


def _planned_in_mean(scored: ScoredGraph) -> set[Identity]:
    """The runs that will count if all succeed. So the end has few tags to correct, or none."""
    design, planned = design_of(scored), planned_table(scored.graph.runs)
    layouts = (
        design.layout(runs, pd.Series(True, runs.index)) for _, runs in planned.groupby("method")
    )
    return {run for layout in layouts for run in _identities(layout.runs)}


def _identities(runs: pd.DataFrame) -> Iterable[Identity]:
    return runs[RUN].itertuples(index=False, name=None)


def _view_of_search(search: Search) -> View:
    """A child run for each trial, with validation scores only."""
    children, chosen, defaults = [], search.chosen, search.space.defaults
    for trial in search.trials:
        pruned = " (pruned)" * (trial.state == "pruned")
        # A failed trial may succeed later, and TPE then proposes other values for a number.
        name = f"trial {trial.number}: {trial}{pruned}"
        moved = {path: value for path, value in trial.values.items() if value != defaults[path]}
        title = f"{str(replace(trial, values=moved)) or 'defaults'}, trial {trial.number}{pruned}"
        params = {"method": search.space.method, **trial.values}
        tags = {"trial": str(trial.number), "chosen": str(trial is chosen).lower()}
        children.append(Child(name, title, params, tags, _metrics_of(trial)))
    if any(trial.state == "failed" for trial in search.trials):
        return View(children)
    return View(children, [("val/best_objective", chosen.objective, 0)] if chosen else [])


def _metrics_of(trial: Trial) -> list[Measurement] | None:
    if trial.state == "failed":
        return None
    # A pruned trial has run only some orders, and must not sort beside the rest.
    prefix = "val" if trial.state == "complete" else "partial"
    metrics = [(f"{prefix}/objective", trial.objective, 0)]
    for variant, runs in trial.runs.items():
        suffix = f"/{variant}" if variant else ""
        metrics += [(f"{prefix}/{score}{suffix}", runs[score].mean(), 0) for score in SCORES]
    return metrics


def _name(run: Run, benchmark: str) -> str:
    return f"{benchmark} {run.method} {run.order} seed {run.seed}".lstrip()
