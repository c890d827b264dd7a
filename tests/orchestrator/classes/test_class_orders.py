"""Which orders of classes a study has, and what they cost."""

import random
from collections import Counter

import pytest

from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute
from orchestrator.study import load_study
from orchestrator.study.allowed import AllowedOrders
from tests.sweeps import TOY, graph_of
from trainables import InputError

SCRIPT = """
def train(state, task, classes):
    return 1
def score(state, task):
    return 1
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SCRIPT)
    return lambda arguments: load_study(["problem=mine.py", *arguments.split()])


def trainings(graph):
    return sum(node.trains for node in graph.nodes.values())


@pytest.mark.parametrize(("method", "cost"), [("sequential", 195), ("nearest_mean", 15)])
def test_six_classes_in_pairs_are_90_orders(method, cost):
    graph = graph_of("study=digits", "orders=all", f"methods={method}")
    assert (len({run.order for run in graph.runs}), trainings(graph)) == (90, cost)


@pytest.mark.parametrize("sizes", [(2, 2, 1), (3, 1, 1), (1,) * 5, (5,)])
def test_orders_are_counted_listed_and_drawn_alike(sizes):
    allowed = AllowedOrders(list("abcde"), sizes=sizes)
    listed = list(allowed.all())
    assert len({*listed}) == len(listed) == allowed.count
    assert all(order in allowed for order in listed)
    generator = random.Random(0)
    drawn = Counter(allowed.draw(generator) for _ in range(40 * allowed.count))
    assert drawn.keys() == {*listed}
    assert max(drawn.values()) < 4 * min(drawn.values())


@pytest.mark.parametrize(
    "written",
    ["1&0>11&2>3&10", "[0,1,2,11,10,3]", "0,1,2,11,3,10", "paper order_sets.paper=1,0,2,11,3,10"],
)
def test_a_group_is_a_set_and_a_papers_list_is_cut_into_groups(study, written):
    found = study(f"classes=0,1,2,3,10,11 increment=2 orders={written}")
    assert [*found.orders] == [("0&1", "2&11", "3&10")]


def test_a_papers_numbers_are_places_among_the_sorted_names(study):
    with pytest.raises(InputError, match="not listed alphabetically"):
        study("classes=dog,ant,cat,bee increment=2 orders=[3,0,1,2]")
    found = study("classes=ant,bee,cat,dog increment=2 orders=[3,0,1,2]")
    assert [*found.orders] == [("ant&dog", "bee&cat")]


def test_the_first_step_takes_initial_and_the_last_what_is_left(study):
    found = study("classes=10 initial=5 increment=2 orders=balanced:3")
    assert found.allowed.sizes == (5, 2, 2, 1)
    assert [(order in found.allowed, block) for _, order, _, block in found.design.first(3)] == [
        (True, block) for block in range(3)
    ]


def test_each_square_rotates_a_grouping_of_its_own(study):
    rows = study("classes=12 increment=3 orders=balanced:8").design.first(8)
    groupings = []
    for square in (rows[:4], rows[4:]):
        [groups] = {frozenset(step) for step in zip(*(row.order for row in square), strict=True)}
        assert groups == {*square[0].order}
        groupings.append(groups)
    assert groupings[0] != groupings[1]


def test_large_groups_have_short_keys_and_a_class_shares_no_key_with_a_task(study):
    def keys(arguments):
        return {*Graph(study(arguments), Compute("cpu", 1)).nodes}

    assert max(map(len, keys("classes=1000 increment=500 orders=sample:1"))) < 60
    assert not keys("classes=2 increment=1") & keys("tasks=0,1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classes=6", "needs increment="),
        ("increment=2", "name the classes"),
        ("tasks=a,b increment=1", "not tasks="),
        ("classes=a,b,a increment=1", "'a' is given twice"),
        ("classes=a&b,c increment=1", "rename the class"),
        ("classes=4 initial=5 increment=1", "there are 4"),
        ("classes=4 increment=2 orders=0&1>2", "lacks '3'"),
        ("classes=4 increment=2 orders=0&1>2&9", "unknown class '9'"),
        ("classes=4 increment=2 orders=0&1&2>3", "groups of 3, 1 classes"),
        ("classes=4 increment=2 orders=0&1>2&3,1&0>2&3", "given twice"),
        ("classes=4 increment=2 orders=williams", "balanced"),
        ("classes=4 increment=2 restrict.first=0", "one at a time"),
        ("classes=150 increment=15", "orders=balanced:N"),
    ],
)
def test_a_mistake_is_named(study, arguments, message):
    with pytest.raises(InputError, match=message):
        study(arguments)


def test_listed_classes_need_no_data_until_they_are_planned():
    with pytest.raises(InputError, match="list its classes"):
        load_study(["problem=classification", "data_root=elsewhere.npz", "increment=1"])
    arguments = ["problem=classification", "data_root=elsewhere.npz", "increment=1", "classes=a,b"]
    assert load_study(arguments).tasks == ["a", "b"]
    with pytest.raises(InputError, match="Cannot find"):
        graph_of(*arguments)
    with pytest.raises(InputError, match="no class 'ten'"):
        graph_of("problem=digits", "groups.a=1,ten")


def test_a_problem_without_classes_says_so():
    with pytest.raises(InputError, match="has only tasks"):
        load_study([TOY, "increment=2"])
