"""Baselines that train nothing. Each remembers the training items of the tasks seen so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from trainables.interface import Method, Metrics, Preparation, Problem, Split, Stage, State
from trainables.lazy import torch
from trainables.settings import Kind, setting
from trainables.vqa.data.items import normalise_question
from trainables.vqa.memory import Memory
from trainables.vqa.problem import VQA
from trainables.vqa.questions import Answer, read_questions, score_answers


class Remembering(Method):
    """Its state is a set of remembered items, so the order of the tasks plays no part."""

    is_trivial = True

    def trains(self, position: int) -> bool:
        return False

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(prefix))


class Majority(Remembering):
    """Always the most frequent training answer."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        questions = read_questions(stage, stage.task, "train")
        return Memory.of(state).add(stage.task, questions, torch.empty(len(questions), 0)).state()

    def kind_of(self, question: str) -> str:
        """Questions of one kind get the same answer."""
        return ""

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        entries = Memory.of(state).distinct().entries
        answers_by_kind = defaultdict(list)
        for entry in entries:
            answers_by_kind[self.kind_of(entry.question)].append(entry.answer)
        usual = {kind: _most_frequent(sorted(answers)) for kind, answers in answers_by_kind.items()}
        majority = _most_frequent(sorted(entry.answer for entry in entries))
        questions = read_questions(stage, stage.task, split)
        given = [Answer(usual.get(self.kind_of(question.text), majority)) for question in questions]
        return score_answers(stage, questions, given)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        return [cast(VQA, problem).catalogue.questions(task, split)]


class QuestionLookup(Majority):
    """The most frequent training answer to the same question, else the majority. Sees no image."""

    def kind_of(self, question: str) -> str:
        return normalise_question(question)


@dataclass(frozen=True, kw_only=True)
class NeighbourVote(Remembering):
    """A vote of the nearest training items under ECSA's untrained fusion. A tie: the nearest."""

    voters: int = setting(3, "How many neighbours vote.", ge=1, affects=["score"])

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        from trainables.vqa.network import Inputs, Network

        inputs = Inputs(stage, stage.task, "train")
        return Network(stage, {}, inputs).remember(Memory.of(state), inputs).state()

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        from trainables.vqa.network import Inputs, Network

        inputs = Inputs(stage, stage.task, split)
        if not inputs.questions:
            return {}
        keys = Network(stage, {}, inputs).keys(inputs)
        given = [
            Answer(_most_frequent(neighbour.entry.answer for neighbour in found), found)
            for found in Memory.of(state).distinct().search(keys, self.voters, stage.device)
        ]
        return score_answers(stage, inputs.questions, given)


def _most_frequent(answers: Iterable[str]) -> str | None:
    """The most frequent answer, or None if there are none. A tie goes to the first."""
    counts = Counter(answers)
    return max(counts, key=counts.__getitem__, default=None)
