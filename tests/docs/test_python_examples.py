"""The manual's Python examples, as they are printed. The tutorial has a test of its own.

An example that leaves something out says so with `...`. Every other one must run.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

import orchestrator
from orchestrator import run
from tests.sweeps import REPOSITORY, SMALL_DEMO

INLINE = ["executor=inline", "mlflow.enabled=false"]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(block[1], text[block.end() :], id=f"{page.stem}-{number}")
    for page in PAGES
    if page.stem != "tutorial"
    for text in [page.read_text("utf-8")]
    for number, block in enumerate(re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S), 1)
    if "..." not in block[1]
]


def small_run(study, *arguments, **settings):
    return run(study, *arguments, *SMALL_DEMO, *INLINE, **settings)


@pytest.mark.parametrize(("example", "rest_of_page"), EXAMPLES)
def test_an_example_runs_as_printed(example, rest_of_page, sweep, request, monkeypatch):
    if "def train(" in example:  # A script, which the page's next command sweeps.
        command = re.search(r"^python -m orchestrator\.sweep (.*)", rest_of_page, re.M)[1]
        Path(re.search(r"\w+\.py", command)[0]).write_text(example)
        swept = sweep(*shlex.split(command, comments=True), *INLINE)
        assert swept.status == 0, swept.said
        assert swept.table("runs").final.notna().all()
        return
    if "read_csv" in example or "my-sweep" in example:
        shutil.copytree(request.getfixturevalue("reference").out, "results/my-sweep")
        for name in ("scores.csv", "runs.csv"):
            shutil.copy(f"results/my-sweep/{name}", ".")
    Image.new("RGB", (32, 32)).save("scan.png")
    monkeypatch.setattr(orchestrator, "run", small_run)
    exec(example, {})
