"""The parts of a sweep's graph: its nodes, which users know as stages, and its runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trainables import Json, Kind, Method, Order, Preparation, Problem, Split, digest, short_step

Steps = tuple[str, ...]
"""Part of an order, such as its beginning."""

MAX_NAME = 200
"""With its hash, a key must be short enough to name a file."""


class Compute(NamedTuple):
    """What changes the bits of a result although it is no part of the method."""

    device: str
    threads: int
    workers: int = 1
    tf32: bool = False
    deterministic: bool = True

    @property
    def identity(self) -> list[Json]:
        """For a key. The last two came later, and so count only away from their defaults."""
        identity: list[Json] = [self.device, self.threads, self.workers]
        if self.tf32:
            identity.append("tf32")
        if not self.deterministic:
            identity.append("not deterministic")
        return identity


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One way to score any state: a split of a task, by a method."""

    key: str
    method: Method
    task: str
    split: Split
    prepared: Mapping[str, str]
    scope: str
    """See `Node.scope`."""
    step: int | None = None
    """See `Stage.step`."""


@dataclass(eq=False, slots=True)
class Node:
    """Two nodes with one key are the same, even in the graphs of different studies."""

    kind: Kind
    key: str
    problem: Problem
    seed: int
    prefix: Steps = ()
    """The tasks learned by its end. The fit with none is the untrained state, and is never run."""
    name: str = ""
    """A preparation's name, or that of the first method that asked for the node."""
    method: Method | None = None
    state: Node | None = None
    memory: Node | None = None
    prepared: Mapping[str, str] = field(default_factory=dict)
    """The keys of the preparations that it reads, by name."""
    evaluations: Sequence[Evaluation] = ()
    """For a fit, how its state is to be scored. For a score node, what it computes."""
    trains: bool = False
    minimizes: bool = False
    """Whether early stopping takes a lower score to be better."""
    by_class: bool = False
    scope: str = ""
    """Nodes that run the same code with the same settings and data have one scope, whatever their
    seed and prefix. The store keeps, by scope, which files that code was seen to read."""

    @property
    def inputs(self) -> list[Node]:
        """The nodes whose checkpoints it starts from."""
        return [node for node in (self.state, self.memory) if node and node.prefix]

    @property
    def is_first_fit(self) -> bool:
        return self.trains and len(self.prefix) == 1

    @property
    def log_name(self) -> str:
        """The file that holds its output."""
        if self.kind == "score" and self.state:
            return self.state.score_log_name
        return f"{self.key}.log"

    @property
    def score_log_name(self) -> str:
        """The file that holds the output of all this state's scores."""
        return f"{self.key}.score.log"

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __str__(self) -> str:
        if self.kind == "prepare":
            return f"prepare {self.name}"
        where = ">".join(map(short_step, self.prefix)) or "the untrained model"
        return f"{self.kind} {where} ({self.name}, seed {self.seed})"


class RunSpec(NamedTuple):
    """A run, before it is planned."""

    method: str
    seed: int
    order: Order
    source: str
    block: int | None = None


class Run(NamedTuple):
    method: str
    seed: int
    order: Order
    steps: Sequence[tuple[Node, Sequence[Evaluation]]]
    """The state at each step, from the untrained one, and how this run scores it. If its method
    runs a whole order, one state stands for them all."""
    source: str
    """How its order was chosen."""
    block: int | None = None
    """In a balanced design, the number of its square, or of its one random order."""

    @property
    def name(self) -> tuple[str, int, Order]:
        return self.method, self.seed, self.order

    @property
    def final_state(self) -> Node:
        return self.steps[-1][0]

    def nodes(self) -> set[Node]:
        """The fits and consolidations that it rests on."""
        found, left = set[Node](), [state for state, _ in self.steps[1:]]
        while left:
            node = left.pop()
            if node not in found:
                found.add(node)
                left += node.inputs
        return found


class Prepared(NamedTuple):
    node: Node
    preparation: Preparation
    level: int
    """The length of the longest chain of preparations beneath it."""


def make_key(kind: Kind, depth: int, name: str, inputs: Json) -> str:
    """A readable name and a hash, such as `fit-2-isic-90c1...`."""
    if len(name) > MAX_NAME:  # Such as a user's preparation for a large group of classes
        name = short_step(name)
    return f"{kind}-{depth}-{re.sub(r'[^A-Za-z0-9]', '_', name)}-{digest(inputs)}"
