"""The end of a sweep: its tables and its report, and what it tells the user."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from orchestrator.execution.manifest import write_manifest
from orchestrator.planning.costs import costs_of_finished
from orchestrator.planning.explaining import notes_of
from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.timings import Timings, timings_file
from orchestrator.report import Report, find, make_report, write_report
from orchestrator.report.benchmarks import write_benchmarks
from orchestrator.report.extras import extras_of
from orchestrator.report.narrator import for_terminal
from orchestrator.report.sensitivity import Sensitivity
from orchestrator.report.settings import narrate_search, search_exhibits
from orchestrator.report.tuning import trials_table, tuning_table, tuning_warnings
from orchestrator.results.about import About, about_sweep
from orchestrator.results.folder import (
    benchmark_folder,
    chosen_folder,
    write_failures,
    write_plan,
    write_scores,
    write_table,
)
from orchestrator.results.items import write_items
from orchestrator.results.logs import write_logs
from orchestrator.results.outcomes import ExecutionSummary, Result, SweepInfo
from orchestrator.results.predictions import write_predictions
from orchestrator.results.reruns import ALL_STORED, note_replaced_scores
from orchestrator.results.search_tables import search_tables, trial_table, write_optuna_database
from orchestrator.results.tables import make_tables, run_table, score_table
from orchestrator.store import Store
from orchestrator.wording import count, duration, size
from trainables import InputError

WITHOUT_THE_SPACE = "# The study without the space, with the chosen settings:"


def publish(
    out: Path,
    sweep: SweepInfo,
    result: Result,
    summary: ExecutionSummary,
    store: Store,
    has_grown: bool,
) -> tuple[str, str]:
    """Write the results folder. Returns what to say of the scores, and of the files."""
    if result.search or sweep.study.is_experiment:
        write_logs(out, [], summary, store)
        write_failures(out, summary)
        in_parts = _publish_search if result.search else _publish_experiment
        return in_parts(out, sweep, result, summary, store)
    if not result.scored.graph.runs:
        raise InputError(
            "the budget ended before one order was finished for every method and seed. The "
            "store has what was trained, and a larger budget goes on from there."
        )
    if has_grown:
        sweep = sweep._replace(costs=costs_of_finished(result.scored, summary.trainings, store))
        write_plan(out, sweep)
    about = about_sweep(sweep, result.scored)
    about = replace(about, notes=[*result.ending, *about.notes], found=result.found_orders)
    report = _write_results(out, about, result.scored, summary, store)
    write_report(out, report)
    files = f"Report   {out / 'report.html'}\nTables   {out / 'summary.csv'}, runs.csv, scores.csv"
    return "\n".join(["", for_terminal(report.findings), *result.ending]), files


def describe_work(out: Path, summary: ExecutionSummary) -> str:
    if not (summary.busy_seconds or summary.failures):
        return f"\n{ALL_STORED}"
    again = f" and repeated {summary.repeated:,} after eviction" if summary.repeated else ""
    text = (
        f"\nRan {count(summary.trainings, 'training')}{again} in {duration(summary.wall_seconds)}. "
        f"Workers spent {summary.busy_seconds / summary.offered_seconds:.0%} of that training and "
        f"scoring. Checkpoints peaked at {size(summary.peak_checkpoint_bytes)}."
    )
    if recovered := summary.recovered:  # It may be a fault of the user's code that comes and goes.
        text += (
            f"\n{count(len(recovered), 'stage')} failed and then succeeded elsewhere. The most "
            f"common error: {max(recovered, key=recovered.count)}"
        )
    for device, cause in summary.set_aside.items():
        text += f"\n{device} was set aside, and its stages ran elsewhere. Its last error: {cause}"
    if failed := sum(len(failure.nodes) for failure in summary.failures.values()):
        text += (
            f"\n{count(failed, 'stage')} failed, and what follows from them is missing: see "
            f"{out / 'failures.txt'}. The same command tries them again."
        )
    return text


def _publish_search(
    out: Path, sweep: SweepInfo, result: Result, summary: ExecutionSummary, store: Store
) -> tuple[str, str]:
    """The chosen trial ends as a sweep of its own, in a folder inside the search's."""
    search = result.search
    assert search
    write_optuna_database(out, search)
    write_table(out / "points.csv", trial_table(search))
    if search.chosen is None:
        return "", f"Every trial failed, so none is chosen.\nTrials   {out / 'points.csv'}"

    reports, command = {}, search.space.command_for(search.chosen.values)
    picked = f"{search.chosen} was chosen for {search.space.method} on validation data."
    for variant, scored in result.tested.items():
        folder, chosen = chosen_folder(out, variant), sweep._replace(notes=[picked, *sweep.notes])
        about = replace(_begin_part(folder, chosen, scored), variant=variant)
        about = replace(about, commands=[*about.commands, f"{WITHOUT_THE_SPACE}\n{command}"])
        reports[variant] = _write_results(folder, about, scored, summary, store)
        write_report(folder, reports[variant], only=["summary.csv"])

    tested = {variant: report.findings for variant, report in reports.items()}
    first = next(iter(reports.values()))
    judged = (method for method in first.findings.methods if method.name == search.space.method)
    is_idle = any(method.has_idle_seeds for method in judged)
    found = Sensitivity(search, store, is_idle)
    told, exhibits = narrate_search(found, tested), search_exhibits(found, tested)
    tables = search_tables(result, {variant: own.summary for variant, own in tested.items()})
    exhibits.add_numbers("summary", tables["summary"])
    notes = note_replaced_scores(out, tables["scores"])
    # Its table also holds trials that were pruned, so it has no one design.
    about = replace(first.findings.about, sweep=sweep.id, variant="", compare_with=None)
    about = replace(about, design=None, planned_runs=0)
    write_scores(out, tables["scores"], _with_warnings(about, notes))
    write_table(out / "runs.csv", tables["runs"])
    # The search's page is that of its first variant, with the trials.
    page = first._replace(
        told=told._replace(warnings=[*notes, *told.warnings]).then(first.told),
        exhibits=first.exhibits | exhibits,
        links=[chosen_folder(Path(), name) / "report.html" for name in reports if name],
    )
    write_report(out, page, only=exhibits.files)
    scores = [f"\n{for_terminal(findings)}" for findings in tested.values()]
    files = [
        f"{WITHOUT_THE_SPACE}\n  {command}",
        f"Report   {out / 'report.html'}, sensitivity.pdf, points.csv",
        f"Optuna   optuna-dashboard {shlex.quote('sqlite:///' + str(out / 'optuna.db'))}",
    ]
    return "\n".join(["", picked, *scores, "", *told.warnings, *told.verdict]), "\n".join(files)


