"""Test hosts: each has its own network, processes, name, home and /tmp, and no route out.

They share /mnt/shared. The system's programs and this environment's libraries stand in for what
each machine would have installed. Under another name than site-packages, they would count as the
user's own code.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.sweeps import REPOSITORY, wait_until

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
BOOT = """
set -e
hostname $NAME
mount -t tmpfs tmpfs /mnt
mkdir /mnt/shared /mnt/site-packages
mount --bind $LAB/shared /mnt/shared
mount --bind -o ro $LIBRARIES /mnt/site-packages
mount --bind $LAB/$NAME /home
for file in passwd hosts; do mount --bind $LAB/$file /etc/$file; done
for folder in /tmp /var/tmp /run /dev/shm; do mount -t tmpfs tmpfs $folder; done
mkdir /run/sshd
touch /home/booted
while true; do sleep 3600 & wait; done
"""


class Host:
    def __init__(self, address, home, init):
        self.address, self.home, self.init = address, home, init

    def start(self, script):
        """As a user who has logged in."""
        enter = ["nsenter", f"--target={self.init.pid}", "--mount", "--uts", "--net", "--pid"]
        return subprocess.Popen(
            [*enter, "bash", "-c", f"cd; . ~/.bashrc; {script}"],
            env={"HOME": "/home", "USER": "root", "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, script, status=0, timeout=420):
        process = self.start(script)
        said = process.communicate(timeout=timeout)[0]
        assert process.returncode == status, said
        return said

    def processes(self, word):
        return [line for line in self.run("ps -eo args").splitlines() if word in line]


@contextmanager
def lab(folder, names, programs):
    """Hosts by name, on one switch. Each has an environment in ~/env, without this project."""
    wanted = ["ip", "unshare", "nsenter", *programs]
    if os.geteuid() or not all(shutil.which(each, path=SYSTEM_PATH) for each in wanted):
        pytest.skip(f"needs root, and {', '.join(wanted)}")
    addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
    lines = [f"{address} {name}\n" for name, address in addresses.items()]
    (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
    (folder / "passwd").write_text(Path("/etc/passwd").read_text().replace(":/root:", ":/home:"))
    shutil.copytree(REPOSITORY / "tests", folder / "shared" / "lib" / "tests")
    with ExitStack() as stack:
        switch = stack.enter_context(_network("switch"))
        _ip(switch, "link add bridge0 up type bridge")
        hosts = {}
        for name, address in addresses.items():
            network = stack.enter_context(_network(name))
            _ip(switch, f"link add {name} up master bridge0 type veth peer eth0 netns {network}")
            _ip(network, "link set lo up", "link set eth0 up", f"addr add {address}/24 dev eth0")
            _furnish(folder / name)
            hosts[name] = Host(address, folder / name, stack.enter_context(_boot(folder, name)))
        yield hosts


def copy_project(target):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).splitlines():
        if (REPOSITORY / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, target / name)


def _furnish(home):
    # The system's Python is likely to be of another patch release than this one, as in a real lab.
    system = Path(f"/usr/bin/python3.{sys.version_info.minor}")
    python = system if home.name in ("laptop", "worker1") and system.exists() else sys.executable
    subprocess.run([python, "-m", "venv", "--without-pip", home / "env"], check=True)
    [packages] = (home / "env").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text("/mnt/site-packages\n/mnt/shared/lib\n")
    script = "import sys\nfrom ray.scripts.scripts import main\nsys.exit(main())\n"
    (home / "env" / "bin" / "ray").write_text(f"#!/home/env/bin/python\n{script}")
    (home / "env" / "bin" / "ray").chmod(0o755)
    (home / ".bashrc").write_text("export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n")
    home.chmod(0o700)


def _network_name(name):
    return f"sweep-{os.getpid()}-{name}"


@contextmanager
def _network(name):
    subprocess.run(["ip", "netns", "add", network := _network_name(name)], check=True)
    try:
        yield network
    finally:
        subprocess.run(["ip", "netns", "delete", network], check=True)


def _ip(network, *commands):
    for each in commands:
        subprocess.run(["ip", "-netns", network, *each.split()], check=True)


@contextmanager
def _boot(folder, name):
    variables = {"NAME": name, "LAB": folder, "LIBRARIES": sysconfig.get_path("purelib")}
    command = ["ip", "netns", "exec", _network_name(name), "unshare", "--pid", "--mount", "--uts"]
    command += ["--fork", "--mount-proc", "--kill-child", "bash", "-c", BOOT]
    with subprocess.Popen(command, env={"PATH": SYSTEM_PATH, **variables}, stdout=sys.stderr) as up:
        try:
            wait_until((folder / name / "booted").exists, seconds=20)
            yield psutil.Process(up.pid).children()[0]
        finally:
            up.kill()  # With its first process, everything on the host ends.
