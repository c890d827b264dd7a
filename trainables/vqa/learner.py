"""A task's training questions and the network, as the training loop wants them."""

from collections import Counter
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.interface import Metrics, Split, Stage, State
from trainables.training.learner import Batch, Learner
from trainables.vqa.csdm import CSDM, contrastive_loss, negatives
from trainables.vqa.language import Tokens, prompt
from trainables.vqa.memory import Memory
from trainables.vqa.network import Inputs, Network
from trainables.vqa.preparations import WHOLE_DATASET
from trainables.vqa.questions import accuracy
from trainables.vqa.settings import ECSASettings


class FusionLearner(Learner):
    """The fusion alone, trained by eq. 16. The general methods, such as EWC, work on this."""

    def __init__(self, stage: Stage, state: State, ecsa: ECSASettings | None = None) -> None:
        self.stage = stage
        self.inputs = Inputs(stage, stage.task, "train")
        self.network = Network(stage, state, self.inputs, ecsa)
        self.model, self.size = self.network.fusion, len(self.inputs.questions)
        self.retrieved: list[list[str]] = [[] for _ in range(self.size)]
        """The answers that each training question's prompt shows. Only ECSA fills them in."""

    def batch(self, items: Tensor) -> Batch:
        questions = [self.inputs.questions[item] for item in items]
        language = self.network.language
        text = self.inputs.texts(questions)
        prompts, prompt_mask = language.token_ids(
            [
                prompt(question.text, self.retrieved[item])
                for question, item in zip(questions, items, strict=True)
            ]
        )
        answer, answer_mask = language.token_ids(
            [question.answers[0] for question in questions], self.network.settings.max_answer_tokens
        )
        return {
            "image": self.inputs.images(questions),
            "text": text.vectors,
            "text_mask": text.mask,
            "prompt": prompts,
            "prompt_mask": prompt_mask,
            "answer": answer,
            "answer_mask": answer_mask,
        }

    def loss(self, batch: Batch) -> Tensor:
        return -self.log_likelihood(batch)

    def log_likelihood(self, batch: Batch) -> Tensor:
        language = self.network.language
        texts = Tokens(batch["text"], batch["text_mask"])
        # A general method may measure what each layer gives.
        fused = self.network.fuse(batch["image"], texts, by_layer=not self.network.ecsa)
        prompts = language.encode_prompts(batch["prompt"], batch["prompt_mask"])
        context = language.context(fused, prompts)
        return -language.loss(context, batch["answer"], batch["answer_mask"])

    def evaluate(self, split: Split) -> Metrics:
        inputs = Inputs(self.stage, self.stage.task, split)
        return accuracy(inputs.questions, self.network.answer(inputs, Memory()))


class ECSALearner(FusionLearner):
    """Adds retrieval from the task's own training items, and the contrastive loss."""

    def __init__(self, stage: Stage, state: State, method: ECSASettings) -> None:
        super().__init__(stage, state, method)
        self.method, self.earlier_memory = method, Memory.of(state)
        self.counts = {"negatives": torch.zeros(2)}
        """How many negatives the loss has used, and how many were candidates."""

    def begin_epoch(self) -> None:
        """Retrieve each training question's neighbours from the task's own training items."""
        if not self.method.retrieves:
            return
        questions, k = self.inputs.questions, self.method.k
        keys = self.network.keys(self.inputs)
        # Unless finding its own answer or its paraphrase's rewards copying, the fusion learns the
        # task's answers by heart, and the decoder then ignores the neighbours of any later task.
        is_allowed = (torch.rand(len(questions)) < self.method.self_retrieval).tolist()
        group = {question.id: question.group for question in questions}
        wanted = k + max(Counter(group.values()).values())
        memory = Memory().add(self.stage.task, questions, keys)
        found = memory.search(keys, wanted, self.stage.device)
        self.retrieved = [
            [entry.answer for entry, _ in near if allowed or group[entry.id] != question.group][:k]
            for question, near, allowed in zip(questions, found, is_allowed, strict=True)
        ]

    def batch(self, items: Tensor) -> Batch:
        return self.share_of_batch(items, items)

    def share_of_batch(self, share: Tensor, whole: Tensor) -> Batch:
        """The contrastive loss is cheap, so each worker takes it over the whole batch."""
        batch, questions = super().batch(share), [self.inputs.questions[item] for item in whole]
        anchor = batch["image"] if len(share) == len(whole) else self.inputs.images(questions)
        pair = self.inputs.pairs(questions)
        referee = F.normalize(self.inputs.pairs(questions, "referee"))
        return {**batch, "anchor": anchor, "pair": pair, "referee": referee}

    def loss(self, batch: Batch) -> Tensor:
        """Eq. 15: the weighted generation loss, and the contrastive loss."""
        generation = self.method.lambda_ * super().loss(batch)
        if not self.method.attends:
            return generation
        similarity = cast(CSDM, self.model).similarity(batch["anchor"], batch["pair"])
        candidates, kept = negatives(similarity.detach(), batch["referee"], self.method)
        counted = torch.stack([kept.sum(), candidates.sum()])
        self.counts["negatives"] = self.counts["negatives"].to(counted.device) + counted
        return generation + contrastive_loss(similarity, kept, self.method.tau)

    def evaluate(self, split: Split) -> Metrics:
        inputs = Inputs(self.stage, self.stage.task, split)
        return accuracy(inputs.questions, self.network.answer(inputs, self.extended_memory()))

    def extended_memory(self) -> Memory:
        """The memory with this task's training items too (eq. 11, 12)."""
        memory, first = self.earlier_memory, self.method.first_memory
        if not self.method.retrieves:
            return memory
        if first and not memory.entries:
            whole = Inputs(self.stage, WHOLE_DATASET + first, "train")
            memory = self.network.remember(memory, whole)
        return self.network.remember(memory, self.inputs)
