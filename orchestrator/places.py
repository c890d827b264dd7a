"""Where stores, data and this machine's copies are. It imports nothing heavy."""

import getpass
import os
import tempfile
from pathlib import Path

from trainables import InputError, digest

NETWORK_DISKS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "gluster",
    "afs",
    "sshfs",
)


def is_s3(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith("s3://")


def absolute(location: str | Path) -> str:
    """A folder or an S3 URL, as every machine must spell it."""
    text = str(location)
    if is_s3(text):
        return "s3://" + text[len("s3://") :].strip("/")
    if "://" in text:
        raise InputError(f"{text} is neither a folder nor an s3:// URL")
    return os.path.realpath(Path(text).expanduser())


def shared(name: str) -> str | None:
    """A place under SWEEP_SHARED, which `ray up` sets to what every machine can see."""
    root = os.environ.get("SWEEP_SHARED")
    return f"{root.rstrip('/')}/{name}" if root else None


def copies() -> Path:
    """This machine's copies of what is on S3."""
    return Path(tempfile.gettempdir(), f"task-order-sweep-{getpass.getuser()}")


def folder_for_sockets(prefix: str) -> Path:
    """A new private one with a short path, since a socket's holds about 100 characters."""
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) < 16 else "/tmp"
    return Path(tempfile.mkdtemp(prefix=prefix, dir=short))


def is_on_network(path: Path) -> bool:
    """Whether it is on a disk such as NFS, where SQLite's locks cannot be relied on."""
    import psutil

    # Of two mounts at one place, as an automounter makes, the later is the one in use.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = path.resolve()
    kind = next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "")
    return kind.removeprefix("fuse.").startswith(NETWORK_DISKS)


def local_disk() -> Path:
    """For what must outlast a restart, and cannot be on a network disk."""
    return Path("/var/tmp", f"task-order-sweep-{getpass.getuser()}")


def head_database() -> Path:
    """Where MLflow keeps the runs of a cluster that `ray up` started."""
    home = Path.home() / ".task-order-sweep"
    return (local_disk() if is_on_network(home) else home) / "mlflow" / "mlflow.db"


def artifacts_beside(database: Path) -> Path:
    """Where a head keeps its runs' files, as privately as their database."""
    return database.with_name("artifacts")


def copy_of(url: str) -> Path:
    return copies() / digest(absolute(url))
