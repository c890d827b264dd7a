"""From a question to its key and its answer: the trained fusion, the memory, the frozen decoder."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.frozen import masked_mean
from trainables.interface import Split, Stage, State
from trainables.training import workers
from trainables.training.seeding import seeded
from trainables.vqa.csdm import CSDM, Concatenation
from trainables.vqa.language import Language, Tokens, load_language, padded, prompt
from trainables.vqa.memory import PREFIX, Memory
from trainables.vqa.preparations import FeatureTable, pair_text
from trainables.vqa.questions import Answer, Neighbour, Question, read_questions
from trainables.vqa.settings import VQASettings

T = TypeVar("T")
_BATCH = 32
_fusion_cache: dict[bytes, dict[object, Any]] = {}
"""What the latest weights made of each input, under a hash of those weights."""
_CACHED_WEIGHTS = 2
"""A search's trials all begin with the same untrained weights, and each ends with its own."""


class Inputs:
    """One split of a task: its questions, and their frozen features in batches on the device."""

    def __init__(self, stage: Stage, task: str, split: Split) -> None:
        self.task = task
        self.questions = read_questions(stage, task, split)
        self._stage, self._split = stage, split
        self._tables: dict[str, FeatureTable] = {}

    def identity(self) -> tuple[object, ...]:
        """Equal only for equal features, since a preparation's folder is named by its content."""
        asked = ((question.dataset, question.image, question.text) for question in self.questions)
        return self._split, *self._stage.prepared.values(), *asked

    def widths(self) -> tuple[int, int]:
        """The widths of an image token and of a text token."""
        first = self.questions[0]
        return self._table(first, "images").width, self._table(first, "texts").width

    def images(self, questions: Sequence[Question]) -> Tensor:
        return self._stack(
            self._table(question, "images")[question.image] for question in questions
        )

    def texts(self, questions: Sequence[Question]) -> Tokens:
        rows = [self._table(question, "texts")[question.text] for question in questions]
        vectors, mask = padded(rows)
        return Tokens(self._stack(vectors), mask.to(self._stage.device))

    def pairs(self, questions: Sequence[Question], kind: str = "pairs") -> Tensor:
        """Each question with its true answer, as T5 or the `referee` sees it."""
        return self._stack(
            self._table(question, kind)[pair_text(question.text, question.answers[0])][0]
            for question in questions
        )

    def _stack(self, rows: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(rows)).to(self._stage.device).float()

    def _table(self, question: Question, kind: str) -> FeatureTable:
        name = f"{question.dataset}/{self._split}/{kind}"
        if name not in self._tables:
            self._tables[name] = FeatureTable(self._stage.prepared[name])
        return self._tables[name]


class _Asked(NamedTuple):
    """A batch for the decoder."""

    features: Sequence[Tensor]
    prompts: Sequence[str]
    questions: Sequence[Question]


