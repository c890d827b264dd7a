"""Writing a page, with its figures and tables both as files and as downloads inside it."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from orchestrator.report.formats import Table, as_markdown, markdown
from orchestrator.report.latex import latex
from orchestrator.report.narrator import Narration
from orchestrator.report.paper import save
from orchestrator.results.folder import replacing, write_table

TEMPLATES = Environment(
    loader=PackageLoader("orchestrator.report"), autoescape=True, undefined=StrictUndefined
)
MEDIA = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv", "tex": "text/plain"}


class PageFigure(NamedTuple):
    name: str
    title: str
    caption: str
    inches: float
    files: dict[str, str]
    """Data URLs, by suffix."""


class PageTable(NamedTuple):
    table: Table
    files: dict[str, str]


def write_figure(
    folder: Path, name: str, title: str, figure: Figure, caption: str, stamp: str
) -> PageFigure:
    save(figure, folder / name, stamp)
    return PageFigure(
        name, title, caption, figure.get_figwidth(), _urls(folder, name, "pdf", "png")
    )


def write_table_files(folder: Path, table: Table) -> PageTable:
    folder.mkdir(exist_ok=True)
    numbers = table.cells if table.numbers is None else table.numbers
    write_numbers(folder / f"{table.name}.csv", numbers, table.disclaimer)
    for suffix, text in (("tex", latex(table)), ("md", markdown(table))):
        (folder / f"{table.name}.{suffix}").write_text(text, encoding="utf-8")
    return PageTable(table, _urls(folder, table.name, "tex", "csv"))


def write_numbers(path: Path, numbers: pd.DataFrame, disclaimer: str) -> None:
    """A CSV file has no caption, so a column holds the disclaimer."""
    write_table(path, numbers.assign(disclaimer=disclaimer) if disclaimer else numbers)


def write_page(
    out: Path, template: str, told: Narration, library: bytes = b"", **context: Any
) -> None:
    """Fill one of the templates, which all extend layout.html, as the folder's report.html.

    The page may run our own scripts and `library`, and no other. It may contact nothing.
    """
    folder = files("orchestrator.report") / "templates"
    scripts = {name: (folder / f"{name}.js").read_text("utf-8") for name in ("page", "explorer")}
    hashes = [
        base64.b64encode(hashlib.sha256(script).digest()).decode()
        for script in (library, *map(str.encode, scripts.values()))
    ]
    page = TEMPLATES.get_template(template).render(
        told=told, scripts=scripts, hashes=hashes, **context
    )
    with replacing(out / "report.html") as file:
        file.write_text(page, encoding="utf-8")
    words = [context["about"].disclaimer, *told.warnings, *told.verdict]
    (out / "verdict.md").write_text(as_markdown(" ".join(words)) + "\n", encoding="utf-8")


def _urls(folder: Path, name: str, *suffixes: str) -> dict[str, str]:
    return {
        suffix: f"data:{MEDIA[suffix]};base64,"
        + base64.b64encode((folder / f"{name}.{suffix}").read_bytes()).decode()
        for suffix in suffixes
    }
