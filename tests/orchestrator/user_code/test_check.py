"""`python -m orchestrator.check`."""

from itertools import count

import pytest

from orchestrator.check import contract
from orchestrator.check.__main__ import main
from orchestrator.execution.runner import close_runners
from tests.orchestrator.user_code.conftest import TINY
from tests.sweeps import TOY
from tests.tiny_clipseg import SIZE, save_tiny_clipseg
from trainables.segmentation.problem import Segmentation
from trainables.vqa.problem import VQA

FAULTY = """
import os, time
from tests.toys import Plain

class Timed(Plain):
    def help_from(self, memory):
        return time.perf_counter() % 1

class Unsorted(Plain):
    def help_from(self, memory):
        return hash("text") % 1000

class Timing(Plain):
    def score(self, stage, state, split):
        return {**super().score(stage, state, split), "seconds": time.perf_counter()}

class Boastful(Plain):
    def equivalent(self, prefix):
        return tuple(sorted(prefix))

class Listing(Plain):
    def fit(self, stage, state, memory):
        return {"seen": [stage.task]}
"""


def checked(capsys, *arguments):
    status = main([*arguments])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize("model", ["unet", "clipseg"])
@pytest.mark.slow
def test_every_segmentation_method_passes(tmp_path, write, capsys, model):
    chosen = [f"model.name={model}", "train_images=4", "scoring_images=2"]
    if model == "clipseg":
        chosen += ["tasks=generated_polyp,generated_xray"]
        chosen += [f"model.size={SIZE}", f"model.weights={save_tiny_clipseg(tmp_path / 'weights')}"]
    status, said = checked(capsys, *TINY, *chosen, f"methods={','.join(Segmentation.methods)}")
    assert (status, said.count(": passed")) == (0, len(Segmentation.methods)), said


@pytest.mark.slow
def test_every_vqa_method_passes(write, capsys):
    small = ["study=vqa_demo", "train.epochs=1", "train_images=6", "scoring_images=2"]
    status, said = checked(capsys, *small, f"methods={','.join(VQA.methods)}")
    assert (status, said.count(": passed")) == (0, len(VQA.methods)), said


def test_a_failure_says_what_to_fix(write, capsys, monkeypatch):
    # Only Unsorted needs another Python, which takes seconds to start. It is checked third.
    checked_so_far = count(1)
    monkeypatch.setattr(
        contract, "close_runners", lambda: next(checked_so_far) == 3 and close_runners()
    )
    expected = {
        "Timed": "repeats: fit a (timed, seed 43) gave, in a new process, another 'noise'. Draw",
        "Unsorted": "repeats: fit a (unsorted, seed 43) gave, in a new process, another 'noise'",
        "Boastful": "shares safely: fit a>c>b (boastful, seed 43) gave, alone, another",
        "Listing": "runs: fit a (listing, seed 43): Listing.fit must return tensors",
    }
    paths = [f"{write('faulty.py', FAULTY)}:{name}" for name in expected]
    status, said = checked(capsys, TOY, f"methods=mine/faulty.py:Timing,{','.join(paths)}")
    assert status == 1
    assert said.startswith("timing: passed")
    for report, words in zip(said.split("FAILED\n  ")[1:], expected.values(), strict=True):
        assert report.startswith(words)
