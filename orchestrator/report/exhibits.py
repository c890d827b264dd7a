"""A report's tables and figures, as files. Each is stamped here, since it may travel alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import pandas as pd

from orchestrator.report.formats import Table, data_url, markdown, without_gaps
from orchestrator.report.latex import latex
from orchestrator.report.paper import Chart, as_files
from orchestrator.results.folder import without_formulas


@dataclass
class Exhibits:
    disclaimer: str
    """The problem's. A CSV file has no caption, so a column holds it."""
    benchmark: str = ""
    """It keeps their LaTeX labels apart from another benchmark's."""
    shown: dict[str, Table | Chart] = field(default_factory=dict)
    """By their path in the report's folder, without a suffix."""
    files: dict[str, bytes] = field(default_factory=dict)

    def add_numbers(self, path: str, numbers: pd.DataFrame) -> None:
        stamped = numbers.assign(disclaimer=self.disclaimer) if self.disclaimer else numbers
        self.files[f"{path}.csv"] = without_formulas(stamped).to_csv(index=False).encode()

    def add_table(self, table: Table, remark: str) -> None:
        path = f"tables/{table.name}"
        if len(table.cells):
            self.add_numbers(path, table.cells if table.numbers is None else table.numbers)
            caption = " ".join(f"{table.caption} {self.disclaimer} {remark}".split())
            table = self.shown[path] = without_gaps(replace(table, caption=caption))
            label = re.sub(r"[^\w-]", "_", f"{self.benchmark}-{table.name}").removeprefix("-")
            self.files[f"{path}.tex"] = latex(replace(table, name=label)).encode()
            self.files[f"{path}.md"] = markdown(table).encode()
        elif table.if_empty:
            self.shown[path] = table

    def add_chart(self, chart: Chart, remark: str) -> None:
        self.shown[chart.path] = chart
        for suffix, content in as_files(
            chart.figure, f"{self.disclaimer} {remark}".strip()
        ).items():
            self.files[f"{chart.path}.{suffix}"] = content

    def url(self, path: str, suffix: str) -> str:
        return data_url(suffix, self.files[f"{path}.{suffix}"])

    def embedded_bytes(self, paths: Collection[str]) -> int:
        """What these take up in a page, where their files are in Base64."""
        return sum(len(file) for name, file in self.files.items() if name[:-4] in paths) * 4 // 3

    def __or__(self, other: "Exhibits") -> "Exhibits":
        return replace(self, shown=self.shown | other.shown, files=self.files | other.files)