def _publish_experiment(
    out: Path, sweep: SweepInfo, result: Result, summary: ExecutionSummary, store: Store
) -> tuple[str, str]:
    """Each benchmark ends as a sweep of its own, in a folder inside the experiment's."""
    (out / "trials.csv").unlink(missing_ok=True)
    if result.tunings:
        write_table(out / "trials.csv", trials_table(result.tunings))
    if not result.tested:
        return "", f"Every trial failed, so nothing was tested.\nTrials   {out / 'trials.csv'}"
    write_plan(out, sweep)
    reports = {}
    for name, scored in result.tested.items():
        folder = benchmark_folder(out, name)
        own = sweep._replace(notes=[*notes_of(scored.graph.study)])
        about = replace(_begin_part(folder, own, scored), title=name, benchmark=name)
        reports[name] = _write_results(folder, about, scored, summary, store)
    scores = {name: score_table(scored) for name, scored in result.tested.items()}
    runs = {name: run_table(scored, scores[name]) for name, scored in result.tested.items()}
    all_scores, all_runs = (
        pd.concat(tables, names=["benchmark"]).reset_index("benchmark") for tables in (scores, runs)
    )
    warnings = [*note_replaced_scores(out, all_scores), *tuning_warnings(result.tunings)]
    write_scores(out, all_scores)
    write_table(out / "runs.csv", all_runs)
    said = write_benchmarks(
        out, sweep.study.name, reports, [tuning_table(result.tunings)], warnings
    )
    return f"\n{said}", f"Report   {out / 'report.html'}\nTable    {out / 'tables' / 'main.tex'}"


