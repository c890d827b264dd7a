"""Against SeaweedFS, a real S3 server, on loopback."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import pytest
from PIL import Image
from pyarrow import fs

from orchestrator import Results
from orchestrator.places import copies
from orchestrator.store import Store, files
from orchestrator.store.__main__ import main
from tests.orchestrator.commands.conftest import SCORE, TRAIN
from tests.orchestrator.commands.conftest import STUDY as COMMANDS
from tests.sweeps import TOY, wait_until

pytestmark = pytest.mark.without_report

PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]
STUDY = """
problem: segmentation
model: {size: 8, widths: [2]}
train: {epochs: 1}
prompts: {tier: basic}
datasets: {spots: {name: spot}}
executor: inline
mlflow: {enabled: false}
"""


class Server:
    def __init__(self, folder):
        with ExitStack() as stack:
            probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
            ports = [each.getsockname()[1] for each in probes]
        self.url, self.folder = f"http://127.0.0.1:{ports[0]}", folder
        self.command = ["weed", "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}"]
        self.command += [f"-{name}={port}" for name, port in zip(PORTS, ports, strict=True)]
        self.command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-volume.max=20"]
        self.command += ["-master.volumeSizeLimitMB=64", "-master.electionTimeout=1s"]
        keys = {"test": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
        users = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": "test"}], "actions": may}
            for key, may in keys.items()
        ]
        (folder / "users.json").write_text(json.dumps({"identities": users}))
        self.command += [f"-s3.config={folder}/users.json"]

    def start(self):
        self.process = subprocess.Popen(self.command, cwd=self.folder, stderr=subprocess.DEVNULL)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def has_bucket(self):
        with suppress(OSError):
            client = fs.S3FileSystem(
                endpoint_override=self.url, region="us-east-1", allow_bucket_creation=True
            )
            client.create_dir("bucket/ready")
            return True
        return False


@pytest.fixture
def server(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    (folder := tmp_path / "server").mkdir()
    server = Server(folder)
    variables = {"ENDPOINT_URL": server.url, "EC2_METADATA_DISABLED": "true"}
    for name, value in {**variables, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files._s3.cache_clear()
    server.start()
    try:
        wait_until(server.has_bucket, seconds=90)
        yield server
    finally:
        server.stop()


def test_a_store_and_data_on_s3(server, sweep, tmp_path, monkeypatch):
    """One test, since the server takes long to start."""

    def restart():
        wait_until((tmp_path / "journal").exists)
        server.stop()
        server.start()

    (outage := threading.Thread(target=restart)).start()
    on_s3 = sweep(TOY, "store=s3://bucket/a store/", "pause=0.02")
    outage.join()
    assert on_s3.status == 0, on_s3.said
    assert len((tmp_path / "journal").read_text().split()) == 27
    assert on_s3.scores == sweep(TOY).scores
    assert main(["free", "store=s3://bucket/a store", "prepared=true"]) == 0
    assert not Store("s3://bucket/a store").checkpoint_sizes()
    again = sweep(TOY, "store=s3://bucket/a store")
    assert (again.plan["trainings_to_run"], again.scores) == (0, on_s3.scores)

    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for number in range(12):
            shade = 255 if folder == "masks" else number
            (picture := Image.new("L", (8, 8))).paste(shade, (2, 2, 5, 5))
            picture.save(tmp_path / "data" / folder / f"{number}.png")
    files.Files("s3://bucket").upload(tmp_path / "data", "data")
    (tmp_path / "spots.yaml").write_text(STUDY)
    remote = ["study=spots.yaml", "store=s3://bucket/spots", "data_root=s3://bucket/data"]
    first = sweep(*remote)
    assert first.scores == sweep("study=spots.yaml", "data_root=data").scores
    assert "data_root: s3://bucket/data" in (first.out / "study.yaml").read_text()

    fetched = {each: each.stat().st_ctime_ns for each in copies().glob("*/**/*.*")}
    assert {".png", ".npy"} < {each.suffix for each in fetched}
    assert sweep(*remote, "seeds=1").status == 0
    assert all(
        each.stat().st_ctime_ns == at
        for each, at in fetched.items()
        if each.suffix == ".npy" or each.suffix == ".png"
    )

    files.Files("s3://bucket").delete("data/masks/3.png")
    assert "3.png" in sweep(*remote).said
    assert "no files under s3://bucket/dta" in sweep(*remote, "data_root=s3://bucket/dta").said

    for number in range(33):
        (folder := tmp_path / "numbered" / str(number % 11)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(folder / f"{number}.png")
    files.Files("s3://bucket").upload(tmp_path / "numbered", "numbered")
    numbered = ["problem=classification", "data_root=s3://bucket/numbered", "increment=1"]
    assert "data.numbers=places" in sweep(*numbered, "classes=1,2", "orders=2>1").said

    (tmp_path / "train.sh").write_text(f'{TRAIN}ls "$5"')
    (tmp_path / "score.sh").write_text(SCORE)
    (tmp_path / "commands.yaml").write_text(json.dumps(COMMANDS))
    train = "command.train=sh train.sh {checkpoint} {task} {seed} {out} {data_root}"
    commands = ["study=commands.yaml", train, "data_root=s3://bucket/data", "tasks=a,b"]
    swept = sweep(*commands, "store=s3://bucket/commands")
    assert swept.table("scores").value.tolist() == [1, 1, 2, 1, 2, 1], swept.said
    assert "masks" in (swept.out / swept.table("stages").output_file.dropna().iloc[0]).read_text()
    assert main(["merge", "from=s3://bucket/commands", "store=copy"]) == 0
    assert sweep(*commands, "store=copy").plan["trainings_to_run"] == 0
    assert Results(swept.out).model("train", "b>a", 43).loaded.joinpath("seed").exists()

    with monkeypatch.context() as patch:
        check_that_a_refusal_is_not_waited_out(patch)
    files._s3.cache_clear()
    server.stop()
    assert "cannot use s3://bucket/spots" in sweep(*remote).said


def check_that_a_refusal_is_not_waited_out(monkeypatch):
    monkeypatch.setattr(files, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pytest.fail))
    bucket = files.Files("s3://bucket", patience=600)
    write = partial(bucket.write, content=b"")
    for key, secret, calls in [
        ("reader", "test", [write]),
        ("unknown", "test", [write, bucket.read, bucket.entries]),
        ("test", "mistyped", [write, bucket.read, bucket.entries]),
    ]:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        files._s3.cache_clear()
        for call in calls:
            with pytest.raises(files.StoreError):
                call("data")
