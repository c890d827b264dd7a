"""A sweep's report: which figures and tables it has, and what fills its page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from orchestrator import statistics
from orchestrator.report import figures
from orchestrator.report.explorer import explorer_data, plotly
from orchestrator.report.extras import Extras, preparation_logs, run_costs, stage_logs
from orchestrator.report.figures import Drawings
from orchestrator.report.findings import Findings
from orchestrator.report.heat_maps import heat_maps
from orchestrator.report.narrator import narrate
from orchestrator.report.paper import paper_style
from orchestrator.report.tables import make_tables
from orchestrator.report.writing import write_figure, write_numbers, write_page, write_table_files
from orchestrator.statistics.samples import OwnSeeds
from orchestrator.wording import count

OF_EACH_ARM = {
    "orders": statistics.order_table,
    "curves": statistics.forgetting_curves,
}
OF_TASKS = {
    "tasks": statistics.task_scores,
    "disparity": lambda arm: pd.DataFrame([statistics.disparity(arm)]),
    "positions": statistics.position_effects,
    "pairs": statistics.pair_effects,
}
OF_CLASSES = {"late": statistics.late_effects, "together": statistics.together_effects}
SOMETIMES_WRITTEN = (
    *("distribution", "steps", "metrics", "positions", "pairs", "curves", "predictions"),
    *("main", "per_task", "summary", "comparisons", "test_set", "precision", "tasks", "orders"),
    *("found", "order_effects", "spread", "extremes", "variance", "disparity", "late", "together"),
)
MAX_LISTED = 500
MAX_PANELS = 9
MAX_BYTES, TEXT_BYTES = 4_900_000, 250_000
"""Of the whole page, and what is kept for its own text."""
MARKED = "Marked cells have a 95% interval, not corrected for their number, that excludes zero."


def write_report(out: Path, findings: Findings, extras: Extras) -> None:
    stages = extras.stages
    # A file left by an earlier report would pass for part of this one.
    for stale in [*out.glob("figures/*"), *out.glob("tables/*")]:
        if stale.stem in SOMETIMES_WRITTEN:
            stale.unlink()
    write_numbers(out / "summary.csv", findings.summary, findings.about.disclaimer)
    data, tables = _write_numbers(out / "tables", findings), {}
    if data:
        made = make_tables(findings, data, extras.items)
        tables = {table.name: write_table_files(out / "tables", table) for table in made}
    stamp, scored = findings.stamp, len(findings.by_final)
    if len(findings.shown) < scored:
        stamp = f"{stamp} Only the best {len(findings.shown)} of {scored} are shown.".strip()
    with paper_style():
        shown = {
            name: write_figure(out / "figures", name, title, figure, caption, stamp)
            for name, title, figure, caption in _figures(findings, data, extras.drawings)
        }

    files = [figure.files for figure in shown.values()] + [table.files for table in tables.values()]
    urls = [url for by_suffix in files for url in by_suffix.values()]
    explorer = _explorer(findings, data, MAX_BYTES - TEXT_BYTES - sum(map(len, urls)))
    write_page(
        out,
        "report.html",
        narrate(findings),
        plotly()[0] if explorer else b"",
        about=findings.about,
        stamp=findings.stamp,
        findings=findings,
        extras=extras,
        figures=shown,
        tables=tables,
        explorer=explorer,
        plotly=plotly()[1] if explorer else "",
        incomplete=findings.runs[findings.runs.final.isna()][["arm", "seed", "order"]],
        used=_runs_used(findings),
        max_listed=MAX_LISTED,
        prepared=[] if stages is None else preparation_logs(stages),
        logged=[] if stages is None else stage_logs(stages),
        costs=[] if extras.costs is None else run_costs(extras.costs),
        machines=[] if stages is None else stages.machine.unique(),
    )


def _write_numbers(folder: Path, findings: Findings) -> dict[str, pd.DataFrame]:
    """The unrounded numbers behind the figures and tables, which are written even if empty."""
    if not findings.arms:
        return {}
    tables = OF_EACH_ARM | (OF_CLASSES if findings.has_groups else OF_TASKS)
    data = {
        name: findings.of_each_arm(table_of).assign(complete=findings.complete)
        for name, table_of in tables.items()
    }
    steps = pd.concat(metric.by_step for metric in (findings.metric, *findings.other_metrics))
    data["steps"] = steps.assign(complete=steps.complete & findings.complete)
    data["comparisons"] = findings.comparisons
    folder.mkdir(exist_ok=True)
    for name, numbers in data.items():
        write_numbers(folder / f"{name}.csv", numbers, findings.about.disclaimer)
    return data


def _explorer(findings: Findings, data: Mapping[str, pd.DataFrame], room: int) -> dict[str, Any]:
    if not findings.runs.final.notna().any():
        return {}
    return explorer_data(findings, data["orders"], max(room - len(plotly()[1]), MAX_BYTES // 10))


def _figures(
    findings: Findings, data: Mapping[str, pd.DataFrame], drawings: Drawings | None
) -> Iterator[tuple[str, str, Figure, str]]:
    if not findings.shown:
        return
    dots = "A dot is one order. Dots differ by training noise as well as by their order."
    if findings.ranked.noise_floor.notna().any():
        dots = (
            "A dot is one order, averaged over its seeds. If the dots spread well beyond the grey "
            "bar, they differ by more than training noise."
        )
    yield (
        "distribution",
        "Every order's score",
        figures.distribution(findings),
        dots,
    )
    with_steps = [
        metric
        for metric in (findings.metric, *findings.other_metrics)
        if metric.by_step.dropna(subset="mean").step.nunique() > 1
    ]
    so_far = "The mean over the tasks learned so far, after each task. Bands are 95% intervals."
    if with_steps and with_steps[0] is findings.metric:
        yield "steps", "Score by step", figures.steps(findings, [with_steps.pop(0)]), so_far
    if with_steps:
        if len(with_steps) > MAX_PANELS:
            so_far += f" These are the first {MAX_PANELS} metrics, and tables/steps.csv has all."
        figure = figures.steps(findings, with_steps[:MAX_PANELS])
        yield "metrics", "The other metrics by step", figure, so_far
    if findings.steps > 1:
        yield (
            "curves",
            "Forgetting curves",
            figures.curves(findings, data["curves"]),
            "The score of whichever task is learned first, second and so on, as a mean over orders "
            "and seeds: dotted until it is learned, then solid. Bands are 95% intervals.",
        )
    if findings.steps > 1 and not findings.has_groups and findings.rows("final").orders.max() > 1:
        caution = ""
        every = findings.complete and (findings.rows("final").design == "all").all()
        if not every or findings.arms[0].is_restricted:
            caution = " Without all the orders, a cell also carries the other tasks' effects."
        if data["positions"].low.isna().all():
            caution += " These runs give no interval, and any cell may be noise."
        yield (
            "positions",
            "Each task in each position",
            heat_maps(findings, data["positions"], "position in the order"),
            "The mean final score of the orders that have the task in that position, less the "
            f"mean of all orders. {MARKED}{caution}",
        )
        yield (
            "pairs",
            "One task before another",
            heat_maps(findings, data["pairs"], "learned later", "learned earlier"),
            "The mean final score of the orders that learn the row's task at any time before the "
            f"column's, less that of the orders that learn it after. {MARKED}{caution}",
        )
    if drawings and drawings.rows:
        figure = figures.predictions(findings, drawings)
        yield "predictions", "What the worst and best orders predict", figure, drawings.caption


def _runs_used(findings: Findings) -> pd.DataFrame:
    rows = []
    for arm in findings.arms:
        used = arm.sample("final")
        seeds = "one for each run" if isinstance(used, OwnSeeds) else ", ".join(used.table.columns)
        if arm.has_map:
            mapped = count(arm.grid("final").table.size, "run")
            seeds += f" (the spread over orders rests on {mapped} with shared seeds)"
        rows.append(
            {
                "method": arm.label,
                "runs listed": len(arm.runs),
                "with a final score": arm.runs.final.count(),
                "in the statistics": used.table.size,
                "their orders": used.shape[0],
                "their seeds": seeds,
            }
        )
    return pd.DataFrame(rows)
