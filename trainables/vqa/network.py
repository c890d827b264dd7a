"""From a question to its key and its answer: the trained fusion, the memory, the frozen decoder."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.pretrained import masked_mean
from trainables.interface import Metrics, Split, Stage, State
from trainables.training import workers
from trainables.training.learner import top_level, under_prefix
from trainables.training.seeding import seeded
from trainables.vqa.csdm import CSDM, Concatenation
from trainables.vqa.language import Language, Tokens, load_language, padded, prompt
from trainables.vqa.memory import Memory
from trainables.vqa.preparations import FeatureTable, pair_text
from trainables.vqa.questions import Answer, Neighbour, Question, read_questions, score_answers
from trainables.vqa.settings import ECSASettings, VQASettings

T = TypeVar("T")
_BATCH = 32
FIRST = "first"
"""The prefix in a state of the first training's weights, where later ones are kept too."""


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


class Network:
    """The fusion with a state's weights, and the frozen decoder that reads what it makes."""

    def __init__(
        self, stage: Stage, state: State, inputs: Inputs, ecsa: ECSASettings | None = None
    ) -> None:
        self.stage, self.problem = stage, cast(VQASettings, stage.problem)
        self.settings, self.ecsa = self.problem.model, ecsa
        # The starting weights are the same whichever task comes first.
        with seeded(stage.seed, "fusion"):
            fusion_class = Concatenation if ecsa and not ecsa.attends else CSDM
            self.fusion = fusion_class(*inputs.widths())
        if weights := top_level(state):
            self.fusion.load_state_dict(weights)
        self.fusion.to(stage.device)
        self._retriever: Network | None = None
        """The frozen network that makes this one's keys and queries, unless it makes its own."""
        if ecsa and ecsa.keys == "untrained":
            self._retriever = Network(stage, {}, inputs)
        elif first := under_prefix(state, FIRST):
            self._retriever = Network(stage, first, inputs, ecsa)

    @property
    def language(self) -> Language:
        folder = self.stage.prepared["model/language"]
        return load_language(folder, self.stage.device, self.problem.precision)

    def fuse(self, images: Tensor, texts: Tokens, by_layer: bool = False) -> Tokens:
        with self.problem.autocast(self.stage):
            if isinstance(self.fusion, CSDM) and not by_layer:
                return self.fusion.folded(images, texts)
            return self.fusion(images, texts)

    def keys(self, inputs: Inputs) -> Tensor:
        """Eq. 10 and 13: a unit vector for each question."""
        return (self._retriever or self)._cached("keys", inputs, _keys)

    def remember(self, memory: Memory, inputs: Inputs) -> Memory:
        return memory.add(inputs.task, inputs.questions, self.keys(inputs))

    @torch.no_grad()
    def answer(self, inputs: Inputs, memory: Memory) -> list[Answer]:
        """Answer each question, with the answers that ECSA retrieves in its prompt (§3.4.2).

        The only true answers that it reads are those in the memory.
        """
        ecsa, settings = self.ecsa, self.settings
        fused: list[Tokens] = self._cached("tokens", inputs, list)
        memory = memory.only(inputs.task) if ecsa and ecsa.search == "task" else memory.distinct()
        neighbours = memory.search(self.keys(inputs), ecsa.k if ecsa else 0, self.stage.device)

        def generate(features: Sequence[Tensor], prompts: Sequence[str], _: object) -> list[str]:
            return self.language.answer(
                features, prompts, settings.beams, settings.max_answer_tokens
            )

        return [*map(Answer, self._ask(generate, inputs, fused, neighbours), neighbours)]

    @torch.no_grad()
    def measure(self, inputs: Inputs, answers: Sequence[Answer]) -> dict[str, list[float]]:
        """Each question's value in each of the problem's `measures` that this fusion has."""
        found = {}
        if "log_likelihood" in self.problem.measures:
            fused: list[Tokens] = self._cached("tokens", inputs, list)
            measure = partial(
                self.language.log_likelihoods, max_tokens=self.settings.max_answer_tokens
            )
            neighbours = [answer.neighbours for answer in answers]
            found["log_likelihood"] = self._ask(measure, inputs, fused, neighbours)
        if "matching" in self.problem.measures and isinstance(self.fusion, CSDM):
            found["matching"] = _matching(self.fusion, inputs)
        return {name: values for name, values in found.items() if values}

    def _ask(
        self,
        decode: Callable[[Sequence[Tensor], Sequence[str], Sequence[str]], list[T]],
        inputs: Inputs,
        fused: Sequence[Tokens],
        neighbours: Sequence[Sequence[Neighbour]],
    ) -> list[T]:
        """What `decode` makes of each batch's features, prompts and true answers, joined."""
        # Padding comes last. A row's own mask would make a GPU wait once for each question.
        rows = [
            row[:length]
            for vectors, mask in fused
            for row, length in zip(vectors, mask.sum(1).tolist(), strict=True)
        ]
        prompts = [
            prompt(question.text, [neighbour.entry.answer for neighbour in found])
            for question, found in zip(inputs.questions, neighbours, strict=True)
        ]
        truth = [question.answers[0] for question in inputs.questions]
        size = self.settings.answer_batch
        batches = zip(
            _batches(rows, size), _batches(prompts, size), _batches(truth, size), strict=True
        )
        return [*chain.from_iterable(workers.spread(lambda batch: decode(*batch), [*batches]))]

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
        known = _made_by(weights.digest())
        key = (name, self.problem.precision, inputs.identity())
        if key not in known:
            known[key] = keep(self._fuse_all(inputs))
        return known[key]

    @torch.no_grad()
    def _fuse_all(self, inputs: Inputs) -> Iterator[Tokens]:
        for questions in _batches(inputs.questions):
            yield self.fuse(inputs.images(questions), inputs.texts(questions))


@lru_cache(maxsize=2)  # The weights that make the keys, and those that answer.
def _made_by(weights: bytes) -> dict[object, Any]:
    """What the weights with this hash have made of each input."""
    return {}


def score(stage: Stage, state: State, split: Split, ecsa: ECSASettings | None = None) -> Metrics:
    """Score a state of ECSA's, or without it a fusion that has no memory."""
    inputs = Inputs(stage, stage.task, split)
    if not inputs.questions:
        return {}
    network = Network(stage, state, inputs, ecsa)
    answers = network.answer(inputs, Memory.of(state))
    return score_answers(stage, inputs.questions, answers, network.measure(inputs, answers))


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
