"""A problem that takes no time and can be made to go wrong, for testing the engine."""

import os
import random
import signal
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from trainables import InputError, Method, Preparation, Problem, setting


@dataclass(frozen=True, kw_only=True)
class Toy(Problem):
    """Its state is the numbers of the tasks learned, in turn, and some noise."""

    metric: ClassVar[str] = "points"
    DIRECTION = "maximize"
    methods: ClassVar[dict[str, str]] = {
        "plain": "tests.toys:Plain",
        "careful": "tests.toys:Careful",
        "frozen": "tests.toys:Frozen",
    }

    count: int = setting(3, "Tasks.", affects=[])
    trouble: str = setting(
        "", "How a fit goes wrong: raise, nan, memory, unrepeatable, die, die_once.", affects=[]
    )
    trouble_at: str = setting("", "The prefix at which it does.", affects=[])
    unprepared: str = setting("", "The preparation that goes wrong.", affects=[])
    pause: float = setting(0.0, "Seconds that a fit takes.", affects=[])
    journal: Path = setting(Path("journal"), "Gets a line for each fit.", affects=[])

    def task_names(self):
        return list("abcdefghijklmnop"[: self.count])

    def needs(self, task, split, seed):
        name = f"{task}/{split}"
        trouble = self.trouble if name == self.unprepared else ""
        return [Preparation(name, name, partial(_prepare, trouble))]

    def starting_weights(self):
        return None

    def state_bytes(self):
        return 200

    def score(self, stage, state, split):
        assert (stage.prepared[f"{stage.task}/{split}"] / "data").exists()
        if not state:
            return {"points": 0}
        learned = _learned(state)
        age = len(learned) - learned.index(stage.task) if stage.task in learned else 9
        return {"points": 90 - 9 * age + state["noise"].item() + random.random()}


@dataclass(frozen=True, kw_only=True)
class Hoarding(Toy):
    """It cannot be scored while another process that prepared it lives, as if that held a GPU."""

    def needs(self, task, split, seed):
        return [Preparation("data", "data", _note_process)]

    def score(self, stage, state, split):
        preparer = int((stage.prepared["data"] / "process").read_text())
        assert preparer == os.getpid() or not Path(f"/proc/{preparer}").exists()
        return {"points": state["noise"].item() + random.random() if state else 0}


def skills(learned, tasks):
    """A later letter wipes out more of what was learned before it."""
    kept = dict.fromkeys(tasks, 0.0)
    for task in learned:
        kept = {k: v * (1 - (tasks.index(task) + 1) / (len(tasks) + 2)) for k, v in kept.items()}
        kept[task] = 90.0
    return kept


@dataclass(frozen=True, kw_only=True)
class Ordered(Toy):
    """On test data the ranking is upside down, so a search that peeked would show."""

    def score(self, stage, state, split):
        skill = skills(stage.learned, self.task_names())[stage.task]
        return {"points": skill if split == "val" else 100 - skill}


@dataclass(frozen=True, kw_only=True)
class Plain(Method):
    def fit(self, stage, state, memory):
        import torch

        problem, learned = stage.problem, [*_learned(state), stage.task]
        noise = torch.rand(()) + state.get("noise", 0) / 2 + self.help_from(memory)
        if ">".join(learned) == problem.trouble_at:
            died = problem.journal.with_name("died")
            if problem.trouble == "raise":
                raise RuntimeError("<b>the toy broke</b>")
            if problem.trouble == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            if problem.trouble == "unrepeatable":
                torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))
            if problem.trouble == "nan":
                noise = noise * float("nan")
            if problem.trouble == "die" or (problem.trouble == "die_once" and not died.exists()):
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(problem.pause)
        with problem.journal.open("a") as journal:
            journal.write(">".join(learned) + "\n")
        return {"learned": torch.tensor([ord(task) for task in learned]), "noise": noise}

    def help_from(self, memory):
        return 0


@dataclass(frozen=True, kw_only=True)
class Careful(Plain):
    memory_size: ClassVar[float] = 1

    care: float = setting(1.0, "How much the memory helps.", affects=["fit"])

    ideal: float = setting(0.0, "Costs points by its distance from 3.", affects=["score"])
    idle: float = setting(0.0, "Does nothing.", affects=["score"])

    def acting(self, position):
        return self if position else Plain()

    def score(self, stage, state, split):
        """On test data the best `ideal` is 0, so a search that peeked would show."""
        off = abs(self.ideal - (3 if split == "val" else 0))
        points = super().score(stage, state, split)["points"]
        # Differences that are equal on every seed would be ties, which give no test.
        return {"points": points - off * (1 + random.random() / 1e7)}

    def help_from(self, memory):
        return self.care * memory.get("kept", 0)

    def consolidate(self, stage, state, memory):
        return {"kept": state["noise"] + memory.get("kept", 0) / 2}


@dataclass(frozen=True, kw_only=True)
class Frozen(Plain):
    """Trains on the first task, and then only adds to a set."""

    def trains(self, position):
        return position == 0

    def equivalent(self, prefix):
        return (prefix[0], *sorted(prefix[1:]))

    def fit(self, stage, state, memory):
        import torch

        if not state:
            return super().fit(stage, state, memory)
        learned = self.equivalent((*_learned(state), stage.task))
        return {**state, "learned": torch.tensor([ord(task) for task in learned])}


def _learned(state):
    return [chr(each) for each in state.get("learned", [])]


def _prepare(trouble, stage, folder):
    if trouble:
        raise InputError("b.png is unreadable") if trouble == "input" else RuntimeError("no luck")
    (folder / "data").touch()


def _note_process(stage, folder):
    (folder / "process").write_text(str(os.getpid()))


def isolates_all_but_toys(study):
    """These stand for built-in code, which runs in the worker's own process."""
    return bool(study.code.sources.keys() - {"tests", "tests.toys", "held_out_loss"})
