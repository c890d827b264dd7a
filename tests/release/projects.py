"""Working as a user of the release does.

`project/` is that user's folder: scripts, classes, studies and pictures. The recorded keys are
hashes of its files, so none of them may change.
"""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).with_name("project")
RECORDED = Path(__file__).with_name("recorded")
IN_THIS_PROCESS = ["executor=inline", "resources.gpus=0", "mlflow.enabled=false"]
OLD_DEMO = f"study={Path(__file__).with_name('demo.yaml')}"
OLD_PROMPTS = "prompts.tier=adaptive prompts.eval=same"
"""What the changelog tells a user to type, to keep a segmentation study's stored scores."""
OLD_ECSA = "keys=stale self_retrieval=0"
"""The same, for ECSA's."""
OLD_VQA = "datasets.vqa_rad.val_by=image train.min_steps=0"
"""The same, for the shipped studies of real questions."""


def copy_project(folder):
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)


def command(monkeypatch, module, *arguments):
    """The exit status of `python -m`, without the seconds that a new process takes."""
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    for imported in (module, f"{module}.__main__"):
        if not hasattr(sys.modules.get(imported), "__path__"):  # runpy warns of a second copy.
            monkeypatch.delitem(sys.modules, imported, raising=False)
    with pytest.raises(SystemExit) as ended:
        runpy.run_module(module, run_name="__main__")
    return ended.value.code
