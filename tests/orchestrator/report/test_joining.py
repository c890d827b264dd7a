"""A later report of a sweep's own table, alone or joined with another's."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from orchestrator.planning.costs import Costs
from orchestrator.report.from_table import Options, find_in_tables
from orchestrator.report.provisional import Snapshots
from orchestrator.results.about import about_sweep
from orchestrator.results.folder import write_scores
from orchestrator.results.joining import read_benchmarks
from orchestrator.results.outcomes import SweepInfo
from orchestrator.results.tables import score_table
from orchestrator.store import Store
from tests.orchestrator.samplers.driving import Bench
from tests.sweeps import TOY
from trainables import InputError


@pytest.fixture
def swept(tmp_path, monkeypatch):
    """Writes a folder as a sweep with made-up scores would, if it ended or was interrupted."""
    monkeypatch.chdir(tmp_path)

    def folder(name, *arguments, interrupted=False, kept="seed > 0"):
        sampler = Bench(Store(name)).drive(TOY, *arguments)
        scored, out = sampler.result().scored, Path(name)
        costs = Costs(*[0] * len(Costs.__dataclass_fields__))
        sweep = SweepInfo(sampler.id, scored.graph.study, None, costs, [])
        write_scores(out, score_table(scored).query(kept), about_sweep(sweep, scored))
        (out / "study.yaml").write_text(yaml.safe_dump(sweep.study.resolved))
        if interrupted:
            with pytest.raises(KeyboardInterrupt), Snapshots(out, sweep, sampler.result):
                raise KeyboardInterrupt
        return out / "scores.csv"

    return folder


def found(*paths, **options):
    tables = read_benchmarks(paths, "", check_studies=True, pooled=())
    return find_in_tables(tables, replace(Options(scores="given"), **options))[""]


def test_sweeps_that_allow_other_orders_are_not_joined(swept):
    first = swept("a", "methods=plain", "restrict.first=a")
    with pytest.raises(InputError, match="over different orders"):
        found(first, swept("b", "methods=careful", "restrict.first=b"))


@pytest.mark.parametrize("lack", [{"interrupted": True}, {"kept": "seed < 49"}])
def test_runs_that_are_missing_stay_missing_beside_a_whole_sweep(swept, lack):
    part = swept("a", "methods=plain", "orders=balanced:12", "budget=100", **lack)
    whole = swept("b", "methods=careful", "orders=balanced:12")
    assert [found(*paths).complete for paths in ([whole], [part], [part, whole])] == [1, 0, 0]


def test_a_run_that_two_sweeps_have_keeps_its_square(swept):
    paths = [swept(name, "methods=plain", f"orders={name}") for name in ("all", "balanced:12")]
    joined = found(*paths)
    assert (joined.complete, joined.ranked.orders.item()) == (True, 12)


@pytest.mark.parametrize("sizes", [(10, 25), (25, 10)])
def test_the_runs_that_two_methods_share_are_paired_whichever_has_more(swept, sizes):
    paths = [
        swept(name, "count=5", f"methods={name}", f"orders=balanced:{size}")
        for name, size in zip(("plain", "careful"), sizes, strict=True)
    ]
    assert found(*paths).comparisons.paired.all()


def test_methods_that_drew_every_order_on_other_seeds_are_compared(swept):
    ours = swept("a", "methods=plain", "orders=balanced:15")
    theirs = swept("b", "methods=careful", "orders=balanced:15", "seeds=100")
    pair = found(ours, theirs).comparisons.iloc[0]
    assert (pair.paired, pair.low < pair.difference < pair.high) == (False, True)


def test_a_searchs_validation_scores_are_those_of_its_trials(sweep):
    search = sweep(TOY, "count=2", "methods=careful", "space.settings.ideal=0,1", "seeds=1,2")
    means = found(search.out / "scores.csv", split="val").rows("final")["mean"]
    assert sorted(means) == pytest.approx(sorted(search.table("points").objective))
