"""python -m benchmarks.uncached_peer RESULTS sweep|search ORDER...

ECSA with no feature cache, a run an order on one core: the frozen encoders see each batch whenever
it is used. All else is our own code. Images are decoded once, and encoded once in a batch.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from PIL.Image import Resampling

from benchmarks.timing import print_runs, stage_of
from orchestrator.study import load_study
from trainables import make_deterministic, seed_everything
from trainables.data.encoders import image_encoder, text_encoder
from trainables.data.pretrained import masked_mean
from trainables.vqa import learner  # noqa: F401 (loaded before a run is timed)
from trainables.vqa.language import Tokens, load_language
from trainables.vqa.network import Inputs, Network
from trainables.vqa.preparations import _standardise, pair_text


def encode_in_the_loop(stage, tasks):
    """Replace what `Inputs` reads from the cache."""
    problem, folders = stage.problem, stage.prepared
    size, instruction = problem.model.image_size, problem.model.instruction
    see = image_encoder(folders["model/vision"], size, "cpu", torch.float32)
    judge = text_encoder(folders["model/referee"], "cpu", torch.float32)
    language = load_language(folders["model/language"], "cpu", "float32")
    splits = (
        problem.catalogue.items(task, split)
        for task in tasks
        for split in ("train", *problem.splits)
    )
    files = {problem.image_digest(item.image): item.image for items in splits for item in items}

    def decode(name):
        return (
            problem.open_image(files[name]).convert("RGB").resize((size,) * 2, Resampling.BICUBIC)
        )

    decoded = {name: decode(name) for name in files}

    def read(texts):
        vectors, mask = language.encode([f"{instruction} {text}" for text in texts])
        return Tokens(_standardise(vectors) * mask[..., None], mask)

    def images(self, questions):
        names = [*dict.fromkeys(question.image for question in questions)]
        tokens = see([*map(decoded.get, names)])
        return _standardise(tokens)[[names.index(question.image) for question in questions]]

    def pairs(self, questions, kind="pairs"):
        texts = [pair_text(question.text, question.answers[0]) for question in questions]
        return judge(texts) if kind == "referee" else masked_mean(*read(texts))

    Network._cached = lambda self, name, inputs, keep: keep(self._fuse_all(inputs))
    language.encode_prompts = language.encode_ids
    Inputs.images, Inputs.pairs = images, pairs
    Inputs.texts = lambda self, questions: read([question.text for question in questions])
    return language


def run(stage, method, order, in_search):
    """The final score. A search's point is scored on validation data only, and only trained."""
    splits = ["val"] if in_search else ["val", "test"]

    def score_all(state):
        for split in splits:
            found = [method.score(replace(stage, task=task), state, split) for task in order]
        return sum(metrics["accuracy"] for metrics in found) / len(order)

    state = {}
    final = None if in_search else score_all(state)
    for task in order:
        seed_everything(stage.seed, task, "fit")
        state = method.fit(replace(stage, task=task), state, {})
        final = score_all(state)
    return final


def main(out, kind, *orders):
    make_deterministic(1)
    stage, study = stage_of(Path(out), ""), load_study([f"study={out}/study.yaml"])
    language = encode_in_the_loop(stage, study.tasks)

    def alone(order):
        language._batches.clear()
        return run(stage, study.methods["ecsa"], order, kind == "search")

    print_runs(alone, orders)


if __name__ == "__main__":
    main(*sys.argv[1:])
