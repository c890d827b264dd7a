"""What MLflow would always refuse is found before training, and an outage stops nothing."""

import re
import socket
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from alembic import command
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base as FirstTables
from sqlalchemy import create_engine

from orchestrator.report.__main__ import main as report
from tests.sweeps import TOY

MLFLOW_2_22 = "0584bdc529eb"
"""The revision of its schema."""


@pytest.fixture
def refusal(tracked, tmp_path):
    def what_it_said(*arguments):
        swept = tracked(*arguments)
        assert swept.status == 2, swept.said
        assert not (tmp_path / "store").exists()
        assert "fills it in" not in swept.said
        return swept.said

    return what_it_said


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(statement)


def make_older(database):
    """By the migrations that MLflow 2.22 ran, which later releases still ship."""
    database.unlink()
    engine = create_engine(f"sqlite:///{database}")
    FirstTables.metadata.create_all(engine)
    engine.dispose()
    command.upgrade(_get_alembic_config(f"sqlite:///{database}"), MLFLOW_2_22)


@pytest.mark.parametrize(
    "alter",
    [
        make_older,
        lambda file: execute(file, "UPDATE alembic_version SET version_num = 'newer'"),
        lambda file: execute(file, "DROP TABLE alembic_version"),
    ],
    ids=["older", "newer", "unknown"],
)
def test_another_releases_database_is_left_as_it_is(refusal, database, alter, capsys):
    alter(database)
    before = database.read_bytes()
    assert "sqlite:///sweeps.db" in refusal()
    assert report(["experiment=mine"]) == 2
    assert "mlflow db upgrade" in capsys.readouterr().err
    assert database.read_bytes() == before


def test_a_search_is_checked_too(sweep, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "runs")
    swept = sweep(TOY, "space.settings.ideal=0,3", "mlflow.enabled=true")
    assert (swept.status, "cannot log to MLflow" in swept.said) == (2, True)
    assert not (tmp_path / "journal").exists()


def test_a_report_makes_no_database(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mlflow.db").touch()
    assert report(["experiment=mine"]) == 2
    assert "no MLflow tables" in capsys.readouterr().err
    assert (tmp_path / "mlflow.db").read_bytes() == b""


@pytest.mark.parametrize(
    ("uri", "advice"),
    [
        ("file://{folder}/runs", "MLFLOW_ALLOW_FILE_STORE"),
        ("runs", "MLFLOW_ALLOW_FILE_STORE"),
        ("htp://me:secret@127.0.0.1", "Supported URI schemes"),
        ("sqlite://mlflow.db", "Invalid SQLite URL"),
        ("sqlite:///script.py", "not a database"),
        ("sqlite:///script.py/mlflow.db", "File exists"),
        ("sqlite:///file:{folder}/mlflow.db?mode=ro&uri=true", "readonly database"),
        ("postgresql+pg8000://me:secret@127.0.0.1/runs", "pg8000"),
    ],
)
def test_a_store_that_cannot_work(refusal, monkeypatch, tmp_path, uri, advice):
    monkeypatch.setitem(sys.modules, "pg8000", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(folder=tmp_path))
    said = refusal()
    assert advice in said
    assert "secret" not in said
    assert not (tmp_path / "runs").exists()


def test_a_folder_works_for_those_who_allow_it(tracked, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "allowed")  # MLflow remembers a store once opened.
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert tracked().said.endswith("MLflow   allowed, experiment mine\n")


def test_a_database_that_became_read_only(tracked, database, monkeypatch):
    tracked(out="same")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///file:{database}?mode=ro&uri=true")
    assert tracked(out="same").status == 0  # There is nothing to write.
    elsewhere = tracked("store.path=other")
    assert (elsewhere.status, "readonly database" in elsewhere.said) == (2, True)


def test_an_experiment_that_cannot_be_used(refusal, client, capsys):
    client.delete_experiment(client.create_experiment("mine"))
    assert "mlflow experiments restore --experiment-id 1" in refusal()
    assert report(["experiment=mine"]) == 2
    assert "was deleted" in capsys.readouterr().err
    assert "maximum length" in refusal(f"mlflow.experiment={'x' * 501}")


@pytest.mark.parametrize(
    ("place", "advice"),
    [
        ("s3://bucket/runs", "boto3"),
        ("nowhere://runs", "artifact repository"),
        ("mlflow-artifacts:/1", "mlflow-artifacts URI"),
        ("script.py/runs", "Not a directory"),
    ],
)
def test_a_place_for_files_that_cannot_be_used(refusal, client, monkeypatch, place, advice):
    monkeypatch.setitem(sys.modules, "boto3", None)
    client.create_experiment("mine", place)
    assert re.search(f"{advice}.*\n.* files in .*{place}.*mlflow.experiment=NAME", refusal())


@contextmanager
def answering(status):
    """What stands in front of an MLflow server: a proxy, or a login."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://me:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_server_that_refuses(refusal, monkeypatch, status):
    with answering(status) as uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        said = refusal()
    assert re.search(f"{status}.*\nCheck MLFLOW_TRACKING_URI.*MLFLOW_TRACKING_PASSWORD", said)
    assert "secret" not in said


def test_a_server_that_is_unwell_or_silent_stops_nothing(tracked, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with answering(503) as unwell, socket.create_server(("127.0.0.1", 0)) as silent:
        for uri in (unwell, f"http://127.0.0.1:{silent.getsockname()[1]}"):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
            swept = tracked()
            assert swept.status == 0
            assert "the sweep goes on" in swept.said
            assert "the same command fills it in" in swept.said
