"""Follows docs/tutorial.md as a reader would: saves each of its files, and runs each command.

The commands come from the page itself. To keep this quick, settings that shrink the runs are
appended to them, and they run in this process. So the page's scores are not checked.
"""

import gc
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.shortcuts import leave_out_figures

REPOSITORY = Path(__file__).parents[2]
INLINE = ["executor=inline", "mlflow.enabled=false"]
SMALL_DEMO = [
    "tasks=generated_polyp",
    "methods=sequential",
    "orders=all+balanced:2",
    "train.epochs=1",
    "prompts.tier=basic",
    *INLINE,
]
SMALL_SCRIPT = ["tasks=upright,sideways", "epochs=1", *INLINE]


def run_module(words, monkeypatch):
    assert words[:2] == ["python", "-m"]
    monkeypatch.setattr(sys, "argv", words[2:])
    threshold = gc.get_threshold()
    try:
        runpy.run_module(words[2], run_name="__main__")
    except SystemExit as ended:
        assert not ended.code, shlex.join(words)
    finally:
        gc.set_threshold(*threshold)


def run_command(line, page, monkeypatch):
    words = shlex.split(line, comments=True)
    if words == ["make", "demo"]:
        # The project is installed already, so only the recipe's own command is left to run.
        recipe = re.search(r"^demo:.*\n\t\$\(BIN\)/(.*)", read("Makefile"), re.MULTILINE)[1]
        assert f"`{recipe}`" in page
        run_module([*shlex.split(recipe), *SMALL_DEMO], monkeypatch)
    elif words[0] == "python":
        run_module([*words, *SMALL_SCRIPT], monkeypatch)
    elif words[0] == "cd":
        os.chdir(words[1])
    elif words != ["source", ".venv/bin/activate"]:
        subprocess.run(words, check=True)


def read(path):
    return (REPOSITORY / path).read_text("utf-8")


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_tutorial_leads_from_the_demo_to_a_paper(tmp_path, monkeypatch):
    clone = tmp_path / "clone"
    clone.mkdir()
    monkeypatch.chdir(clone)
    page = read("docs/tutorial.md")
    for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            for line in block.splitlines():
                with monkeypatch.context() as meanwhile:
                    if "five-seeds" not in line:  # The paper takes that sweep's figure.
                        leave_out_figures(meanwhile.setattr)
                    run_command(line, page, meanwhile)
        else:
            name = re.search(r"[Ss]ave (?:this|it) as `(.*?)`", prose)
            assert name, f"the page does not say where to save this:\n{block}"
            Path(name[1]).write_text(block)

    assert list(clone.glob("results/*/report.html"))
    for path in re.findall(r"`(results/.*?)`", page):
        assert Path(path).exists()

    results = Path("results/five-seeds")
    plan = json.loads((results / "plan.json").read_text())
    assert plan["trainings_cached"] * 5 == plan["trainings"] * 3, "three seeds were in the store"
    final = pd.read_csv(results / "runs.csv").groupby("method").final.mean()
    assert final.replay != final.finetune

    paper = Path("paper/main.tex").read_text()
    figure, table = re.findall(r"\\(?:includegraphics|input)\{(.*?)\}", paper)
    assert Path("paper", figure).read_bytes().startswith(b"%PDF")
    assert "replay" in Path("paper", table).read_text()
