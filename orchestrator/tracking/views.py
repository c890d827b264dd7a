"""What MLflow shows of a sweep, and of a hyper-parameter search."""

from collections.abc import Collection, Sequence

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Run
from orchestrator.results.outcomes import Result, Search
from orchestrator.results.tables import design_of, run_table, score_table
from orchestrator.results.trials import Trial
from orchestrator.statistics import split_into_arms, summarise
from orchestrator.statistics.scores import BLOCK_COLUMN, RUN, SCORES
from orchestrator.study import Study
from orchestrator.study.fields import dotted, plain
from orchestrator.tracking.names import curve_names
from orchestrator.tracking.runs import Child, Heading, Measurement
from orchestrator.wording import abbreviations, count
from trainables import short_order, short_step

NARROW_ARROW = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"


class SweepView:
    """A child run for each method, order and seed."""

    def __init__(self, scored: ScoredGraph) -> None:
        self.scored, self.study = scored, scored.graph.study

    def children(self, logged: Collection[str] | None = None) -> list[Child]:
        """All of them or, given those that are `logged`, the others that are complete."""
        scored, study, runs = self.scored, self.study, self.scored.graph.runs
        if logged is not None:
            runs = [run for run in runs if _name(run) not in logged and scored.is_complete(run)]
        if not runs:
            return []
        scores = score_table(scored, runs)
        rows_of = scores.groupby(RUN).indices
        curves = {">".join(run.order): curve_names(run.order) for run in runs}
        names = [
            f"{row.split}/{row.metric}/{curves[row.order][row.task]}" for row in scores.itertuples()
        ]
        measurements = list(zip(names, scores.value, scores.step, strict=True))
        problem = dotted(plain(study.problem))
        short = {} if study.allowed.has_groups else _initials(study.tasks)
        children = []
        for run, row in zip(runs, run_table(scored, scores, runs).to_dict("records"), strict=True):
            identity = {column: row[column] for column in RUN}
            params = identity | problem | dotted(plain(study.methods[run.method]))
            metrics = [measurements[at] for at in rows_of.get(tuple(identity.values()), ())]
            metrics += [(score, row[score], 0) for score in SCORES]
            tags = {"order_source": run.source, "direction": study.direction}
            tags |= {} if run.block is None else {BLOCK_COLUMN: str(run.block)}
            # The table of runs shows only some fifteen characters, so even the > is a narrow one.
            brief = NARROW_ARROW.join(short.get(task) or short_step(task) for task in run.order)
            title = f"s{run.seed} {brief} {run.method} ({short_order(row['order'])})"
            numbers = metrics if scored.is_complete(run) else None
            children.append(Child(_name(run), title, params, tags, numbers, run))
        return children

    def means(self) -> list[Measurement] | None:
        if not self.scored.is_all_complete():
            return None
        scores, metric = score_table(self.scored), self.study.problem.metric
        means = summarise(split_into_arms(scores, metric, design=design_of(self.scored)))
        return [(f"{row.method}/{row.score}", row.mean, 0) for row in means.itertuples()]


class SearchView:
    """A child run for each trial, with validation scores only."""

    def __init__(self, search: Search) -> None:
        self.search = search

    def children(self, logged: Collection[str] = ()) -> list[Child]:
        children = []
        for trial in self.search.trials:
            # A failed trial may succeed later, and TPE then proposes other values for a number.
            name = f"trial {trial.number}: {trial}{' (pruned)' * (trial.state == 'pruned')}"
            params = {"method": self.search.space.method, **trial.values}
            tags = {"trial": str(trial.number)}
            children.append(Child(name, name, params, tags, _metrics_of(trial)))
        return [child for child in children if child.name not in logged]

    def means(self) -> list[Measurement] | None:
        if any(trial.state == "failed" for trial in self.search.trials):
            return None
        chosen = self.search.chosen
        return [("val/best_objective", chosen.objective, 0)] if chosen else []


def heading_of(study: Study, sweep: str, chosen: str = "") -> Heading:
    """`chosen` gives the settings of the trial that a search chose, if this is that one's sweep."""
    if chosen:
        return Heading(sweep, "chosen", f"Chosen {chosen.strip()}: {study.name}")
    if space := study.settings.space:
        return Heading(sweep, "search", f"Search of {', '.join(space.axes())}: {study.name}")
    asked = study.settings.orders
    is_fixed = not asked.sampler and study.design.max_orders == len(study.orders)
    orders = count(len(study.orders), "order") if is_fixed else f"orders={asked.typed}"
    return Heading(sweep, "sweep", f"Sweep of {orders}: {', '.join(study.methods)} on {study.name}")


def view_of(result: Result) -> SweepView | SearchView:
    return SearchView(result.search) if result.search else SweepView(result.scored)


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


def _name(run: Run) -> str:
    return f"{run.method} {'>'.join(run.order)} seed {run.seed}"


def _initials(tasks: Sequence[str]) -> dict[str, str]:
    """The start of each task's abbreviation in the report, as short as will tell it apart."""
    short = abbreviations(sorted(tasks))

    def start(own: str) -> str:
        starts = [own[:length] for length in range(1, len(own))] if own.isalpha() else []
        others = {*short.values()} - {own}
        return next(
            (text for text in starts if not any(name.startswith(text) for name in others)), own
        )

    return {task: start(own) for task, own in short.items()}
