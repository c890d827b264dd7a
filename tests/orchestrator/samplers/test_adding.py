"""The sampler that docs/development.md shows, added in the way that it says."""

import re
import sys
from types import ModuleType

import pytest

from orchestrator.planning.clock import Clock
from orchestrator.study.phrases import SAMPLERS
from tests.orchestrator.samplers.driving import runs_of
from tests.sweeps import REPOSITORY, TOY
from trainables import InputError


@pytest.fixture(autouse=True)
def both_ways(monkeypatch):
    page = (REPOSITORY / "docs" / "development.md").read_text()
    module = ModuleType("both_ways")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    monkeypatch.setitem(sys.modules, "both_ways", module)
    monkeypatch.setitem(SAMPLERS, "both_ways", "both_ways:BothWays")


def test_it_runs_into_a_folder_of_its_own(sweep, bench):
    swept = sweep(TOY, "orders=both_ways", "budget=100")
    assert set(swept.table("runs").order) == {"a>b>c", "c>b>a"}
    assert swept.plan["sweep"] != bench.sampler(TOY, "orders=search", "budget=100").id


def test_a_budget_ends_it_although_it_never_looks_at_one(sweep, bench, monkeypatch):
    assert set(runs_of(bench.drive(TOY, "orders=both_ways", "budget=6")).order) == {"a>b>c"}
    with pytest.raises(InputError, match="nothing to run"):
        bench.drive(TOY, "orders=both_ways", "budget=1")
    monkeypatch.setattr(Clock, "deadline", 0)
    late = sweep(TOY, "orders=both_ways", "budget=1h")
    assert (late.status, "the budget ended before" in late.said) == (2, True)
