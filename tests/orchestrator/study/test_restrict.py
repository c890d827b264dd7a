import random
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.study import load_study
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.phrases import Budget
from tests.sweeps import TOY
from trainables import InputError

TASK = st.sampled_from("abcde")


def orders(*arguments):
    return {"".join(k): v for k, v in load_study([TOY, *arguments]).orders.items()}


@given(
    st.none() | TASK,
    st.lists(st.lists(TASK, min_size=2, max_size=2, unique=True).map(tuple), max_size=2),
    st.lists(st.lists(TASK, min_size=2, max_size=3, unique=True), max_size=2),
)
def test_the_allowed_orders_are_those_that_obey(first, before, together):
    def obeys(order):
        places = [[order.index(task) for task in group] for group in together]
        return (
            first in (None, order[0])
            and all(order.index(a) < order.index(b) for a, b in before)
            and all(max(each) - min(each) < len(each) for each in places)
        )

    allowed = AllowedOrders("abcde", first, before, together)
    expected = [*filter(obeys, permutations("abcde"))]
    assert [*allowed.all()] == expected == [x for x in permutations("abcde") if x in allowed]
    assert allowed.count == len(expected)
    assert {*allowed.sample(5, 0)} <= {*expected}


def test_restricted_orders_are_drawn_with_equal_chances():
    allowed, generator = AllowedOrders("abcd", before=[("a", "b"), ("b", "c")]), random.Random(0)
    drawn = Counter(allowed.draw(generator) for _ in range(2000))
    assert len(drawn) == 4
    assert all(430 < each < 570 for each in drawn.values())


def test_restrictions_as_they_are_typed():
    rules = ["restrict.first=d", "restrict.before=a>b", "restrict.together=b+c"]
    assert [*orders("count=4", *rules)] == ["dabc", "dacb"]
    assert len(orders("count=16", *rules, "orders=sample:5")) == 5


def test_named_orders_go_with_a_sample():
    drawn = orders("count=6", "orders=sample:3")
    mine = "order_sets.mine=[a>b>c>d>e>f]"
    assert orders("count=6", mine, "orders=mine+sample:3") == {"abcdef": "mine", **drawn}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("48h", Budget(seconds=48 * 3600)),
        ("1d 12H", Budget(seconds=36 * 3600)),
        ("1.5 hours", Budget(seconds=5400)),
        ("2,000", Budget(trainings=2000)),
        (300, Budget(trainings=300)),
    ],
)
def test_budgets(typed, expected):
    assert Budget.read(typed) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("restrict.before=a>b,b>a", "contradict"),
        ("restrict.first=z", "unknown task 'z'"),
        ("restrict.first=a orders=b>a>c", "breaks `restrict`"),
        ("orders=search", "needs a budget"),
        ("orders=sample", "whole number"),
        ("orders=all+sample:2", "keep one"),
        ("budget=1.5", "neither a time"),
        ("budget=0h", "neither a time"),
        ("until.difference=plain,careful", "needs until.width"),
        ("until.width=1 until.methods=carefull", "Did you mean 'careful'"),
        ("until.width=1 orders=search budget=99", "give no interval"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(InputError, match=message):
        orders(*arguments.split())
