"""`cluster=FILE`: hand a study to the head over SSH, follow it, and fetch the results."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from itertools import product
from pathlib import Path

from orchestrator.cli import BAD_INPUT, STAGES_FAILED, SUCCESS
from orchestrator.execution.jobs import code_digest
from orchestrator.results.folder import OPTIONAL_TABLES, claimed, parts_of
from orchestrator.results.reruns import SET_ASIDE, note_replaced_scores, set_scores_aside
from orchestrator.store.files import extract
from orchestrator.study import Study
from orchestrator.study.commands import find_named_files
from orchestrator.study.schema import QUALIFIER
from orchestrator.study.tuning import studies_in
from orchestrator.study.yaml_files import read_yaml
from trainables import InputError, digest, user_code

JOBS = "~/.task-order-sweep/jobs"
ACTIVATE = ". ~/.task-order-sweep/activate"
LOST = 255
"""The exit status of ssh's own failures."""
WITH_FAILURES = 3
"""The head's, for results with failed stages. A traceback there gives 1."""


def submit(study: Study, cluster: Path) -> int:
    """Follow the sweep to its end, and return its exit status."""
    ssh = _ssh(cluster.expanduser())
    if not shutil.which("ssh"):
        raise InputError("cluster= reaches the head by ssh, which is not on the PATH")
    here_only = {"cluster", "out"} - study.users_names
    layers = [
        {key: value for key, value in layer.items() if key not in here_only}
        for layer in study.layers
    ]
    study.code.files = _files_to_send(study)
    own = study.code.plain()
    job = f"sweep-{digest([study.name, [layer for layer in layers if layer], own])[:10]}"
    layers.append({QUALIFIER: {"cluster": None, "out": None}})
    request = {"name": study.name, "layers": layers, "arguments": study.arguments}
    text = json.dumps({**request, "code": code_digest(), "user_code": own})
    goes_on = (
        "A sweep that has begun goes on, and the same command follows it again. To end it: "
        f"ray exec {cluster} '{ACTIVATE}; ray job stop $(cat {JOBS}/{job}.id)'"
    )
    follow = f"{ACTIVATE} && python -u -m orchestrator.remote.head submit {job}"
    try:
        status = subprocess.run([*ssh, follow], input=text, text=True, check=False).returncode
    except KeyboardInterrupt:
        print(f"\n{goes_on}")
        raise
    if status == LOST:
        raise InputError(f"no connection to the head. {goes_on}")
    if status not in (SUCCESS, WITH_FAILURES):
        return BAD_INPUT  # The head has said why.
    print(f"Fetched  {_fetch(ssh, job, study)}")
    return STAGES_FAILED if status else SUCCESS


def _files_to_send(study: Study) -> dict[str, str]:
    if not all(own.problem.uses_torch for own in study.each_benchmark.values()):
        for varied in studies_in(study):  # A space's values may name files too.
            find_named_files(varied)
    packed = user_code.pack(study.input_files)
    # A path that was typed in full is the user's word that every machine has it.
    typed = json.dumps(study.layers, ensure_ascii=False)
    relative = [name for name in study.depends if not Path(name).is_absolute()]
    for root, names in study.code.named.items():
        if root not in typed and Path(root).is_relative_to(Path.cwd()):
            relative += [os.path.relpath(Path(root, name)) for name in names]
    for name in relative:
        if os.path.relpath(name) not in packed:
            raise InputError(
                f"{name} cannot be sent to the cluster: only 20 MB of files are, from under the "
                "working folder. Put it where every machine has it, and give its absolute path."
            )
    return packed


def _fetch(ssh: list[str], job: str, study: Study) -> Path:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as archive:
        pack = f"tar -C {JOBS}/{job}.results/ --exclude=.lock --dereference --hard-dereference -c ."
        if subprocess.run([*ssh, pack], stdout=archive, check=False).returncode:
            raise InputError("the results did not arrive; the same command fetches them")
        archive.seek(0)
        with tarfile.open(fileobj=archive) as files:
            results = Path(folder, "results")
            extract(files, results)
        with claimed(study, json.loads((results / "plan.json").read_bytes())["sweep"]) as out:
            _replace(out, results)
    return out


def _replace(out: Path, results: Path) -> None:
    """The head may never have had the earlier results that are here."""
    import pandas as pd

    set_scores_aside(out)
    for part, name in product([results, *parts_of(results)], [*OPTIONAL_TABLES, "failures.txt"]):
        (out / part.relative_to(results) / name).unlink(missing_ok=True)
    its_history = shutil.ignore_patterns(SET_ASIDE, "scores.replaced-*")
    shutil.copytree(results, out, ignore=its_history, dirs_exist_ok=True)
    if (out / SET_ASIDE).exists():
        scores = pd.read_csv(out / "scores.csv", dtype=str, na_filter=False)
        for note in note_replaced_scores(out, scores):
            print(f"Note: {note}")


def _ssh(cluster: Path) -> list[str]:
    config = read_yaml(cluster)
    try:
        provider, user = config["provider"], config["auth"]["ssh_user"]
        # Ray keeps a lab's addresses in /tmp, which a restarted laptop has lost.
        head = provider["type"] == "local" and provider.get("external_head_ip", provider["head_ip"])
    except (LookupError, TypeError) as error:
        raise InputError(f"{cluster} is not a cluster file like cluster.yaml: {error}") from None
    if head == "HEAD_ADDRESS":
        raise InputError(f"fill in {cluster}, and run `ray up {cluster}` first")
    if not head:
        from ray.autoscaler import sdk

        head, config = sdk.get_head_node_ip(str(cluster)), sdk.bootstrap_config(config)
    options = ["StrictHostKeyChecking=accept-new", "ServerAliveInterval=15", "ConnectTimeout=30"]
    if proxy := config["auth"].get("ssh_proxy_command"):
        options.append(f"ProxyCommand={proxy}")
    key = config["auth"].get("ssh_private_key")
    identity = ["-i", str(Path(key).expanduser())] if key else []
    return ["ssh", *identity, *(f"-o{option}" for option in options), "-l", user, "--", str(head)]
