"""The environment variables and the installed libraries that a stage's result may rest on."""

import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from trainables import Json, digest, signature, user_code

NO_INPUTS = (
    # Those that differ from one job, login or worker to the next
    *("SLURM*", "PBS_*", "LSB_*", "SGE_*", "JOB_ID", "RAY_*", "MLFLOW_*", "OMPI_*", "PMI_*"),
    *("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    *("MASTER_ADDR", "MASTER_PORT", "NCCL_*", "GLOO_*", "*_VISIBLE_DEVICES", "*_NUM_THREADS"),
    *("HOME", "HOSTNAME", "USER", "LOGNAME", "PWD", "OLDPWD", "SHLVL", "TERM", "DISPLAY", "_"),
    *("SSH_*", "TMUX*", "XDG_*", "TMP", "TMPDIR", "PATH", "LD_*", "PYTHON*", "COLUMNS"),
    *("SWEEP_SHARED", "CUBLAS_WORKSPACE_CONFIG", "TORCHINDUCTOR_*"),  # We set these ourselves.
    # Secrets, of which the store must not hold even a digest
    *("AWS_*", "*_API_KEY", "*SECRET*", "*PASSWORD*", "HF_TOKEN", "GH_TOKEN", "*HUB_TOKEN"),
    *("*_API_TOKEN", "*_AUTH_TOKEN", "*ACCESS_TOKEN"),
)
OUR_NAME = "task_order_sweep"
NO_MODULES = ("__", "_distutils_hack")
LAUNCHERS = ("python", "python3")
OURS = ""
"""The place of the libraries that this process would import."""

_NAME = r"([A-Za-z_]\w*)"
# As a shell, Hydra or JavaScript writes one, or any text in capitals, which may be passed to getenv
_VARIABLE = re.compile(rf"""(?:\$\{{?|\benv[.:]){_NAME}|["']([A-Z_][A-Z0-9_]*)["']""")
_QUOTED = re.compile(rf"""["']{_NAME}["']""")


def variables_named(text: str) -> set[str]:
    """The variables that a program or a configuration file may read."""
    names = {"".join(groups) for groups in _VARIABLE.findall(text)}
    for line in text.splitlines():
        if "env" in line.lower():
            names.update(_QUOTED.findall(line))
    return {name for name in names if not any(fnmatchcase(name, other) for other in NO_INPUTS)}


def variable(name: str) -> str:
    """A digest of its value before the user's code was imported, or empty text if it had none."""
    value = os.environ.get(name)
    before, after = user_code.current().overwritten.get(name, (value, value))
    value = before if value == after else value
    return "" if value is None else digest(value)


class Libraries:
    """What is installed on this machine, read once for a sweep.

    A library's *place* is `OURS`, the name of the interpreter on the PATH that has it, or else its
    site-packages folder. So activating another environment counts as a change of versions.
    """

    def __init__(self) -> None:
        self._in_site = cache(_installed_in)
        self._owners, self._editable = cache(self._find_owners), cache(self._find_editable)
        self.version = cache(self._version)

    def used(
        self, packages: Iterable[str], files: Collection[str], by_command: bool
    ) -> set[tuple[str, str, str]]:
        """The place, name and version of each library that these paths in site-packages are of.

        An editable install is used if any of the other `files` lies in its folder.
        """
        places = {site: OURS for site in _sites(OURS) if not by_command}
        places = {site: name for name in LAUNCHERS for site in _sites(name)} | places
        found: dict[str, set[str]] = {}
        for site, _, top in (package.rpartition("/") for package in packages):
            found.setdefault(site, set()).update(self._owners(site).get(top.partition(".")[0], ()))
        for site, names in found.items():
            for name, folder in self._editable(site).items():
                names.update([name] if any(file.startswith(folder) for file in files) else ())
        return {
            (place := places.get(site, site), name, self.version(place, name) or "")
            for site, names in found.items()
            for name in names
        }

    def all_in_reach(self) -> Iterator[str]:
        """Paths for `used`, where we could not see which libraries a stage imported."""
        for site in _sites_in_reach():
            yield from (f"{site}/{top}" for top in self._owners(site))

    def editable_folders(self) -> set[str]:
        return {folder for site in _sites_in_reach() for folder in self._editable(site).values()}

    def _version(self, place: str, name: str) -> str | None:
        """None if this machine has no such place."""
        sites = _sites(place)
        for site in sites:
            if folder := self._editable(site).get(name):
                return f"editable in {user_code.shown(folder) or './'}"
            if info := self._in_site(site).get(name):
                version = info.stem.partition("-")[2].partition("+")[0]
                # One that was installed from a folder or from git changes under one version.
                return f"{version} ({digest(_files_of(info))[:6]})" if _source_of(info) else version
        return "not installed" if sites else None

    def _find_owners(self, site: str) -> dict[str, set[str]]:
        """The libraries that have each top-level module. Editable ones are known by their files."""
        owners: dict[str, set[str]] = {}
        for name, info in self._in_site(site).items():
            if name != OUR_NAME and not _is_editable(info):
                for top in _top_modules(info, signature(str(info / "RECORD"))):
                    owners.setdefault(top, set()).add(name)
        return owners

    def _find_editable(self, site: str) -> dict[str, str]:
        """The folder of each editable install, apart from our own."""
        infos = self._in_site(site).items()
        urls = {name: _source_of(info)["url"] for name, info in infos if _is_editable(info)}
        return {name: f"{unquote(urlparse(urls[name]).path)}/" for name in urls.keys() - {OUR_NAME}}


def _sites(place: str) -> list[str]:
    if place == OURS:
        return [folder for folder in sys.path if folder.endswith("-packages")]
    if place in LAUNCHERS:
        program = shutil.which(place)
        prefix = Path(program or "/nowhere/bin").absolute().parents[1]
        return [*map(str, prefix.glob("lib/python*/*-packages"))]
    return [place] if Path(place).is_dir() else []


def _sites_in_reach() -> set[str]:
    return {site for place in (OURS, *LAUNCHERS) for site in _sites(place)}


def _installed_in(site: str) -> dict[str, Path]:
    """Each library's dist-info folder. `importlib.metadata` would parse all their metadata."""
    return {info.name.partition("-")[0].lower(): info for info in Path(site).glob("*.dist-info")}


def _files_of(info: Path) -> list[str]:
    """A line for each file of a library, with its hash, less those that differ by machine."""
    record = info / "RECORD"
    lines = record.read_text(encoding="utf-8").splitlines() if record.is_file() else []
    return [line for line in lines if not (line.startswith(("..", info.name)) or ".pyc," in line)]


@cache
def _top_modules(info: Path, record: object) -> list[str]:
    """They are read again only if `record`, the signature of its list of files, has changed."""
    tops = {re.split(r"[/.,]", line, maxsplit=1)[0] for line in _files_of(info)}
    return [top for top in tops if top.isidentifier() and not top.startswith(NO_MODULES)]


def _is_editable(info: Path) -> bool:
    return _source_of(info).get("dir_info", {}).get("editable", False)


def _source_of(info: Path) -> Json:
    file = info / "direct_url.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}
