"""ECSA: Evolvable Clinical-Semantic Alignment, and the ablations of its Table 4.

A small module learns to fuse an image with a question, between frozen encoders and a frozen
decoder. Each task's answers go into a memory under their fused keys, and the nearest are shown to
the decoder when it answers.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import ClassVar, Literal, cast

from trainables.interface import Method, Metrics, Preparation, Problem, Split, Stage, State
from trainables.settings import Json, Kind, setting
from trainables.training.learner import top_level, under_prefix, with_prefix
from trainables.training.loop import train
from trainables.vqa.preparations import WHOLE_DATASET
from trainables.vqa.problem import VQA
from trainables.vqa.settings import ECSASettings, Negatives


class ECSA(ECSASettings):
    """Train on the first task, then only add to the memory."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        from trainables.vqa.learner import ECSALearner
        from trainables.vqa.network import FIRST

        first = {}
        if self.keys == "first" and self.csdm == "continual":
            first = with_prefix(FIRST, under_prefix(state, FIRST) or top_level(state))
        learner = ECSALearner(stage, {**state, **first}, self)
        if not state or self.csdm == "continual":
            train(stage, learner, cast(VQA, stage.problem).train, carried=learner.counts)
            kept, candidates = learner.counts["negatives"].tolist()
            if candidates:
                stage.log["negatives_kept"] = kept / candidates
        return {**learner.state(), **first, **learner.extended_memory().state()}

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        from trainables.vqa.network import score

        return score(stage, state, split, self)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        catalogue = cast(VQA, problem).catalogue
        needs = problem.needs(task, split, seed)
        if kind == "fit":
            needs += catalogue.features(task, "train", "pairs", "referee")
            if self.first_memory and self.retrieves:
                needs += catalogue.inputs(WHOLE_DATASET + self.first_memory, "train")
        return list({need.name: need for need in needs}.values())

    def trains(self, position: int) -> bool:
        return position == 0 or self.csdm == "continual"

    def acting(self, position: int) -> Method:
        return replace(self, csdm="frozen") if position == 0 else self

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        # The first task makes the weights, and the memory is a set.
        return (*prefix[:1], *sorted(prefix[1:])) if self.csdm == "frozen" else prefix


class WithoutContrastiveLoss(ECSA):
    """`ecsa` trained by the generation loss alone: the control for lambda, tau and theta."""

    negatives: ClassVar[Negatives] = "none"


@dataclass(frozen=True, kw_only=True)
class _Continual(ECSA):
    csdm: Literal["continual"] = setting("continual", "These methods train on every task.")


class ECSAContinual(_Continual):
    """ECSA that trains on every task."""

    def acting(self, position: int) -> Method:
        # It is `ecsa` with csdm=continual, and shares its stages. A subclass is something else.
        return ECSA(**asdict(self)).acting(position) if type(self) is ECSAContinual else self


class WithoutPKC(_Continual):
    """`ecsa_continual` without the memory."""

    retrieves: ClassVar[bool] = False

    def identity(self, kind: Kind) -> dict[str, Json]:
        unread = ("keys", "self_retrieval")
        return {name: value for name, value in super().identity(kind).items() if name not in unread}


class WithoutCSDM(_Continual):
    """`ecsa_continual` with a linear projection in place of attention and the contrastive loss."""

    attends: ClassVar[bool] = False


class WithoutDebiasing(_Continual):
    """`ecsa_continual` with every other item of the batch as a negative."""

    negatives: ClassVar[Negatives] = "all"
