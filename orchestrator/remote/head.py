"""What runs on the head of a cluster that `ray up` started.

ready       start MLflow, and wait for the workers
submit JOB  make the study on standard input a Ray job, unless it is one now, and follow it
run JOB     that job
"""

import json
import os
import re
import shlex
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from orchestrator.cli import BAD_INPUT, SUCCESS, run_command
from orchestrator.execution.jobs import REINSTALL, code_digest
from orchestrator.pipeline import run_study
from orchestrator.places import artifacts_beside, head_database, local_disk
from orchestrator.remote import submit as laptop
from orchestrator.store.files import make_private
from orchestrator.study.loading import build_study
from orchestrator.study.yaml_files import read_yaml
from orchestrator.tracking.client import connect, sqlite_file
from orchestrator.wording import count
from trainables import InputError, user_code

DASHBOARD = "http://127.0.0.1:8265"
JOBS = Path(laptop.JOBS).expanduser()
WORKERS_PATIENCE = 1800  # seconds; a worker's first start installs torch
WORKERS_ERROR = r"\w*error: .*(?:\n(?: {4}|This process).*)*|ssh: .*|node with id .*launch failed\)"


def ready() -> int:
    from ray._common.utils import get_default_ray_temp_dir
    from ray.job_submission import JobSubmissionClient
    from ray.util.state import list_nodes

    database, uri = head_database(), os.environ["MLFLOW_TRACKING_URI"]
    if sqlite_file(uri) == database:
        # Sweeps write to the database itself. The server is for browsing, and any user of the
        # machine could reach a port, so it has a socket in a private folder.
        make_private(local_disk(), "set MLFLOW_TRACKING_URI beside SHARED=")
        connect(uri, create=True)
        point_to_files(database)
        server = [
            *("env", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false", sys.executable, "-m", "mlflow"),
            *("server", "--workers=1", f"--uvicorn-opts=--uds={local_disk()}/mlflow.sock"),
            f"--backend-store-uri={uri}",
            f"--artifacts-destination={artifacts_beside(database)}",
        ]
        # As a job, it ends when Ray does.
        JobSubmissionClient(DASHBOARD).submit_job(entrypoint=shlex.join(server))

    config = read_yaml(Path.home() / "ray_bootstrap_config.yaml")
    wanted = 1 + len(config["provider"].get("worker_ips", ()))
    logs = Path(get_default_ray_temp_dir(), "session_latest", "logs")
    print(f"Waiting for {count(wanted, 'machine')}. Their set-up is logged in {logs}/monitor.out.")
    until, alive = time.monotonic() + WORKERS_PATIENCE, [("state", "=", "ALIVE")]
    while len(list_nodes(DASHBOARD, filters=alive)) < wanted:
        said = "".join(log.read_text(errors="replace") for log in logs.glob("monitor.*"))
        if "(launch failed)" in said or time.monotonic() > until:  # Ray tries each only once.
            errors = dict.fromkeys(re.findall(WORKERS_ERROR, said, re.IGNORECASE))
            raise InputError(
                "a machine did not come up, so the cluster is stopped. Mend it, or take it out of "
                "worker_ips.\n" + "\n".join(errors)
            )
        time.sleep(2)
    print(f"{wanted} of {count(wanted, 'machine')} are up.")
    return SUCCESS


def point_to_files(database: Path) -> None:
    """Migrate the runs of release 0.1, whose files were known by an address on its server."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(
                f"UPDATE {table} SET {column} = replace({column}, 'mlflow-artifacts:', ?)",
                [str(artifacts_beside(database))],
            )


def submit(job: str) -> int:
    from ray.job_submission import JobSubmissionClient

    request = sys.stdin.read()
    if json.loads(request)["code"] != code_digest():
        raise InputError(f"the cluster has other code than this machine. {REINSTALL}")
    try:
        client = JobSubmissionClient(DASHBOARD)
    except ConnectionError:
        raise InputError("Ray is not running on the head; run `ray up`") from None
    turns = [
        submitted
        for submitted in client.list_jobs()
        if (submitted.submission_id or "").startswith(job)
    ]
    if running := [turn.submission_id for turn in turns if not turn.status.is_terminal()]:
        name = running[0]
        print(f"Following the Ray job {name}.")
    else:
        JOBS.mkdir(exist_ok=True)
        (JOBS / f"{job}.json").write_text(request)
        (JOBS / f"{job}.results").unlink(missing_ok=True)
        name = f"{job}-{len(turns)}"
        (JOBS / f"{job}.id").write_text(name)
        command = shlex.join([sys.executable, "-u", "-m", "orchestrator.remote.head", "run", job])
        client.submit_job(entrypoint=command, submission_id=name)
        print(f"Submitted the Ray job {name}. It goes on if this machine is closed.")
    shown, ended = 0, False
    while not ended:
        time.sleep(1)
        info = client.get_job_info(name)
        ended = info.status.is_terminal()
        # Ray's own lines come before the job's first.
        of_ray, has_begun, of_job = client.get_job_logs(name).partition(f"[{job}]\n")
        text = of_ray if ended and not has_begun else of_job
        print(text[shown:], end="")
        shown = len(text)
    if (JOBS / f"{job}.results").exists():
        return laptop.WITH_FAILURES if info.driver_exit_code else SUCCESS
    if info.driver_exit_code != BAD_INPUT:
        raise InputError(f"the job ended as {info.status}. The same command continues from there.")
    return BAD_INPUT


def run(job: str) -> int:
    print(f"[{job}]")
    os.chdir(JOBS)
    request = json.loads(Path(f"{job}.json").read_bytes())
    code = user_code.install(request["user_code"])
    if code.files:
        os.chdir(user_code.unpack(code.files, JOBS))
        code.folder = str(Path.cwd())
    ended = run_study(build_study(request["name"], request["layers"], request["arguments"]))
    (JOBS / f"{job}.results").symlink_to(ended.out.absolute())
    return ended.exit_status


def _dispatch(arguments: Sequence[str]) -> int:
    command, *job = arguments
    return {"submit": submit, "run": run}[command](*job) if job else ready()


if __name__ == "__main__":
    sys.exit(run_command(_dispatch, sys.argv[1:]))
