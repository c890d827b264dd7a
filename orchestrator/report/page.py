"""The page: which figures and tables it has, and where they stand."""

import base64
import fnmatch
import hashlib
from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from orchestrator.report import figures, heat_maps
from orchestrator.report.examples import predictions
from orchestrator.report.exhibits import Exhibits
from orchestrator.report.explorer import explorer_data, plotly
from orchestrator.report.extras import Extras
from orchestrator.report.findings import Findings
from orchestrator.report.formats import as_markdown
from orchestrator.report.main_tables import main_tables
from orchestrator.report.narrator import Narration, narrate
from orchestrator.report.paper import Chart, paper_style
from orchestrator.report.procedures import procedures
from orchestrator.report.tables import of_methods, of_orders
from orchestrator.results.folder import replacing


class Section(NamedTuple):
    """Its exhibits are named by their paths, with * for any text. It shows those that exist."""

    title: str
    exhibits: str
    folded: str = ""
    """The tables that open on a click."""


SECTIONS = {
    "top": Section(
        "Verdict", "tables/settings sensitivity tables/main tables/ranks figures/distribution"
    ),
    "trials": Section("Trials", "tables/test-* tables/trials importances"),
    "methods": Section(
        "Methods",
        "tables/per_task tables/metrics figures/steps figures/curves figures/metrics",
        "tables/comparisons tables/test_set tables/summary tables/tasks tables/precision",
    ),
    "effects": Section(
        "Effects of order",
        "tables/order_effects tables/found figures/positions figures/pairs tables/late "
        "tables/together",
        "tables/extremes tables/spread tables/variance tables/disparity",
    ),
    "predictions": Section("Predictions", "figures/predictions"),
    "appendix": Section("Appendix", "tables/tuning"),
}
"""The appendix also gets any exhibit that no section names."""
OF_A_BENCHMARK = ("tables/main", "figures/distribution", "figures/steps")
"""What the page of several benchmarks shows of each, as far as it has room."""
MAX_BYTES, TEXT_BYTES = 4_900_000, 250_000
"""Of the whole page, and what is kept for its own text."""
TEMPLATES = Environment(
    loader=PackageLoader("orchestrator.report"), autoescape=True, undefined=StrictUndefined
)


class Report(NamedTuple):
    findings: Findings
    extras: Extras
    told: Narration
    exhibits: Exhibits
    explorer: dict[str, Any]
    parts: Mapping[Path, "Report"] = {}
    """Those that the page sums up, by their folders. It then has no runs of its own."""


def make_report(findings: Findings, extras: Extras) -> Report:
    about, exhibits = findings.about, Exhibits(findings.about.disclaimer, findings.about.benchmark)
    exhibits.add_numbers("summary", findings.summary)
    exhibits.files["methods.md"] = f"{procedures(findings)}\n".encode()
    if findings.methods:
        for name, numbers in findings.numbers.items():
            exhibits.add_numbers(f"tables/{name}", numbers)
        scores = f"Scores are {about.split} {findings.metric.label}."
        for table in (*main_tables(findings), *of_methods(findings), *of_orders(findings)):
            exhibits.add_table(table, f"{scores * (table.name != 'metrics')} {findings.remark}")
    remark, scored = findings.remark, len(findings.by_final)
    if len(findings.shown) < scored:
        remark += f" Only the best {len(findings.shown)} of {scored} are shown."
    with paper_style():
        for chart in _figures(findings, extras) if scored else ():
            exhibits.add_chart(chart, remark)
    return Report(findings, extras, narrate(findings), exhibits, _explorer(findings, exhibits))


def _figures(findings: Findings, extras: Extras) -> Iterator[Chart]:
    yield figures.distribution(findings)
    if findings.metric.has_steps:
        yield figures.steps(findings, [findings.metric], "steps", "Score by step")
    if others := [metric for metric in findings.other_metrics if metric.has_steps]:
        yield figures.steps(findings, others, "metrics", "The other metrics by step")
    if findings.design.steps > 1:
        yield figures.curves(findings)
    if not findings.design.has_groups and findings.rows("final").orders.max() > 1:
        yield heat_maps.positions(findings)
        yield heat_maps.pairs(findings)
    if extras.drawings and extras.drawings.rows:
        yield predictions(findings, extras.drawings)


def _explorer(findings: Findings, exhibits: Exhibits) -> dict[str, Any]:
    if not findings.runs.final.notna().any():
        return {}
    room = MAX_BYTES - TEXT_BYTES - len(plotly()[1]) - exhibits.embedded_bytes(exhibits.shown)
    return explorer_data(findings, max(room, MAX_BYTES // 10))


def write_report(out: Path, report: Report, only: Collection[str] | None = None) -> None:
    """The page and verdict.md, and as files all its exhibits, or `only` these."""
    # A file left by an earlier report would pass for part of this one.
    for section in SECTIONS.values():
        for path in fnmatch.filter(f"{section.exhibits} {section.folded}".split(), "*/*"):
            for suffix in ("csv", "tex", "md", "pdf", "png"):
                for stale in out.glob(f"{path}.{suffix}"):
                    stale.unlink()
    words = [report.exhibits.disclaimer, *report.told.warnings, *report.told.verdict]
    written = {
        **{name: report.exhibits.files[name] for name in only or report.exhibits.files},
        "verdict.md": f"{as_markdown(' '.join(words))}\n".encode(),
        "report.html": _html(report).encode(),
    }
    for name, content in written.items():
        with replacing(out / name) as file:
            file.write_bytes(content)


def _html(report: Report) -> str:
    """The page may run our own scripts and plotly.js, and no other. It may contact nothing."""
    folder = files("orchestrator.report") / "templates"
    scripts = {name: (folder / f"{name}.js").read_text("utf-8") for name in ("page", "explorer")}
    library, packed = plotly() if report.explorer else (b"", "")
    hashes = [
        base64.b64encode(hashlib.sha256(script).digest()).decode()
        for script in (library, *map(str.encode, scripts.values()))
    ]

    def found(paths: str) -> list[str]:
        shown = report.exhibits.shown
        return [path for pattern in paths.split() for path in fnmatch.filter(shown, pattern)]

    sections = {
        name: (title, found(exhibits), found(folded))
        for name, (title, exhibits, folded) in SECTIONS.items()
        if found(f"{exhibits} {folded}")
    }
    placed = {path for _, shown, folded in sections.values() for path in (*shown, *folded)}
    for path in (path for path in report.exhibits.shown if path not in placed):
        sections.setdefault("appendix", (SECTIONS["appendix"].title, [], []))[1].append(path)
    return TEMPLATES.get_template("report.html").render(
        **report._asdict(),
        sections=sections,
        excerpts=[*_excerpts(report)],
        scripts=scripts,
        hashes=hashes,
        plotly=packed,
    )


def _excerpts(report: Report) -> Iterator[tuple[Path, Report, list[str]]]:
    """Each benchmark's own page, its report, and those of its exhibits that there is room for."""
    room = MAX_BYTES - TEXT_BYTES - report.exhibits.embedded_bytes(report.exhibits.shown)
    for folder, own in report.parts.items():
        paths = [path for path in OF_A_BENCHMARK if path in own.exhibits.shown]
        while paths and own.exhibits.embedded_bytes(paths) > room / len(report.parts):
            paths.pop()
        yield folder / "report.html", own, paths
