"""The frozen features of a task's questions, in batches."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from trainables.interface import Split, Stage
from trainables.vqa.features import Table, pair_text
from trainables.vqa.language import Tokens
from trainables.vqa.questions import Question, read_questions


class Inputs:
    def __init__(self, stage: Stage, task: str, split: Split) -> None:
        self.task = task
        self.questions = read_questions(stage, task, split)
        self._stage, self._split = stage, split
        self._tables: dict[str, Table] = {}

    def identity(self) -> tuple[object, ...]:
        """Equal only for equal features, since a preparation's folder is named by its content."""
        asked = ((each.dataset, each.image, each.text) for each in self.questions)
        return self._split, *self._stage.prepared.values(), *asked

    def widths(self) -> tuple[int, int]:
        """Of an image token and of a text token."""
        first = self.questions[0]
        return self._table(first, "images").width, self._table(first, "texts").width

    def images(self, questions: Sequence[Question]) -> Tensor:
        return self._stack(self._table(each, "images")[each.image] for each in questions)

    def texts(self, questions: Sequence[Question]) -> Tokens:
        rows = [self._table(each, "texts")[each.text] for each in questions]
        mask = pad_sequence([torch.ones(len(each), dtype=torch.bool) for each in rows], True)
        return Tokens(self._stack(pad_sequence(rows, True)), mask.to(self._stage.device))

    def pairs(self, questions: Sequence[Question]) -> tuple[Tensor, Tensor]:
        """Each question with its answer, as T5 and the referee see it. Only `train` has these."""
        pooled, referee = (
            self._stack(
                self._table(each, kind)[pair_text(each.text, each.answers[0])][0]
                for each in questions
            )
            for kind in ("pairs", "referee")
        )
        return pooled, F.normalize(referee)

    def _stack(self, rows: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(rows)).to(self._stage.device).float()

    def _table(self, question: Question, kind: str) -> Table:
        name = f"{question.dataset}/{self._split}/{kind}"
        if name not in self._tables:
            self._tables[name] = Table(self._stage.prepared[name])
        return self._tables[name]
