import re
import shutil
import subprocess

import pytest
import yaml
from ray.autoscaler._private.local.config import prepare_local
from ray.autoscaler._private.util import validate_config

from orchestrator.cluster.site import Site, possible_machines
from orchestrator.store import files
from orchestrator.study import Resources, load_study
from tests.sweeps import REPOSITORY, TOY

SOURCE = ".task-order-sweep/source"


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/aws.yaml"])
def test_a_cluster_file_fits_rays_schema(name):

    config = yaml.safe_load((REPOSITORY / name).read_text())
    validate_config(prepare_local(config)[0] if name == "cluster.yaml" else config)
    config["worker_setup_comands"] = []
    with pytest.raises(Exception, match="worker_setup_comands"):
        validate_config(config)


@pytest.mark.parametrize(
    ("file", "message"), [("cluster.yaml", "fill in"), ("tests/toy.yaml", "not a cluster file")]
)
def test_a_file_that_names_no_head_is_refused(sweep, file, message):
    swept = sweep(TOY, f"cluster={REPOSITORY / file}")
    assert (swept.status, message in swept.said) == (2, True)


def test_sweep_shared_gives_the_store_and_the_data_unless_they_are_named(monkeypatch):

    monkeypatch.setenv("SWEEP_SHARED", "/shared/")
    study = load_study(["study=seg_paper"])
    assert (study.settings.store.path, study.settings.store.max_gb) == ("/shared/store", 200)
    assert str(study.problem.data_root) == "/shared/data"
    named = load_study(["study=seg_paper", "store=a", "data_root=b"])
    assert (named.settings.store.path, str(named.problem.data_root)) == ("a", "b")
    assert load_study([]).settings.store.path == "/shared/store"


def test_a_clouds_machines_count_before_they_are_started(tmp_path, monkeypatch):

    text = (REPOSITORY / "cluster" / "aws.yaml").read_text()
    (tmp_path / "ray_bootstrap_config.yaml").write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path))
    site = Site("train", "head", possible_machines(), 1, Resources(workers=2))
    assert site.workers == 8


def test_the_aws_head_may_hand_the_workers_their_role():
    kinds = yaml.safe_load((REPOSITORY / "cluster/aws.yaml").read_text())["available_node_types"]
    made = yaml.safe_load((REPOSITORY / "cluster/aws-roles.yaml").read_text())["Resources"]
    role_of = {
        part["Properties"]["InstanceProfileName"]: part["Properties"]["Roles"][0]["Ref"]
        for part in made.values()
        if part["Type"] == "AWS::IAM::InstanceProfile"
    }
    head, worker = (
        role_of[kinds[kind]["node_config"]["IamInstanceProfile"]["Name"]]
        for kind in ("head", "spot_gpu")
    )
    [policy] = made[head]["Properties"]["Policies"]
    assert policy["PolicyDocument"]["Statement"] == [
        {"Effect": "Allow", "Action": "iam:PassRole", "Resource": {"Fn::GetAtt": [worker, "Arn"]}}
    ]


def test_a_bucket_is_reached_in_its_own_region(monkeypatch):
    """The answer would come from AWS, which no test may ask."""

    def region_of(bucket):
        if bucket == "unanswered":
            raise OSError("no route")
        return "eu-north-1"

    monkeypatch.setattr(files.fs, "resolve_s3_region", region_of)
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    regions = [files._s3.__wrapped__(bucket).region for bucket in ("far", "unanswered")]
    assert regions == ["eu-north-1", "us-west-2"]


def run_node_script(home, programs, *arguments, environment="env", **variables):
    """With these few lines in place of pip, Ray and NVIDIA's tools. Returns what they print."""
    for folder in (f"{environment}/bin", f"{SOURCE}/cluster"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    for name in ("pyproject.toml", "constraints.txt"):
        (home / SOURCE / name).touch()
    (home / ".task-order-sweep/token").write_text("made already")
    for name, text in ({"pgrep": "false", "pip": ""} | programs).items():
        (home / environment / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (home / environment / "bin" / name).chmod(0o755)
    variables |= {"HOME": home, "SHARED": home, "SSH_CONNECTION": "a b c d"}
    variables["ENVIRONMENT"] = home / "env" if environment == "env" else "new"
    variables["PATH"] = f"{home}/{environment}/bin:/usr/bin:/bin"
    command = ["prlimit", "--nofile=256:1000", "bash", REPOSITORY / "cluster/node.sh", *arguments]
    return subprocess.check_output(command, env=variables, text=True)


@pytest.mark.parametrize("has_cuda_12", [True, False])
def test_a_node_leaves_torchs_cuda_alone_and_raises_its_limit_on_files(tmp_path, has_cuda_12):
    shown = "nvidia-cublas-cu12" if has_cuda_12 else "nothing"
    python = f'echo "$*"; echo ray==2; [[ $4 != show || $5 == {shown} ]]'
    calls = run_node_script(tmp_path, {"python": python, "nvidia-smi": "true"}, "install")
    installs = re.findall(r" install (.*faiss.*)", calls)
    assert installs == (["--no-deps faiss-gpu"] if has_cuda_12 else [])
    assert run_node_script(tmp_path, {"ray": "ulimit -Sn"}, "worker") == "1000\n"


PYTHON = """case "$*" in
*" list "*) printf 'ray==2.61.0\\ntorch==2.14.1+cu126\\n' ;;
*" install "*) grep == "$6" || true ;;
*" show "*) false ;;
-c*) echo /private/mlflow.db ;;
esac"""
"""It prints the versions to which an installation is held."""


@pytest.mark.parametrize(
    ("environment", "pins"),
    [("env", ["ray==2.61.0"]), (".task-order-sweep/venv", ["ray==2.61.0", "torch==2.14.1"])],
)
def test_workers_get_the_heads_versions_until_the_requirements_change(tmp_path, environment, pins):
    def install(name):
        programs = {"python": PYTHON}
        return run_node_script(tmp_path / name, programs, "install", environment=environment)

    assert not install("head")
    shutil.copytree(tmp_path / "head" / SOURCE, tmp_path / "worker" / SOURCE)
    assert install("worker").split() == pins
    assert not install("worker")
    (tmp_path / "head" / SOURCE / "pyproject.toml").write_text("changed")
    assert not install("head")


@pytest.mark.parametrize(
    ("given", "used"),
    [("http://127.0.0.1:5000", "sqlite:////private/mlflow.db"), ("https://lab", "https://lab")],
)
def test_only_an_activated_shell_logs_to_the_clusters_mlflow(tmp_path, given, used):
    def variables_after(file):
        shell = ["bash", "-c", f". ~/{file}; env"]
        return subprocess.check_output(shell, env={"HOME": tmp_path}, text=True).splitlines()

    (tmp_path / "nothing").touch()
    run_node_script(tmp_path, {"python": PYTHON}, "install", MLFLOW_TRACKING_URI=given)
    assert variables_after(".bashrc") == variables_after("nothing")
    assert f"MLFLOW_TRACKING_URI={used}" in variables_after(".task-order-sweep/activate")