def _begin_part(folder: Path, whole: SweepInfo, scored: ScoredGraph) -> About:
    folder.mkdir(parents=True, exist_ok=True)
    part = whole._replace(id=scored.graph.id, study=scored.graph.study)
    write_plan(folder, part)
    # The plan's savings are the whole's, so this report gives only what was spent.
    return replace(about_sweep(part, scored), compute={})


def _write_results(
    out: Path, about: About, scored: ScoredGraph, summary: ExecutionSummary, store: Store
) -> Report:
    tables = make_tables(scored, store)
    items = write_items(out / "items.parquet", scored, store)
    warnings = [
        *_warn_of_infinite_metrics(scored),
        *_warn_of_stray_directions(scored.graph, tables["scores"]),
        *note_replaced_scores(out, tables["scores"]),
        *items.notes,
    ]
    summary = summary.of(scored.graph)
    about = replace(
        _with_warnings(about, warnings),
        failures={cause: [*map(str, failure.nodes)] for cause, failure in summary.failures.items()},
        compute={**about.compute, **_compute_spent(summary, tables["stages"])},
        stage_seconds=_stage_seconds(scored.graph, store),
    )
    write_scores(out, tables["scores"], about)
    for name in tables.keys() - {"scores"}:
        write_table(out / f"{name}.csv", tables[name])
    write_logs(out, [scored.graph], summary, store)
    write_manifest(out, scored.graph, store, summary.commits)
    write_predictions(out / "predictions.csv", scored.graph, store)
    write_failures(out, summary)
    findings = replace(find(tables["scores"], about, planned=tables["runs"]), items=items.table)
    return make_report(findings, extras_of(scored.graph, tables, findings, store))


def _with_warnings(about: About, warnings: list[str]) -> About:
    for warning in warnings:
        print(f"Note: {warning}")
    return replace(about, notes=[*warnings, *about.notes])


def _warn_of_infinite_metrics(scored: ScoredGraph) -> Iterator[str]:
    states: dict[tuple[str, str], set[str]] = {}
    for state in scored.graph.nodes.values():
        for evaluation in state.evaluations:
            for metric, value in scored.metrics(state, evaluation).items():
                if value is None:
                    states.setdefault((metric, evaluation.task), set()).add(state.key)
    for (metric, task), keys in sorted(states.items()):
        yield (
            f"{metric} on {task} was NaN or infinite for {count(len(keys), 'model')}, and is "
            f"missing there. Their other metrics are kept. A mean of {metric} leaves them out."
        )


def _warn_of_stray_directions(graph: Graph, scores: pd.DataFrame) -> Iterator[str]:
    """A direction for a metric that does not exist is likely a slip."""
    if metrics := set(scores.metric.unique()):
        for metric in sorted(graph.study.settings.direction.keys() - metrics):
            yield f"{metric} has a direction, but the metrics are {', '.join(sorted(metrics))}."


def _compute_spent(summary: ExecutionSummary, stages: pd.DataFrame) -> dict[str, str]:
    return {
        "Trainings that it finished": f"{summary.trainings:,}",
        "Repeated after eviction": f"{summary.repeated:,}",
        "Its wall time": f"{duration(summary.wall_seconds)} on {count(summary.workers, 'worker')}",
        "Its worker time": duration(summary.busy_seconds + summary.preparing_seconds),
        "Worker time in all the stages used, whenever they ran, without scoring": duration(
            stages.seconds.sum()
        ),
    }


def _stage_seconds(graph: Graph, store: Store) -> dict[str, float]:
    """See `About.stage_seconds`."""
    timings, seconds = Timings.load(timings_file(graph), store), {}
    for method, run in {run.method: run for run in graph.runs}.items():
        if run_seconds := timings.run_seconds(run):
            seconds[method] = run_seconds / len(run.order)
    return seconds
