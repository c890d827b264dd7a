from textwrap import dedent

import pytest

TINY = [
    "tasks=generated_polyp,generated_xray,generated_heart",
    *("seeds=43", "train.epochs=1", "train_images=8", "scoring_images=4", "prompts.tier=visual"),
    "lr_scale=1",  # Methods share their first task only at one rate.
    *("model.widths=4,4", "pretraining.images=8", "executor=inline", "mlflow.enabled=false"),
]
HEAD = """\
from dataclasses import dataclass
import torch
from trainables import Method, Sequential, setting
"""
SHRINK = """
from helper import FACTOR

@dataclass(frozen=True, kw_only=True)
class Shrink(Sequential):
    extra: float = setting(1.0, "A further factor.")

    def fit(self, stage, state, memory):
        return {k: FACTOR * self.extra * v for k, v in super().fit(stage, state, memory).items()}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes one of the user's Python files, outside the repository and the working folder."""
    monkeypatch.chdir(tmp_path)

    def file(name, text, head=HEAD):
        (path := tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(head + dedent(text))
        return f"mine/{name}"

    return file
