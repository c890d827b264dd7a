import json
import random
from itertools import chain, pairwise, permutations

import numpy as np
import pandas as pd
import pytest

from benchmarks import replay
from orchestrator.samplers.order_search import seeds_to_confirm_on
from orchestrator.samplers.thompson import ScoreModel, ThompsonSampling
from orchestrator.statistics.scores import REQUIRED_COLUMNS
from orchestrator.study.allowed import AllowedOrders
from tests.orchestrator.samplers.driving import runs_of
from tests.sweeps import TOY
from tests.toys import skills
from trainables import InputError

ORDERED = [TOY, "problem=tests.toys:Ordered", "count=5"]


def found(swept):
    return {x["which"]: x for x in json.loads((swept.out / "about.json").read_text())["found"]}


def test_it_finds_both_extremes_on_validation_data_and_confirms_on_fresh_seeds(sweep, tmp_path):
    arguments = [*ORDERED, "methods=plain", "orders=search", "budget=130"]
    swept = sweep(*arguments)
    assert swept.status == 0, swept.said
    worst, best = found(swept)["worst"], found(swept)["best"]
    assert worst["order"].endswith("d>e")
    assert best["order"].endswith("b>a")
    assert (worst["seed"], worst["fresh_seeds"]) == (43, [44, 45])
    assert worst["test"] == pytest.approx([100 - worst["validation"]] * 2)
    assert "worse than a random order's on 0 of 2 seeds" in swept.said
    assert "on 2 fresh seeds (44, 45), since 3 would take too much" in swept.said
    assert swept.table("summary")["mean"].isna().all()
    assert "What the order search found" in (swept.out / "report.html").read_text()
    journal = (tmp_path / "journal").read_text()
    assert 100 < len(journal.split()) <= 130
    assert sweep(*arguments, report=False).scores == swept.scores
    assert (tmp_path / "journal").read_text() == journal


def test_searched_orders_move_no_mean_and_obey_the_restrictions(sweep):
    common = [*ORDERED, "seeds=1,2", "restrict.before=e>a"]
    alone = sweep(*common, "orders=sample:4")
    both = sweep(*common, "orders=sample:4+search", "budget=220")
    runs = both.table("runs")
    assert (runs.order_source == "search").sum() > 10
    assert runs.order.str.contains("e.*a").all()
    assert both.table("summary").equals(alone.table("summary"))
    assert both.table("tables/comparisons").equals(alone.table("tables/comparisons"))


def test_a_failure_ends_it_and_the_same_command_goes_on(sweep):
    arguments = [*ORDERED, "count=3", "methods=plain", "orders=search", "budget=48h"]
    swept = sweep(*arguments, "trouble=raise", "trouble_at=a>b")
    assert swept.status == 1
    assert "because stages failed" in swept.said
    assert found(sweep(*arguments, report=False))["worst"]["tried"] == 6


def test_it_learns_by_class_where_no_group_repeats(bench, tmp_path):
    def score(state, evaluation):
        """A class keeps its number as its score only while it is in the last group."""
        classes, last = evaluation.task.split("&"), state.prefix[-1].split("&")
        return sum(int(name) for name in classes if name in last) / len(classes)

    (script := tmp_path / "mine.py").write_text(
        "METRIC, DIRECTION = 'points', 'maximize'\n"
        "def train(state, task, classes): ...\n"
        "def score(state, task, classes, split): ..."
    )
    bench.score = score
    search = "orders=search budget=110 order_search.find=best order_search.fresh_seeds=1"
    sampler = bench.drive(f"problem={script}", "classes=30", "increment=10", *search.split())
    [best] = sampler.found_orders
    # At random, the last group's mean is 14.5 with a standard deviation of 2.3. The best is 24.5.
    assert 3 * best["test"][0] > 21


def test_a_budget_too_small_to_confirm_is_refused(bench):
    with pytest.raises(InputError, match="confirming"):
        bench.sampler(*ORDERED, "orders=search", "budget=40").ask()


def test_a_larger_budget_goes_on_from_a_smaller_one(bench):
    def searched(budget):
        sampler = bench.drive(TOY, "methods=plain", "orders=search", f"budget={budget}")
        return {*runs_of(sampler).query("seed == 43").order}, sampler.found_orders[0]["fresh_seeds"]

    (few, one_seed), (more, two_seeds) = searched(18), searched(72)
    assert (one_seed, two_seeds) == ([44], [44, 45])
    assert few < more


@pytest.mark.parametrize(
    ("per_seed", "budget", "seeds"),
    [(15, 30, 1), (15, 119, 1), (15, 120, 2), (15, 9000, 3), (15, np.inf, 3), (0, 10, 3)],
)
def test_confirming_takes_a_quarter_of_the_budget_or_else_one_seed(per_seed, budget, seeds):
    assert seeds_to_confirm_on(3, per_seed, budget) == seeds


def matrix(order):
    steps = (skills(order[:step], sorted(order)) for step in range(len(order) + 1))
    return np.array([[scores[task] for task in order] for scores in steps])


def test_it_beats_random_orders_in_a_replay(tmp_path):
    rows = [
        ("plain", 1, ">".join(order), step, order[position], split, "accuracy", value)
        for order in permutations("abcde")
        for (step, position), value in np.ndenumerate(matrix(order))
        for split in ("val", "test")
    ]
    pd.DataFrame(rows, columns=REQUIRED_COLUMNS).to_csv(tmp_path / "scores.csv", index=False)
    tables = replay.read(tmp_path / "scores.csv", "plain")
    strategies = {replay.search_for_worst: 2, replay.random_orders: 2}
    succeeded = replay.replay(*tables, 45, replays=10, strategies=strategies).same_seed
    assert succeeded["search_for_worst"] >= 0.8
    assert succeeded["random_orders"] <= 0.5


def test_it_needs_no_score_of_a_task_that_is_not_yet_learned():
    sampler = ThompsonSampling(AllowedOrders("abcde"), "forgetting", 0)
    for _ in range(15):
        order = sampler.propose(1)
        sampler.observe(order, np.where(matrix(order) > 0, matrix(order), np.nan))
    assert len(sampler.scores) == 15
    assert all(a < b for a, b in pairwise(sampler.extreme(1)[-2:]))


def test_scores_that_never_differ_end_with_every_order_tried():
    sampler = ThompsonSampling(AllowedOrders("abc"), "final", 0)
    while order := sampler.propose(-1):
        sampler.observe(order, np.full((4, 3), 0.1))
    assert len(sampler.scores) == 6


def test_the_model_learns_by_member_and_predicts_groups_that_it_never_saw():
    generator = random.Random(0)

    def drawn():
        classes = generator.sample(range(24), 24)
        return tuple("&".join(map(str, sorted(classes[at : at + 6]))) for at in range(0, 24, 6))

    def scores(order):
        """A class with a higher number wipes out more of what was learned before it."""
        kept = np.full((5, 4), np.nan)
        for step, group in enumerate(order):
            kept[step + 1] = kept[step] * (1 - np.mean([*map(int, group.split("&"))]) / 24)
            kept[step + 1, step] = 90
        return kept

    seen, unseen = [drawn() for _ in range(20)], [drawn() for _ in range(30)]
    assert not {*chain(*seen)} & {*chain(*unseen)}
    model = ScoreModel(seen[0], 0)
    for order in seen:
        model.observe(order, scores(order))
    predicted = model.predict(unseen, model.draw())[:, -1].mean(1)
    assert np.corrcoef(predicted, [scores(order)[-1].mean() for order in unseen])[0, 1] > 0.6
