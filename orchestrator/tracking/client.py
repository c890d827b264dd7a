"""Reaching MLflow, for the sweep that writes to it and the report that reads it.

MLflow's client migrates an older database as soon as it opens one, and the MLflow that made the
database then cannot read it. So we look at the schema first, without the client.
"""

import logging
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orchestrator.places import is_on_network, local_disk
from orchestrator.store.files import make_private
from trainables import InputError, digest

DATABASE = "mlflow.db"
DIALECTS = ("sqlite", "postgresql", "mysql", "mssql")
NEW_DATABASE = "set MLFLOW_TRACKING_URI to a new database, such as sqlite:///sweeps.db"
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow's own patience with a server that is down is several minutes a call.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}


def tracking_uri() -> str:
    # Named outright, since MLflow prefers a ./mlruns folder if it finds one.
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{default_database()}"


def default_database() -> Path:
    """./mlflow.db, unless that is on a network disk, where SQLite can be corrupted."""
    usual = Path(DATABASE).resolve()
    if not is_on_network(usual):
        return usual
    local = local_disk() / f"mlflow-{digest(str(usual))[:8]}.db"
    make_private(local.parent, "set MLFLOW_TRACKING_URI to a database on a local disk")
    return local


def note_on_database(uri: str) -> str:
    """What to know of a SQLite file that is on a network disk, or that was kept off one."""
    file = _sqlite_file(uri) if scheme(uri) == "sqlite" else None
    if file and is_on_network(file):
        return (
            f"{file} is on a network disk, where SQLite can be corrupted if two programs use it at "
            "once. Open `mlflow ui` only after the sweep, or set MLFLOW_TRACKING_URI to a server "
            "or to a database on a local disk."
        )
    if file and file.parent == local_disk():
        return (
            "This folder is on a network disk, where SQLite can be corrupted. So MLflow's runs go "
            f"to {file}, on {socket.gethostname()}."
        )
    return ""


def without_password(text: str, uri: str) -> str:
    # Not urlsplit, which raises on some of the mistyped URIs that a message has to show.
    found = re.match(r"[^/]*//[^:/]*:(.+)@", uri)
    return text.replace(f":{found[1]}@", ":***@") if found else text


def server_of(uri: str) -> str | None:
    """The address for a browser, without any login. A database has none."""
    found = re.fullmatch(r"(https?://)(?:.*@)?(.+?)/*", uri, re.IGNORECASE)
    return found[1] + found[2] if found else None


def load_mlflow() -> None:
    """Import it, which takes seconds. It reads some of its variables as it loads."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.CRITICAL)


def connect(uri: str, create: bool = False) -> Any:
    """The only way to a client, so that no database is opened before its schema is checked."""
    load_mlflow()
    from mlflow import MlflowClient
    from mlflow.environment_variables import MLFLOW_ALLOW_FILE_STORE

    if scheme(uri) in DIALECTS:
        prepare_database(uri, create)
    elif scheme(uri) in ("", "file") and uri != "databricks" and not MLFLOW_ALLOW_FILE_STORE.get():
        raise InputError(
            "that names a folder, and MLflow no longer keeps runs in one by default. Set "
            f"MLFLOW_ALLOW_FILE_STORE=true, or {NEW_DATABASE}. A server's address begins with "
            "http:// or https://."
        )
    return MlflowClient(uri)


def find_experiment(client: Any, name: str) -> str | None:
    """Its id, if there is one of that name."""
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":
        raise InputError(
            f"the experiment '{name}' was deleted, and MLflow keeps its name taken. Restore it "
            f"with `mlflow experiments restore --experiment-id {found.experiment_id}`, or give "
            "the sweep another with mlflow.experiment=NAME."
        )
    return found.experiment_id if found else None


def search(client: Any, experiment: str, tags: Mapping[str, str]) -> Iterator[Any]:
    """The runs with these tags, newest first. They go into a query, so none is a user's text."""
    query = " and ".join(f"tags.`{tag}` = '{value}'" for tag, value in tags.items())
    token = None
    while True:
        page = client.search_runs([experiment], query, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def scheme(uri: str) -> str:
    """The URI's scheme, without a driver such as +psycopg. A plain path has none."""
    found = re.match(r"([a-z][a-z\d.-]*)(\+\w+)?:", uri.lower())
    return found[1] if found else ""


def prepare_database(uri: str, create: bool) -> None:
    """Return only if MLflow's client would leave the schema alone, or may `create` one."""
    file = _sqlite_file(uri)
    if file and not file.exists():
        if not create:
            raise InputError(f"there is no {file}. Set MLFLOW_TRACKING_URI, or change folder.")
        _create_sqlite(file)
        return

    from mlflow.store.db import utils
    from mlflow.store.db.base_sql_model import Base
    from sqlalchemy import inspect

    engine = utils.create_sqlalchemy_engine(uri)
    try:
        tables = set(inspect(engine).get_table_names())
        revision = utils._get_schema_version(engine)
    finally:
        engine.dispose()
    if revision is None and tables.isdisjoint(Base.metadata.tables):
        if not create:
            raise InputError("the database holds no MLflow tables. Check MLFLOW_TRACKING_URI.")
        return
    expected = utils._get_latest_schema_revision()
    if revision != expected or not tables.issuperset(Base.metadata.tables):
        elsewhere = f" Or {NEW_DATABASE}." if create else ""
        raise InputError(
            f"the database's schema (revision {revision or 'unknown'}) is not that of the MLflow "
            f"installed here, {version('mlflow')} (revision {expected}). It was left as it is, "
            "because the MLflow that made it could not open it after a migration. Start "
            "that MLflow's `mlflow server` on it, and set MLFLOW_TRACKING_URI to the server."
            f"{elsewhere} If the database is older and you no longer use that MLflow, back it "
            "up and run `mlflow db upgrade` on it."
        )


def _sqlite_file(uri: str) -> Path | None:
    from sqlalchemy import make_url

    url = make_url(uri)
    if scheme(uri) != "sqlite" or url.database in (None, "", ":memory:"):
        return None
    # With ?uri=true, SQLite's own file: syntax follows.
    return Path(str(url.database).removeprefix("file:" if "uri" in url.query else ""))


def _create_sqlite(file: Path) -> None:
    """MLflow makes a new SQLite file in many steps, and cannot open one that a kill cut short."""
    from mlflow import MlflowClient

    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        MlflowClient(f"sqlite:///{folder}/new.db").search_experiments()
        whole = Path(shutil.copyfile(f"{folder}/new.db", f"{file}.{os.getpid()}"))
    if not file.exists():  # Another sweep may have been quicker.
        whole.rename(file)
    whole.unlink(missing_ok=True)
