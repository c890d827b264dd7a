import pandas as pd

from orchestrator.report.formats import Table, markdown
from orchestrator.report.latex import escaped, latex
from orchestrator.results.folder import write_table

NAME = r"[a_b] & 5% $x$ #{~}^ \input|<i>*"
TABLE = Table("t", "T", NAME, pd.DataFrame({"method": [NAME, "*-1"], "mean": ["-1.0", "<1%"]}))


def test_markdown_keeps_text_as_text():
    lines = markdown(TABLE).splitlines()
    assert lines[:2] == ["| method | mean |", "| :-- | --: |"]
    assert lines[2] == r"| \[a_b\] \& 5% \$x\$ #{\~}^ \\input\|\<i>\* | -1.0 |"


def test_latex_keeps_text_as_text_and_gives_numbers_a_minus_sign():
    assert r"{[}a\_b{]} \& 5\% \$x\$ \#\{{\textasciitilde}\}" in latex(TABLE)
    assert r"& $-$1.0 \\" in latex(TABLE)
    assert r"{*}-1 & \ensuremath{<}1\% \\" in latex(TABLE)


def test_latex_spells_out_what_pdflatex_cannot_read():
    assert escaped("λ≤Δ é") == r"\ensuremath{\lambda}\ensuremath{\leq}\ensuremath{\Delta} \'e"
    assert "(U+4E2D)" in escaped("中")


def test_a_spreadsheet_gets_no_formula(tmp_path):
    write_table(
        tmp_path / "t.csv", pd.DataFrame({"method": ["=1+1", "-0.5"], "mean": [-1.5, None]})
    )
    assert (tmp_path / "t.csv").read_text().split() == ["method,mean", "'=1+1,-1.5", "-0.5,"]
