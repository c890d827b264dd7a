"""Logistic regression with five weights, as a prompted problem and again in NumPy.

The logit is `theta @ [x0, x1, 1, x2, x3]`. A core tier magnifies some of the inputs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from trainables import Preparation, setting
from trainables.training.learner import Training
from trainables.training.prompted import PromptedLearner, PromptedProblem

TENSORS = {"see.weight": [0, 1], "see.bias": [2], "place.weight": [3], "say.weight": [4]}
MODULES = {"see": "spatial", "place": "medical", "say": "medical"}
GAINS = {None: [1] * 4, "visual": [4, 4, 1, 1], "spatial": [1, 1, 4, 1], "medical": [1, 1, 1, 4]}
PROMPTS = {
    "a": ["medium pink round polyp", "polyp"],
    "b": ["lung"],
    "c": ["small polyp located in top left"],
}
COMPLEXITY = {"a": (13 + 4) / 2, "b": 1, "c": 6 + 2 + 3 * 2.5 + 3}
START = np.array([0.3, -0.2, 0.1, 0.4, -0.5])
SIZE = 37  # Not a multiple of any chunk.


def data(task, split="train"):
    random = np.random.RandomState(ord(task) + len(split))
    x = random.normal(0.3 * (ord(task) - 97), 1 + 0.2 * (ord(task) - 97), (SIZE, 4))
    rule = np.random.RandomState(ord(task)).normal(size=4)
    return x, (x @ rule + random.normal(size=SIZE) > 0).astype(float)


def sample_gradients(task, theta, tier=None):
    """Of each item's log-likelihood: (y - p) times its inputs."""
    x, y = data(task)
    inputs = np.insert(x * GAINS[tier], 2, 1, axis=1)
    return (y - 1 / (1 + np.exp(-inputs @ theta)))[:, None] * inputs


def activations(task, theta):
    """A column for each of the three layers."""
    x, _ = data(task)
    return np.stack([x[:, :2] @ theta[:2] + theta[2], x[:, 2] * theta[3], x[:, 3] * theta[4]], 1)


def state_of(theta):
    state = {name: torch.tensor(theta[at]).float()[None] for name, at in TENSORS.items()}
    return {**state, "see.bias": state["see.bias"][0]}


def theta_of(state):
    return np.concatenate([state[name].double().numpy().ravel() for name in TENSORS])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.see = nn.Linear(2, 1)
        self.place, self.say = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)

    def forward(self, x):
        return (self.see(x[:, :2]) + self.place(x[:, 2:3]) + self.say(x[:, 3:]))[:, 0]

    def module_group(self, parameter):
        return MODULES[parameter.partition(".")[0]]


class LogisticLearner(PromptedLearner):
    size = SIZE

    def __init__(self, task, state):
        self.task, self.model = task, Network()
        self.model.load_state_dict(state or state_of(START))
        self.x, self.y = (torch.tensor(each).float() for each in data(task))

    def batch(self, items, tier=None):
        return {"x": self.x[items] * torch.tensor(GAINS[tier]), "y": self.y[items]}

    def loss(self, batch):
        return F.binary_cross_entropy_with_logits(self.model(batch["x"]), batch["y"])

    def log_likelihood(self, batch):
        return F.logsigmoid(self.model(batch["x"]) * (2 * batch["y"] - 1)).mean()

    @torch.no_grad()
    def evaluate(self, split):
        x, y = (torch.tensor(each).float() for each in data(self.task, split))
        return {"accuracy": 100 * ((self.model(x) > 0) == y).float().mean().item()}


@dataclass(frozen=True, kw_only=True)
class Logistic(PromptedProblem):
    metric: ClassVar[str] = "accuracy"

    train: Training = setting(Training(epochs=3, batch_size=8, lr=0.1), "The training loop.")

    def task_names(self):
        return list(PROMPTS)

    def needs(self, task, split, seed):
        return [Preparation(task, "logistic", lambda stage, folder: None)]

    def starting_weights(self):
        return None

    def state_bytes(self):
        return 20

    def learner(self, stage, state):
        return LogisticLearner(stage.task, state)

    def model_has(self, sites):
        return False

    def training_prompts(self, stage):
        return {task: PROMPTS[task] for task in stage.prepared}
