"""Reaching MLflow, for the sweep that writes to it and the report that reads it."""

import logging
import os
import re
import shutil
import tempfile
import textwrap
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orchestrator.places import is_on_network, local_disk
from orchestrator.store.files import make_private
from trainables import InputError, digest

DATABASE = "mlflow.db"
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow's own patience with a server that is down is several minutes a call.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}
# Drivers raise one class for an outage and for a refusal, so only their words tell them apart.
OUTAGE = re.compile(
    r"Max retries exceeded(?!.*SSLError)|with timeout|timed out|timeout expired|is locked"
    r"|(not|n't) connect|Connection (refused|reset)|Lost connection|starting up"
    r"|error code (429|5\d\d)|\b(429|5\d\d) \w+ Error|TEMPORARILY_UNAVAILABLE"
)
SUPERSEDED_TAG = "sweep.superseded"


def tracking_uri() -> str:
    """MLFLOW_TRACKING_URI, or else ./mlflow.db, unless SQLite could be corrupted on that disk."""
    if named := os.environ.get("MLFLOW_TRACKING_URI"):
        return named
    file = Path(DATABASE).resolve()
    if is_on_network(file):
        file = local_disk() / f"mlflow-{digest(str(file))[:8]}.db"
        make_private(file.parent, "set MLFLOW_TRACKING_URI to a database on a local disk")
    return f"sqlite:///{file}"


def without_password(text: str, uri: str) -> str:
    # Not urlsplit, which raises on some of the mistyped URIs that a message has to show.
    found = re.match(r"[^/]*//[^:/]*:(.+)@", uri)
    return text.replace(f":{found[1]}@", ":***@") if found else text


def describe(error: Exception, uri: str) -> str:
    text = without_password(str(error), uri).strip()
    if isinstance(error, InputError):
        return text
    first_line = text.partition("\n")[0] or type(error).__name__
    return textwrap.shorten(first_line, 600, placeholder=" [...]").rstrip(".") + "."


def is_outage(error: Exception) -> bool:
    """Whether waiting may mend it."""
    return bool(OUTAGE.search(str(error)))


def connect(uri: str, create: bool = False) -> Any:
    """The only way to a client. MLflow takes seconds to load, and reads its variables then."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("alembic").setLevel(logging.CRITICAL)
    file = sqlite_file(uri)
    if file and create and is_on_network(file):
        raise InputError(
            "SQLite can be corrupted on a network disk, so nothing was written. Unset "
            "MLFLOW_TRACKING_URI, or set it to a server or to a database on a local disk."
        )
    if file and not file.exists():
        if not create:
            raise InputError(f"there is no {file}. Set MLFLOW_TRACKING_URI, or change folder.")
        # MLflow makes a new file in many steps, and cannot open one that a kill cut short.
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            MlflowClient(f"sqlite:///{folder}/new.db").search_experiments()
            whole = Path(shutil.copyfile(f"{folder}/new.db", f"{file}.{os.getpid()}"))
        if not file.exists():  # Another sweep may have been quicker.
            whole.rename(file)
        whole.unlink(missing_ok=True)
    elif re.match(r"(sqlite|postgresql|mysql|mssql)[+:]", uri):
        _refuse_a_migration(uri, create)
    return MlflowClient(uri)


def sqlite_file(uri: str) -> Path | None:
    """With `?uri=true`, SQLite's own `file:` comes before the path."""
    found = re.match(r"sqlite(?:\+\w+)?:///(?:file:)?(?!:memory:)([^?]+)", uri)
    return Path(found[1]) if found else None


def _refuse_a_migration(uri: str, create: bool) -> None:
    """The client migrates an older database as it opens it, and has no option against that."""
    from mlflow.store.db import utils
    from mlflow.store.db.base_sql_model import Base
    from sqlalchemy import inspect

    engine = utils.create_sqlalchemy_engine(uri)
    try:
        tables, revision = set(inspect(engine).get_table_names()), utils._get_schema_version(engine)
    finally:
        engine.dispose()
    if revision is None and tables.isdisjoint(Base.metadata.tables):
        if not create:
            raise InputError("the database holds no MLflow tables. Check MLFLOW_TRACKING_URI.")
    elif revision != utils._get_latest_schema_revision() or Base.metadata.tables.keys() - tables:
        raise InputError(
            f"the database is of another MLflow than {version('mlflow')}. It was left as it is, "
            "because that one could not open it after a migration. Set MLFLOW_TRACKING_URI to its "
            "`mlflow server`, or to a new database such as sqlite:///sweeps.db. Or back up an "
            "older database, and run `mlflow db upgrade` on it."
        )


def find_experiment(client: Any, name: str) -> Any:
    """None if there is none of that name."""
    if client.tracking_uri.startswith("databricks") and not name.startswith("/"):
        raise InputError(f"Databricks needs a path, such as mlflow.experiment=/Users/YOU/{name}.")
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":
        raise InputError(
            f"the experiment '{name}' was deleted, and MLflow keeps its name taken. Restore it "
            f"with `mlflow experiments restore --experiment-id {found.experiment_id}`, or give "
            "the sweep another with mlflow.experiment=NAME."
        )
    return found


def files_of(client: Any, run: Any) -> Any:
    """The client's own methods also ask for logged models, which a server of release 2 lacks."""
    return client._tracking_client._get_artifact_repo(run.info.run_id)


def current_runs(client: Any, experiment: Any, tags: Mapping[str, str]) -> list[Any]:
    """Those not superseded, newest first. The tags go into a query, so none is a user's text."""
    query = " and ".join(f"tags.`{tag}` = '{value}'" for tag, value in tags.items())
    search = partial(client.search_runs, [experiment.experiment_id], query)
    runs = [*(page := search())]
    while page.token:
        runs += (page := search(page_token=page.token))
    return [run for run in runs if run.data.tags.get(SUPERSEDED_TAG) != "true"]
