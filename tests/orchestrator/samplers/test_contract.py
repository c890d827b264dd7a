"""What holds for every sampler, checked through its interface."""

import pytest

from tests.orchestrator.samplers.driving import rows_of
from tests.sweeps import TOY

TPE = "space.mode=tpe space.points=10 space.settings.ideal.low=0 space.settings.ideal.high=9"


def outcome(sampler):
    if search := sampler.result().search:
        return [(trial.values, trial.state, trial.objective) for trial in search.trials]
    return rows_of(sampler)


@pytest.mark.parametrize(
    "arguments",
    [
        "orders=all",
        "orders=sample budget=20",
        "orders=balanced budget=40s",
        "orders=all until.width=1",
        "orders=balanced until.width=2",
        "orders=search budget=60",
        TPE,
    ],
)
def test_the_same_command_ends_alike_and_trains_nothing_more(bench, arguments):
    first = bench.drive(TOY, *arguments.split())
    trained = set(bench.trained)
    again = bench.drive(TOY, *arguments.split())
    assert outcome(first)
    assert (again.id, outcome(again), bench.trained) == (first.id, outcome(first), trained)


def test_tpe_prunes_after_two_orders_and_tests_only_the_best_trial(bench):
    bench.score = lambda state, evaluation: -abs(getattr(evaluation.method, "ideal", 0) - 3)
    result = bench.drive(TOY, *TPE.split()).result()
    trials = result.search.trials
    assert {(trial.state, len(trial.runs[""])) for trial in trials} == {
        ("complete", 6),
        ("pruned", 2),
    }
    complete = [trial for trial in trials if trial.state == "complete"]
    assert result.search.chosen is min(complete, key=lambda trial: abs(trial.values["ideal"] - 3))
    assert {run.method for run in result.scored.graph.runs} == {"plain", "careful"}
