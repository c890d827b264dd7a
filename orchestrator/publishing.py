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
from orchestrator.report.benchmarks import page_as_text, summed_up
from orchestrator.report.extras import extras_of
from orchestrator.report.formats import listing
from orchestrator.report.narrator import for_terminal
from orchestrator.report.settings import of_search
from orchestrator.report.tuning import of_tuning
from orchestrator.results.about import About, about_sweep
from orchestrator.results.folder import (
    OPTIONAL_TABLES,
    benchmark_folder,
    chosen_folder,
    write_plan,
    write_scores,
    write_table,
)
from orchestrator.results.items import write_items
from orchestrator.results.logs import write_logs
from orchestrator.results.outcomes import ExecutionSummary, Result, SweepInfo
from orchestrator.results.predictions import write_predictions
from orchestrator.results.reruns import ALL_STORED, note_replaced_scores
from orchestrator.results.search_tables import search_tables, write_trials
from orchestrator.results.tables import JOINED, Tables, make_tables, stacked
from orchestrator.store import Index, Store
from orchestrator.wording import count, duration, size
from trainables import InputError

WITHOUT_THE_SPACE = "# The study without the space, with the chosen settings:"


def publish(
    out: Path,
    sweep: SweepInfo,
    result: Result,
    summary: ExecutionSummary,
    index: Index,
    has_grown: bool,
) -> tuple[str, str]:
    """Write the results folder. Returns what to say of the scores, and of the files."""
    store = index.store
    if result.search or sweep.study.is_experiment:
        return _publish_in_parts(out, sweep, result, summary, index)
    if not result.scored.graph.runs:
        raise InputError(
            "the budget ended before one order was finished for every method and seed. The "
            "store has what was trained, and a larger budget goes on from there."
        )
    if has_grown:
        sweep = sweep._replace(costs=costs_of_finished(result.scored, summary.trainings, index))
        write_plan(out, sweep)
    about = about_sweep(sweep, result.scored)
    about = replace(about, notes=[*result.ending, *about.notes], found=result.found_orders)
    report, _ = _write_results(out, about, result.scored, summary, store)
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


def _publish_in_parts(
    out: Path, sweep: SweepInfo, result: Result, summary: ExecutionSummary, index: Index
) -> tuple[str, str]:
    """Each benchmark, or a search's chosen trial in each variant, ends as a sweep of its own.

    Those lie in folders inside this one, whose tables are theirs with more columns.
    """
    search, store = result.search, index.store
    write_logs(out, [], summary, store)
    if result.tested or search or not (out / "runs.csv").exists():  # Earlier results stay whole.
        write_trials(out, result)
    if not (result.tested or summary.failures):
        raise InputError("choosing settings needs every task's validation score: no trial had that")
    if not result.tested:
        return "", "Every trial failed, so nothing was tested."
    write_plan(out, sweep)
    commands = [sweep.study.command]
    if search and search.chosen:
        commands.append(f"{WITHOUT_THE_SPACE}\n{search.space.command_for(search.chosen.values)}")

    parts, tables = {}, {}
    for name, scored in result.tested.items():
        folder = (chosen_folder if search else benchmark_folder)(Path(), name)
        study, costs = scored.graph.study, costs_of_finished(scored, 0, index)
        notes = [*result.ending, *(sweep.notes if search else notes_of(study))]
        asked = study if search else sweep.study.each_benchmark[name]
        if left_out := [method for method in asked.methods if method not in study.methods]:
            notes.append(f"Every trial of the tuning failed for {listing(left_out)}.")
        own = SweepInfo(scored.graph.id, study, sweep.compute, costs, notes)
        write_plan(out / folder, own)
        # The plan's savings are the whole's, so this report gives only what was spent.
        about = replace(about_sweep(own, scored), compute={}, commands=commands)
        benchmark = name if search or sweep.study.benchmarks else ""  # It may only be tuned.
        about = replace(
            about, title=name or about.title, benchmark=benchmark, unfinished=bool(left_out)
        )
        parts[folder], tables[name] = _write_results(out / folder, about, scored, summary, store)
        tables[name]["summary"] = parts[folder].findings.summary
        write_report(out / folder, parts[folder], only=["summary.csv"] if search else None)

    first = next(iter(parts.values()))
    page = first if "" in tables else summed_up(sweep.study.name, parts)
    if search:
        whole = search_tables(result, tables)
        tested = {own.findings.about.benchmark: own.findings for own in parts.values()}
        told, exhibits = of_search(search, tested, store)
        exhibits.add_numbers("summary", whole["summary"])
        # Its table also holds trials that were pruned, so it has no one design.
        about = replace(first.findings.about, title=sweep.study.name, sweep=sweep.id, benchmark="")
        about = replace(about, compare_with=None, design=None, planned_runs=0)
        files = [
            commands[-1],
            f"Report   {out / 'report.html'}, sensitivity.pdf, points.csv",
            f"Optuna   optuna-dashboard {shlex.quote(f'sqlite:///{out}/optuna.db')}",
        ]
    else:
        whole = {file: stacked({name: tables[name][file] for name in tables}) for file in JOINED}
        told, exhibits = of_tuning(result.tunings, page.exhibits.disclaimer)
        files = [f"Report   {out / 'report.html'}", f"Table    {out / 'tables' / 'main.tex'}"]
    told = told._replace(warnings=[*note_replaced_scores(out, whole["scores"]), *told.warnings])
    write_scores(out, whole["scores"], about if search else None)
    write_table(out / "runs.csv", whole["runs"])
    joined = page._replace(told=told.then(page.told), exhibits=page.exhibits | exhibits)
    write_report(out, joined, only=None if page.parts else exhibits.files)
    said = ["", *result.ending, page_as_text(page), *told.warnings, *told.verdict]
    return "\n".join(said), "\n".join(files)


def _write_results(
    out: Path, about: About, scored: ScoredGraph, summary: ExecutionSummary, store: Store
) -> tuple[Report, Tables]:
    for name in OPTIONAL_TABLES:  # An earlier command's would pass for this one's.
        (out / name).unlink(missing_ok=True)
    tables = make_tables(scored, store)
    items = write_items(out / "items.parquet", scored, store)
    warnings = [
        *_warn_of_infinite_metrics(scored),
        *_warn_of_stray_directions(scored.graph, tables["scores"]),
        *note_replaced_scores(out, tables["scores"]),
        *items.notes,
    ]
    for warning in warnings:
        print(f"Note: {warning}")
    summary = summary.of(scored.graph)
    about = replace(
        about,
        notes=[*warnings, *about.notes],
        failures={cause: [*map(str, failure.nodes)] for cause, failure in summary.failures.items()},
        compute={**about.compute, **_compute_spent(summary, tables["stages"])},
        stage_seconds=_stage_seconds(scored.graph, store),
    )
    write_scores(out, tables["scores"], about)
    for name in tables.keys() - {"scores"}:
        write_table(out / f"{name}.csv", tables[name])
    write_logs(out, {*scored.graph.nodes, *scored.graph.preparations}, summary, store)
    write_manifest(out, scored.graph, store, summary.commits)
    write_predictions(out / "predictions.csv", scored.graph, store)
    findings = replace(find(tables["scores"], about, planned=tables["runs"]), items=items.table)
    report = make_report(findings, extras_of(scored.graph, tables, findings, store))
    return report, tables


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
