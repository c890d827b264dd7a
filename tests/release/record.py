"""python -m tests.release.record [ARCHIVE]

Writes `recorded/` from the code in the working folder. What is there now came from the first
release, with the real data at hand:

    git worktree add ../release b41bbed
    cp -r tests/release ../release/tests/
    (cd ../release && python -m tests.release.record)
    cp -r ../release/tests/release/recorded tests/release/

With the name of an archive it writes only that, as `written-f276458.zip` was from that commit.

Do the same to guard another case. Never run it on newer code to make a test pass. If a correction
must move released keys, remove the cases that it affects, and say why in the commit.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from pkgutil import resolve_name

from tests.release import test_keys, test_names, test_settings, test_store
from tests.release.projects import IN_THIS_PROCESS, RECORDED, copy_project
from tests.sweeps import environment

# The figures would be most of the archive, and the same command draws them again.
LEFT_OUT = {"report.html", "figures"}


def keys():
    graphs = {name: test_keys.keys_of(command) for name, command in test_keys.SWEEPS.items()}
    for name, (command, compute) in test_keys.GRAPHS.items():
        graphs[name] = test_keys.keys_of(command, **compute)
    commands = test_keys.SWEEPS | test_keys.IDS
    ids = {name: test_keys.id_of(command) for name, command in commands.items()}
    ids |= {name: test_keys.id_on_real_data(name) for name in test_keys.ON_REAL_DATA}
    return {"ids": ids, "keys": graphs}


def names():
    return {name: test_names.describe(resolve_name(name)) for name in test_names.NAMES}


def settings():
    """Grouped by the studies that share them, since most are the same everywhere."""
    studies_with = defaultdict(list)
    for study, command in test_settings.STUDIES.items():
        for key, value in test_settings.settings_of(command.split()).items():
            studies_with[key, json.dumps(value)].append(study)
    groups = defaultdict(dict)
    for (key, value), studies in studies_with.items():
        groups[tuple(studies)][key] = json.loads(value)
    return [{"studies": studies, "settings": shared} for studies, shared in groups.items()]


def write_store(folder, archive_name):
    for name, command in test_store.ARCHIVES[archive_name].items():
        arguments = [*command.split(), *IN_THIS_PROCESS, f"out=results/{name}"]
        sweep = [sys.executable, "-m", "orchestrator.sweep", *arguments]
        subprocess.run(sweep, cwd=folder, env=environment(folder), check=True)
    for file in folder.glob("results/*/study.yaml"):
        file.write_text(file.read_text().replace(str(folder), test_store.PLACEHOLDER))
    with zipfile.ZipFile(RECORDED / archive_name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted([*folder.glob("store/**/*"), *folder.glob("results/**/*")]):
            if not LEFT_OUT & set(path.parts):
                archive.write(path, path.relative_to(folder))


def main(archive_name=None):
    RECORDED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        copy_project(folder)
        os.chdir(folder)
        for record in () if archive_name else (keys, names, settings):
            (RECORDED / f"{record.__name__}.json").write_text(json.dumps(record(), indent=1) + "\n")
        write_store(folder, archive_name or "written.zip")


if __name__ == "__main__":
    main(*sys.argv[1:])
