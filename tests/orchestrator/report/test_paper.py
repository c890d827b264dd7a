"""The tables and figures of 15 methods and 10 tasks, in a two-column paper."""

import re
import shutil
import subprocess
from itertools import combinations

import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from orchestrator.report import find, page
from orchestrator.report.formats import Table
from orchestrator.report.heat_maps import heat_maps
from orchestrator.report.latex import latex
from orchestrator.report.paper import COLUMN, paper_style
from orchestrator.report.tables import make_tables
from orchestrator.results.about import About
from orchestrator.statistics import position_effects
from tests.scores import crowded, flat

ODD = r"[a_b] & 5% $x$ #{~}^ \input|<i>* EWC λ=100 Ω±½ Æé ą 中文 😀 " + '"q"'
# \resizebox would hide an overflow by shrinking, so it is made to say by how much.
START = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\renewcommand\resizebox[3]{\sbox0{#3}\typeout{WIDTH \the\wd0 of \the\linewidth}\usebox0}
\begin{document}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    table = crowded()
    table = pd.concat([table, table[table.step == 10].assign(metric="hd95")], ignore_index=True)
    findings = find(table, About(title="", metric="dice"))
    data = page._write_numbers(tmp_path_factory.mktemp("numbers"), findings)
    for name in ("positions", "pairs"):  # So few runs leave no cell significant.
        data[name].loc[:2, ["low", "high"]] = 1
    with paper_style():
        figures = {name: figure for name, _, figure, _ in page._figures(findings, data, None)}
    return make_tables(findings, data), figures


def compiled(folder, body):
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    (folder / "paper.tex").write_text(START + body + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return re.findall(r"Overfull.*|Float too large.*|.*multiply defined", done.stdout), done.stdout


def test_everything_fits_without_being_shrunk(made, tmp_path):
    tables, figures = made
    assert {"main", "metrics", "tasks", "extremes"} <= {table.name for table in tables}
    body = "".join(map(latex, tables))
    for name, figure in figures.items():
        with paper_style():
            figure.savefig(tmp_path / f"{name}.pdf")
        kind = "figure" if figure.get_figwidth() == COLUMN else "figure*"
        body += (
            rf"\begin{{{kind}}}\includegraphics[width=\linewidth]{{{name}}}"
            rf"\caption{{{'A caption of some length. ' * 10}}}\end{{{kind}}}"
        )
    faults, log = compiled(tmp_path, body)
    assert faults == []
    assert log.count("WIDTH") == body.count(r"\toprule") > len(tables)
    [tasks] = [latex(table) for table in tables if table.name == "tasks"]
    assert len(re.findall(r"\.\d \\\\$", tasks, re.MULTILINE)) == 150


def test_an_overflow_would_be_noticed(tmp_path):
    cells = pd.DataFrame([["m", *["100.0 [99.0, 101.0]"] * 9]], columns=[*"abcdefghij"])
    assert compiled(tmp_path, latex(Table("t", "T", "", cells)))[0]


def test_any_name_compiles(tmp_path):
    cells = pd.DataFrame({"method": [ODD[:34], ODD[34:]], "mean ↑": ["-1.0 [-2.0, 0.0]", "<1%"]})
    assert compiled(tmp_path, latex(Table("t", "T", ODD, cells, bold={(0, 1)})))[0] == []


def overprinted(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    maps, bar = figure.axes
    texts = [text for text in (*maps.texts, *bar.get_xticklabels()) if text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent(renderer).padded(-0.6)) for text in texts]
    outside = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    return outside + [
        (first, second)
        for (first, box), (second, other) in combinations(boxes, 2)
        if box.overlaps(other)
    ]


@pytest.mark.parametrize("name", ["positions", "pairs"])
def test_a_crowded_heat_map_is_legible_and_marks_significance(made, name):
    figure = made[1][name]
    with paper_style():
        assert overprinted(figure) == []
    assert sum(len(line.get_xdata()) for line in figure.axes[0].lines) >= 3
    assert "dot: the 95% interval" in figure.axes[0].texts[-1].get_text()


def test_a_heat_map_of_zeros_is_legible():
    findings = find(flat({"a>b": [1, 2], "b>a": [1, 2]}), About(title="", metric="dice"))
    with paper_style():
        figure = heat_maps(findings, findings.of_each_arm(position_effects), "position")
        assert overprinted(figure) == []
    assert len(figure.axes[1].get_xticks()) == 3
