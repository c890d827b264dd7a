"""What MLflow shows of a sweep, and of a hyper-parameter search."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Run
from orchestrator.results.outcomes import Result, Search
from orchestrator.results.tables import design_of, run_table, score_table
from orchestrator.results.trials import Trial
from orchestrator.statistics import split_into_arms, summarise
from orchestrator.statistics.scores import BLOCK_COLUMN, HEADLINE, RUN, SCORES, better_sign
from orchestrator.study import Study
from orchestrator.study.fields import dotted, plain
from orchestrator.tracking.names import curve_names, safe_name
from orchestrator.tracking.runs import Child, Heading, Measurement, View
from orchestrator.wording import count
from trainables import SEEN, Order, short_order, sign_of

IN_MEAN = "This run's means are over the {} of its {} whose tag `in_mean` is true.\n"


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


def view_of(result: Result, logged: Collection[str] | None = None) -> View:
    """All of it or, while it runs, the finished children that are not yet `logged`."""
    if result.search:
        return _view_of_search(result.search, logged or ())
    views = [_view_of_runs(scored, logged, name) for name, scored in result.tested.items()]
    children = [child for view in views for child in view.children]
    if not views or any(view.means is None for view in views):
        return View(children)
    counted = sum(child.tags["in_mean"] == "true" for child in children)
    means = [mean for view in views for mean in view.means or ()]
    return View(children, means, IN_MEAN.format(counted, count(len(children), "child run")))


def _view_of_runs(scored: ScoredGraph, logged: Collection[str] | None, benchmark: str) -> View:
    """A child run for each method, order and seed."""
    study, runs = scored.graph.study, scored.graph.runs
    if logged is not None:
        runs = [
            run for run in runs if _name(run, benchmark) not in logged and scored.is_complete(run)
        ]
    if not runs:
        return View([])
    scores, measured = score_table(scored, runs), defaultdict(list)
    for row in scores.itertuples():
        curve = "all seen" if row.task == SEEN else curve_names(Order.parse(row.order))[row.task]
        name = f"{row.split}/{row.metric}/{curve}"
        measured[row.method, row.seed, row.order].append((name, row.value, row.step))
    problem, children = dotted(plain(study.problem)), {}
    for run, row in zip(runs, run_table(scored, scores, runs).to_dict("records"), strict=True):
        identity = run.method, run.seed, row["order"]
        settings = problem | dotted(plain(study.methods[run.method]))
        params = dict(zip(RUN, identity, strict=True)) | settings
        metrics = measured[identity] + [(score, row[score], 0) for score in SCORES]
        tags = {"order_source": run.source, "direction": study.direction}
        tags |= {} if run.block is None else {BLOCK_COLUMN: str(run.block)}
        title = f"{run.method} s{run.seed} {short_order(row['order'])}"
        if benchmark:
            params, title = params | {"benchmark": benchmark}, f"{benchmark}: {title}"
        numbers = metrics if scored.is_complete(run) else None
        children[identity] = Child(_name(run, benchmark), title, params, tags, numbers, run)
    if logged is not None or not scored.is_all_complete():
        return View([*children.values()])
    methods = split_into_arms(scores, study.problem.metric, design=design_of(scored))
    for method in methods:
        for identity, counts in zip(method.runs[RUN].to_numpy(), method.in_mean, strict=True):
            children[tuple(identity)].tags["in_mean"] = str(counts).lower()
    under = f"{benchmark}/" if benchmark else ""
    rows = summarise(methods).itertuples()
    return View(
        [*children.values()], [(f"{under}{row.method}/{row.score}", row.mean, 0) for row in rows]
    )


def _view_of_search(search: Search, logged: Collection[str]) -> View:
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
        if name not in logged:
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
