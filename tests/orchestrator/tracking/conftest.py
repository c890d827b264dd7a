import shutil
from functools import partial

import pytest
from mlflow import MlflowClient

from orchestrator.tracking.client import connect

# The environment is in no key, so it can give one sweep other numbers, as a new library would.
SCRIPT = """
import json, os

TASKS = ["a", "b"]
METRIC = "acc"

def train(state, task):
    print("learning", task)
    if os.environ.get("FAIL_AT") == ">".join([*(state or []), task]):
        raise RuntimeError("no luck")
    return [*(state or []), task]

def score(state, task, split):
    changed = json.loads(os.environ.get("POINTS", "{}"))
    points = changed.get(f"{split} {'>'.join(state)}", changed.get("all", 50)) + len(state)
    others = json.loads(os.environ.get("OTHER_METRICS", "[]"))
    return {"acc": points, **{name: points + at for at, name in enumerate(others, 1)}}
"""


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Making one takes MLflow seconds."""
    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    connect(f"sqlite:///{file}", create=True)
    return file


@pytest.fixture
def database(empty_database, tmp_path):
    return shutil.copyfile(empty_database, tmp_path / "mlflow.db")


@pytest.fixture
def client(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A client puts files under the folder in which it was made.
    return MlflowClient(f"sqlite:///{database}")


@pytest.fixture
def tracked(sweep, database, tmp_path):
    """Runs both orders of two tasks, into the experiment `mine`."""
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = ["problem=script.py", "executor=inline", "resources.gpus=0", "seeds=1"]
    return partial(sweep, *settings, "mlflow.experiment=mine")
