"""Runs single nodes without the engine. Each sees only the preparations that it asked for."""

from dataclasses import replace

import torch

from trainables import Stage, digest, seed_everything
from trainables.segmentation.generated import GeneratedSegmentation
from trainables.segmentation.settings import Model, Prompts
from trainables.training.learner import Training

POLYP, XRAY, HEART = "generated_polyp", "generated_xray", "generated_heart"


def small_problem(**changes):
    settings = {
        "model": Model(size=16, widths=(4, 4)),
        "prompts": Prompts(tier="comprehensive", eval="same"),
        "train": Training(epochs=2, batch_size=4, lr=0.01),
        "train_images": 10,
        "scoring_images": 6,
    }
    return GeneratedSegmentation(**{**settings, **changes})


def same_bits(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def copy_of(state):
    return {name: value.clone() for name, value in state.items()}


class Bench:
    def __init__(self, folder, device="cpu"):
        self.folder, self.device = folder, device
        self.log = {}
        """The log of the latest fit or consolidation."""

    def stage(self, problem, task, split="train", seed=43, needs=None):
        needs = problem.needs(task, split, seed) if needs is None else needs
        prepared = {need.name: self._prepare(problem, need, seed) for need in needs}
        return Stage(problem, task, seed, self.device, prepared)

    def fit(self, problem, method, task, state=None, memory=None, seed=43):
        return self._run("fit", problem, method, task, state, memory, seed, [task])

    def consolidate(self, problem, method, task, state, memory=None, seed=43, tasks=None):
        return self._run("consolidate", problem, method, task, state, memory, seed, tasks or [task])

    def states(self, problem, method, order, seed=43):
        """The state at each step, from the untrained one. `memory` is left as after the last."""
        states, self.memory = [{}], {}
        for at, task in enumerate(order):
            given = (task, states[-1], self.memory, seed, sorted(order))
            states.append(self._run("fit", problem, method, *given, order[:at]))
            if method.memory_size:
                given = (task, states[-1], *given[2:], order[: at + 1])
                self.memory = self._run("consolidate", problem, method, *given)
        return states

    def score(self, problem, task, state, split="test", seed=43):
        stage = self.stage(problem, task, split, seed)
        return problem.score(stage, state, split)[problem.metric]

    def answers(self, problem, method, task, state, learned, seed=43):
        """The method's own test metrics, and its prediction for each item if it leaves any."""
        needs = method.needs(problem, "score", task, "test", seed, sorted(learned))
        stage = replace(self.stage(problem, task, seed=seed, needs=needs), learned=learned)
        seed_everything(seed, task, "score", "test")
        return method.score(stage, state, "test"), stage.outputs.predictions

    def _run(self, kind, problem, method, task, state, memory, seed, tasks, learned=()):
        needs = method.needs(problem, kind, task, "train", seed, tasks)
        stage = replace(self.stage(problem, task, seed=seed, needs=needs), learned=learned)
        self.log = stage.log
        seed_everything(seed, task, kind)
        return getattr(method, kind)(stage, state or {}, memory or {})

    def _prepare(self, problem, need, seed):
        stage = self.stage(problem, "", seed=seed, needs=need.inputs)
        inputs = [each.name for each in stage.prepared.values()]
        weights = need.seeded and [seed, problem.starting_weights()]
        folder = self.folder / digest([need.name, need.identity, inputs, weights])
        if not folder.exists():
            folder.mkdir()
            need.run(stage, folder)
        return folder
