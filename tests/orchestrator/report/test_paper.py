"""The tables and figures of 15 methods and 10 tasks, in a two-column paper."""

import re
import shutil
import subprocess
from itertools import combinations

import pandas as pd
import pytest

from orchestrator.report import Extras, find, heat_maps, make_report, settings
from orchestrator.report.formats import Table
from orchestrator.report.latex import escaped, latex
from orchestrator.report.paper import COLUMN, Chart, paper_style
from orchestrator.results.about import About
from tests.release.projects import IN_THIS_PROCESS
from tests.scores import crowded, flat

ODD = r"[a_b] & 5% $x$ #{~}^ \input|<i>* EWC λ=100 Ω±½ Æé ą 中文 😀 " + '"q"'
# \resizebox would hide an overflow by shrinking, so it is made to say by how much.
START = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\renewcommand\resizebox[3]{\sbox0{#3}\typeout{WIDTH \the\wd0 of \the\linewidth}\usebox0}
\begin{document}
"""


@pytest.fixture(scope="module")
def made():
    table = crowded()
    table = pd.concat([table, table[table.step == 10].assign(metric="hd95")], ignore_index=True)
    findings = find(table, About(title="", metric="dice", disclaimer="Made-up scores. " * 5))
    for name in ("positions", "pairs"):  # So few runs leave no cell significant.
        numbers = findings.numbers[name]
        numbers.loc[numbers.effect.notna().cumsum() <= 3, ["low", "high"]] = 1
    return make_report(findings, Extras()).exhibits


def compiled(folder, body):
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    (folder / "paper.tex").write_text(START + body + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return re.findall(r"Overfull.*|Float too large.*|.*multiply defined", done.stdout), done.stdout


def test_everything_fits_without_being_shrunk(made, tmp_path):
    tables = [one for one in made.shown.values() if isinstance(one, Table)]
    assert {"main", "metrics", "tasks", "extremes"} <= {table.name for table in tables}
    body = "".join(map(latex, tables))
    for path, _, _, figure in (one for one in made.shown.values() if isinstance(one, Chart)):
        name = path.rpartition("/")[2]
        (tmp_path / f"{name}.pdf").write_bytes(made.files[f"{path}.pdf"])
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
    cells = pd.DataFrame([["m", *["100.0 [99.0, 101.0]"] * 12]], columns=[*"abcdefghijklm"])
    assert compiled(tmp_path, latex(Table("t", "T", "", cells)))[0]


def test_any_character_compiles(tmp_path):
    every = "\n".join(escaped(chr(number)) for number in range(0x2400))
    assert compiled(tmp_path, rf"\raggedright {every}")[0] == []


def test_any_name_compiles(tmp_path):
    cells = pd.DataFrame({"method": [ODD[:34], ODD[34:]], "mean ↑": ["-1.0 [-2.0, 0.0]", "<1%"]})
    assert compiled(tmp_path, latex(Table("t", "T", ODD, cells, bold={(0, 1)})))[0] == []


def overprinted(figure):
    """The texts that leave the figure, and the pairs that overlap."""
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts += [*axes.texts, axes._left_title]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [axis.label, *(tick.label1 for tick in ticks)]
    texts = [text for text in texts if text.get_visible() and text.get_text().strip("•")]
    boxes = [(text.get_text(), text.get_window_extent().padded(-0.6)) for text in texts]
    outside = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    return outside + [
        (first, second)
        for (first, box), (second, other) in combinations(boxes, 2)
        if box.overlaps(other)
    ]


@pytest.mark.parametrize("name", ["distribution", "steps", "curves", "positions", "pairs"])
def test_a_crowded_figure_is_legible_and_has_the_disclaimer(made, name):
    figure = made.shown[f"figures/{name}"].figure
    with paper_style():
        assert overprinted(figure) == []
    assert figure.get_suptitle().startswith("Made-up scores.")


@pytest.mark.parametrize("name", ["positions", "pairs"])
def test_a_crowded_heat_map_marks_significance(made, name):
    *maps, bar = made.shown[f"figures/{name}"].figure.axes
    assert sum(len(axes.texts) for axes in maps) >= 3
    assert "dot: the 95% interval" in bar.get_xlabel()


@pytest.mark.parametrize("draw", [heat_maps.positions, heat_maps.pairs])
def test_a_small_heat_map_of_zeros_is_legible(draw):
    table = pd.concat(flat({"a>b": [1, 2], "b>a": [1, 2]}, method) for method in "mn")
    with paper_style():
        figure = draw(find(table, About(title="", metric="dice"))).figure
        assert overprinted(figure) == []
    assert len(figure.axes[-1].get_xticks()) == 3


SEED_DECIDES = """
TASKS = ["a"]

def train(state, task, seed, gain=0.0):
    return 50 + seed % 10 + gain * (20 if seed == 1 else -10)

def score(state, task, split):
    return state
"""


def test_a_searchs_bands_end_with_the_possible_scores(sweep, monkeypatch, tmp_path):
    (tmp_path / "mine.py").write_text(SEED_DECIDES)
    figures, draw = [], settings.sensitivity_figure
    monkeypatch.setattr(
        settings, "sensitivity_figure", lambda found: figures.append(draw(found)) or figures[0]
    )
    swept = sweep("problem=mine.py", "seeds=1,2", "space.settings.gain=0,1", *IN_THIS_PROCESS)
    assert swept.table("sensitivity").margin.max() > 100
    assert figures[0].axes[0].get_ylim() == pytest.approx((0, 100), abs=2.1)
