"""The manual's few lines, which import nothing of ours, give the main table."""

import re
from pathlib import Path

import pytest

from tests.sweeps import TOY

MANUAL = Path(__file__).parents[2] / "docs" / "statistics.md"


@pytest.mark.parametrize("design", ["orders=all seeds=1,2,3", "orders=balanced:24 repeats=2"])
def test_the_main_table_follows_from_runs_csv(sweep, monkeypatch, design):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    [code] = [block for block in blocks if "runs.csv" in block]
    assert "orchestrator" not in code
    swept, names = sweep(TOY, *design.split()), {}
    monkeypatch.chdir(swept.out)
    exec(code, names)
    main = swept.table("tables/main").set_index("arm")
    assert len(names["table"]) == 6
    for (score, method), row in names["table"].iterrows():
        shown = main.loc[method, [score, f"{score}_low", f"{score}_high"]]
        assert list(shown) == pytest.approx(list(row))
