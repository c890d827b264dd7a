"""A task's questions as workers see them, the answers given to them, and their accuracy."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from trainables.hashing import digest
from trainables.interface import ItemScore, Metrics, Prediction, Preparation, Split, Stage
from trainables.vqa.data.items import normalise_answer


class Question(NamedTuple):
    """An item without any path, so that moving the data moves no key."""

    id: str
    dataset: str
    image: str
    """A fingerprint of the image's content."""
    text: str
    answers: Sequence[str]
    """Normalised. The first is trained on, and any is accepted."""
    closed: bool
    group: str
    """Shared with its paraphrases."""


class Entry(NamedTuple):
    """A training question that a method remembers, with its true answer."""

    id: str
    task: str
    question: str
    answer: str


class Neighbour(NamedTuple):
    """An entry that was retrieved for a question, and the cosine of their keys."""

    entry: Entry
    similarity: float


class Answer(NamedTuple):
    text: str | None
    """None where a baseline has nothing to go on. It is wrong even if the true answer is empty."""
    neighbours: Sequence[Neighbour] = ()

    def is_right(self, question: Question) -> bool:
        return self.text is not None and normalise_answer(self.text) in question.answers


def questions_file(task: str, split: Split, questions: Sequence[Question]) -> Preparation:
    """The preparation that hands one split of one task to workers, for `read_questions`."""
    return Preparation(f"{task}/{split}/questions", digest(questions), partial(_write, questions))


def read_questions(stage: Stage, task: str, split: Split) -> list[Question]:
    file = stage.prepared[f"{task}/{split}/questions"] / "questions.json"
    return [Question(*row) for row in json.loads(file.read_bytes())]


def accuracy(questions: Sequence[Question], answers: Sequence[Answer]) -> Metrics:
    """Exact-match accuracy (eq. 17): overall, on open and closed questions, and by data set."""
    marks = defaultdict(list)
    for question, answer in zip(questions, answers, strict=True):
        kind = "closed" if question.closed else "open"
        for metric in ("accuracy", f"accuracy_{kind}", f"accuracy_on_{question.dataset}"):
            marks[metric].append(answer.is_right(question))
    return {metric: 100 * sum(right) / len(right) for metric, right in sorted(marks.items())}


def score_answers(
    stage: Stage,
    questions: Sequence[Question],
    answers: Sequence[Answer],
    measures: Mapping[str, Sequence[float]] | None = None,
) -> Metrics:
    """Return the accuracy, and add each answer and its neighbours to the stage's predictions.

    `measures` are further metrics, with a value for each question.
    """
    measures = measures or {}
    stage.outputs.predictions.extend(
        Prediction(
            item=question.id,
            question=question.text,
            expected=list(question.answers),
            predicted=answer.text or "",
            correct=answer.is_right(question),
            evidence=[
                {**neighbour.entry._asdict(), "similarity": round(neighbour.similarity, 4)}
                for neighbour in answer.neighbours
            ],
        )
        for question, answer in zip(questions, answers, strict=True)
    )
    # Questions about one image stand or fall together.
    stage.outputs.items[:] = [
        ItemScore(
            100 * answer.is_right(question),
            question.id,
            _short(question.image),
            {name: values[row] for name, values in measures.items()},
        )
        for row, (question, answer) in enumerate(zip(questions, answers, strict=True))
    ]
    means = {name: fmean(values) for name, values in measures.items()}
    return {**accuracy(questions, answers), **means}


def _short(image: str) -> str:
    """A hash can be cut. A generated image is known by a name, whose start all share."""
    return image[:12] if image.isalnum() else image


def _write(questions: Sequence[Question], stage: Stage, folder: Path) -> None:
    (folder / "questions.json").write_text(json.dumps(questions))
