"""No test machine has NFS, so the list of mounts is made to say that a folder is on it."""

from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from orchestrator.places import is_on_network
from orchestrator.tracking import client
from tests.sweeps import TOY


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The working folder is on NFS, through an automounter. This is the machine's own disk."""
    kinds = [("/", "ext4"), (tmp_path, "autofs"), (tmp_path, "nfs4"), (tmp_path / "local", "xfs")]
    mounts = [SimpleNamespace(mountpoint=str(folder), fstype=kind) for folder, kind in kinds]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(client, "local_disk", lambda: tmp_path / "local")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "local"


def test_the_nearest_and_latest_mount_counts(local):
    assert [*map(is_on_network, [Path("a/b"), local / "a", Path("/usr")])] == [True, False, False]


def test_a_new_database_is_kept_off_a_network_disk(sweep, local):
    swept = sweep(TOY, "count=1", "methods=plain", "mlflow.enabled=true")
    [database] = local.iterdir()
    assert (swept.status, Path("mlflow.db").exists()) == (0, False)
    assert f"`mlflow ui --backend-store-uri sqlite:///{database}` on " in swept.said
    Path("mlflow.db").touch()
    assert client.tracking_uri() == f"sqlite:///{database}"


def test_nothing_is_made_there_without_mlflow(sweep, local):
    assert (sweep(TOY, "count=1", "methods=plain").status, local.exists()) == (0, False)


def test_a_database_there_can_be_read_but_is_never_written(tracked, database, local, monkeypatch):
    before = database.read_bytes()
    assert client.sqlite_file(client.tracking_uri()).parent == local
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    swept = tracked()
    assert (swept.status, "network disk" in swept.said) == (2, True)
    assert client.connect(client.tracking_uri()).search_experiments()
    assert database.read_bytes() == before