class Network:
    """The fusion with a state's weights, and the frozen decoder that reads what it makes."""

    def __init__(self, stage: Stage, state: State, inputs: Inputs, attends: bool = True) -> None:
        self.stage, self.problem = stage, cast(VQASettings, stage.problem)
        self.settings = self.problem.model
        # The starting weights are the same whichever task comes first.
        with seeded(stage.seed, "fusion"):
            fusion_class = CSDM if attends else Concatenation
            self.fusion = fusion_class(*inputs.widths())
        weights = {name: tensor for name, tensor in state.items() if not name.startswith(PREFIX)}
        if weights:
            self.fusion.load_state_dict(weights)
        self.fusion.to(stage.device)

    @property
    def language(self) -> Language:
        folder = self.stage.prepared["model/language"]
        return load_language(folder, self.stage.device, self.problem.precision)

    def fuse(self, images: Tensor, texts: Tokens) -> Tokens:
        with self.problem.autocast(self.stage):
            if isinstance(self.fusion, CSDM):
                return self.fusion.folded(images, texts)
            return self.fusion(images, texts)

    def keys(self, inputs: Inputs) -> Tensor:
        """Eq. 10 and 13: a unit vector for each question."""
        return self._cached("keys", inputs, _keys)

    def remember(self, memory: Memory, inputs: Inputs) -> Memory:
        return memory.add(inputs.task, inputs.questions, self.keys(inputs))

    @torch.no_grad()
    def answer(self, inputs: Inputs, memory: Memory, k: int) -> list[Answer]:
        """Answer each question with `k` retrieved answers in its prompt (§3.4.2).

        The only true answers that it reads are those in the memory.
        """
        fused: list[Tokens] = self._cached("tokens", inputs, list)
        neighbours = memory.search(_keys(fused), k, self.stage.device)
        settings = self.settings

        def generate(batch: _Asked) -> list[str]:
            features, prompts, _ = batch
            return self.language.answer(
                features, prompts, settings.beams, settings.max_answer_tokens
            )

        answers = workers.spread(generate, self._asked(inputs, fused, neighbours))
        return [*map(Answer, chain.from_iterable(answers), neighbours)]

    @torch.no_grad()
    def measure(self, inputs: Inputs, answers: Sequence[Answer]) -> dict[str, list[float]]:
        """Each question's value in each of the problem's `measures` that this fusion has."""
        found = {}
        if "log_likelihood" in self.problem.measures:
            found["log_likelihood"] = self._log_likelihoods(inputs, answers)
        if "matching" in self.problem.measures and isinstance(self.fusion, CSDM):
            found["matching"] = _matching(self.fusion, inputs)
        return {measure: values for measure, values in found.items() if values}

    def _log_likelihoods(self, inputs: Inputs, answers: Sequence[Answer]) -> list[float]:
        def measure(batch: _Asked) -> list[float]:
            features, prompts, questions = batch
            truth = [question.answers[0] for question in questions]
            limit = self.settings.max_answer_tokens
            return self.language.log_likelihoods(features, prompts, truth, limit)

        fused: list[Tokens] = self._cached("tokens", inputs, list)
        asked = self._asked(inputs, fused, [answer.neighbours for answer in answers])
        return [*chain.from_iterable(workers.spread(measure, asked))]

    def _asked(
        self, inputs: Inputs, fused: Sequence[Tokens], neighbours: Sequence[Sequence[Neighbour]]
    ) -> list[_Asked]:
        rows = [vectors[mask] for batch in fused for vectors, mask in zip(*batch, strict=True)]
        prompts = [
            prompt(question.text, [neighbour.entry.answer for neighbour in found])
            for question, found in zip(inputs.questions, neighbours, strict=True)
        ]
        size = self.settings.answer_batch
        parts = _batches(rows, size), _batches(prompts, size), _batches(inputs.questions, size)
        return [*map(_Asked, *parts)]

    def _cached(self, name: str, inputs: Inputs, keep: Callable[[Iterable[Tokens]], T]) -> T:
        """What `keep` makes of the fused inputs, cached for as long as the weights stay the same.

        With a frozen fusion, a first task's weights serve every state after it. Nothing is cached
        on a GPU, whose memory is dearer.
        """
        if self.stage.device != "cpu":
            return keep(self._fuse_all(inputs))
        weights = hashlib.sha256()
        for tensor in self.fusion.state_dict().values():
            weights.update(tensor.numpy())
        known = _fusion_cache[weights.digest()] = _fusion_cache.pop(weights.digest(), {})
        if len(_fusion_cache) > _CACHED_WEIGHTS:
            del _fusion_cache[next(iter(_fusion_cache))]
        key = (name, self.problem.precision, inputs.identity())
        if key not in known:
            known[key] = keep(self._fuse_all(inputs))
        return known[key]

    @torch.no_grad()
    def _fuse_all(self, inputs: Inputs) -> Iterator[Tokens]:
        for questions in _batches(inputs.questions):
            yield self.fuse(inputs.images(questions), inputs.texts(questions))


def _matching(csdm: CSDM, inputs: Inputs) -> list[float]:
    """For each question, how often its image prefers it to a question of another image, in points.

    Each question stands with its true answer, as in eq. 5. A tie counts half, so chance is 50.
    """
    questions, pairs = inputs.questions, inputs.pairs(inputs.questions)
    numbers = {question.image: number for number, question in enumerate(questions)}
    if len(numbers) < 2:
        return []
    images = torch.tensor([numbers[question.image] for question in questions], device=pairs.device)
    shares = []
    for batch in _batches(range(len(questions))):
        rows = list(batch)
        similarity = csdm.similarity(inputs.images([questions[row] for row in rows]), pairs)
        own = similarity[:, rows].diagonal()[:, None]
        wins, is_other = ((own - similarity).sign() + 1) / 2, images[rows, None] != images
        shares += (100 * (wins * is_other).sum(1) / is_other.sum(1)).tolist()
    return shares


def _keys(fused: Iterable[Tokens]) -> Tensor:
    keys = torch.cat([F.normalize(masked_mean(*batch)).cpu() for batch in fused])
    if not keys.isfinite().all():
        raise FloatingPointError("the fused features became NaN; try a lower train.lr")
    return keys


def _batches(items: Sequence[T], size: int = _BATCH) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
