import json
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import _validate_metric

from orchestrator.study import load_study
from orchestrator.tracking.client import find_experiment
from orchestrator.tracking.fetch import fetch
from orchestrator.tracking.names import safe_name
from orchestrator.tracking.views import heading_of
from tests.sweeps import SMALL_DEMO
from trainables import InputError

METRICS = ["acc@1", "acc#1", "acc_1", "mAP/50", "a//b", "..", "F1 (%)", "x" * 300, "x" * 301]


def is_accepted(name):
    try:
        _validate_metric(name, 0.0, 0, 0)
    except MlflowException:
        return False
    return True


@given(st.text("a./:@é \n", max_size=6))
@example("..a")
@example("//a")
@example("a/" * 200)
def test_mlflow_accepts_every_name_and_only_those_that_it_would_refuse_change(name):
    assert is_accepted(safe_name(name))
    assert ":" not in safe_name(name)  # Which some servers of release 2 refuse
    assert (safe_name(name) == name) == (is_accepted(name) and ":" not in name)


def test_any_metric_is_logged_and_a_tag_has_its_own_name(tracked, client, monkeypatch):
    monkeypatch.setenv("OTHER_METRICS", json.dumps(METRICS))
    monkeypatch.setenv("MLFLOW_TRUNCATE_LONG_VALUES", "false")
    swept = tracked(f"description={'long ' * 2000}text")
    assert swept.said.splitlines()[-2].endswith("experiment mine")

    tags = [tag for run in client.search_runs(["1"]) for tag in run.data.tags.values()]
    assert max(map(len, tags)) == 5000
    [child] = client.search_runs(["1"], "params.order = 'a>b'")
    for at, metric in enumerate(METRICS, 1):
        name = f"test/{metric}/a"
        assert child.data.metrics[safe_name(name)] == 52 + at
        assert name == safe_name(name) or name in child.data.tags.values()


def test_a_declared_direction_reaches_the_runs_and_comes_back(tracked, client, tmp_path):
    tracked("direction=minimize")
    assert {run.data.tags["direction"] for run in client.search_runs(["1"])} == {"minimize"}

    fetch("mine", None, tmp_path)
    assert set(pd.read_csv(tmp_path / "scores.csv").metric_direction) == {"minimize"}


def test_databricks_is_asked_only_for_an_experiment_with_a_path():
    client = SimpleNamespace(tracking_uri="databricks://lab", get_experiment_by_name={}.get)
    assert find_experiment(client, "/Users/me/demo") is None
    with pytest.raises(InputError, match=r"mlflow\.experiment=/Users/YOU/demo"):
        find_experiment(client, "demo")


def test_a_balanced_sweep_is_named_by_its_design():
    heading = heading_of(load_study([*SMALL_DEMO, "orders=balanced:40"]), "id")
    assert heading.title.endswith("sequential, pa_ewc: sweep of orders=balanced:40")
    assert "w_ewc=10" in heading.title
