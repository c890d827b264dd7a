"""A sweep lists its store once, however many batches it has."""

from collections import Counter

import pytest

from orchestrator.planning.plan import make_plan
from orchestrator.store import Index, Store
from orchestrator.store.files import Files
from tests.sweeps import TOY, graph_of

pytestmark = pytest.mark.without_report


def test_later_batches_reuse_earlier_ones_without_listing_the_store_again(
    sweep, monkeypatch, tmp_path
):
    listed, names = Counter(), Files.names
    monkeypatch.setattr(
        Files, "names", lambda files, folder: listed.update([folder]) or names(files, folder)
    )
    journal, search = tmp_path / "journal", ["orders=search", "budget=120"]
    swept = sweep(TOY, "count=4", "methods=plain", *search, f"journal={journal}")
    assert swept.status == 0, swept.said
    assert "search" in set(swept.table("runs").order_source)
    assert (listed["records"], listed["scores"]) == (1, 1)
    assert len(journal.read_text().split()) == swept.plan["trainings"]


def test_a_model_that_another_sweep_has_stored_meanwhile_is_not_taken_for_lost(sweep):
    one_task_more = [TOY, "methods=plain", "orders=a>c>b"]
    assert sweep(TOY, "methods=plain", "orders=a>b>c").status == 0
    store, graph = Store("store"), graph_of(*one_task_more)
    first = next(node for node in graph.nodes.values() if node.prefix == ("a",))
    store.put_unrepeatable(first.scope)
    index = Index(store)
    del index.checkpoints[first.key]
    assert not make_plan(graph, store, index=index).superseded
    store.evict(first.key)
    assert first.key in make_plan(graph, store).superseded


def test_what_another_sweep_has_done_meanwhile_is_not_planned_again(sweep):
    assert sweep(TOY, "methods=plain", "orders=a>b>c").status == 0
    store, other = Store("store"), [TOY, "methods=plain", "orders=a>c>b"]
    index = Index(store)
    assert sweep(*other, "store.max_gb=0").status == 0
    assert not make_plan(graph_of(*other), store, index=index).has_work
