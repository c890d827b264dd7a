"""Prompt-aware adaptive EWC. docs/pa-ewc.md says how each equation is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Literal

from trainables.interface import Preparation, Problem, Split, Stage, State
from trainables.lazy import Tensor, torch
from trainables.methods.self_adaptive_ewc import SelfAdaptiveEWC
from trainables.settings import InputError, Kind, setting
from trainables.training.gradients import loss_gradient
from trainables.training.learner import Learner
from trainables.training.prompted import GROUPS, Group, PromptedLearner, PromptedProblem

VOCABULARY: Mapping[Group, str] = {  # Table 2
    "visual": "round irregular pink medium small large shape color texture",
    "spatial": "located center left right top bottom four-chamber two-chamber",
    "medical": "polyp lesion tumor lump pathology malignant benign tissue",
}
WORD = re.compile(r"\w+(?:-\w+)*")

# Every setting here changes only the importances, and those are computed in `consolidate`.
_setting: Any = partial(setting, affects=["consolidate"])


@dataclass(frozen=True, kw_only=True)
class PAEWC(SelfAdaptiveEWC):
    """Self-adaptive EWC, weighted by parameter group and by the complexity of the prompts."""

    alpha_visual: float = _setting(2.0, "Weight of a visual word in a prompt.", ge=0)
    alpha_spatial: float = _setting(2.5, "Weight of a spatial word.", ge=0)
    alpha_medical: float = _setting(3.0, "Weight of a medical word.", ge=0)
    vocabulary: dict[Group, list[str]] = _setting(dict, "Words to add to Table 2's, by group.")
    groups: Literal["gradients", "modules"] = _setting(
        "gradients", "Group tensors by their gradients (eq. 2) or by Table 2's fixed map."
    )
    group_samples: int = _setting(64, "Training items that eq. 2 is measured on.", ge=1)
    weighting: Literal["group", "literal"] = _setting(
        "group", "Eq. 7 as one number for each group, or elementwise as printed."
    )

    def __post_init__(self) -> None:
        for words in self.vocabulary.values():
            for word in words:
                if not WORD.fullmatch(word):
                    raise InputError(
                        f"pa_ewc.vocabulary counts single words, and '{word}' is not one"
                    )

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        # C_max is taken over the prompts of all the study's tasks.
        tasks_read = tasks if kind == "consolidate" else [task]
        return [need for name in tasks_read for need in problem.needs(name, split, seed)]

    def importance(self, stage: Stage, learner: Learner, memory: State) -> tuple[Tensor, State]:
        """Eq. 7 times eq. 6: the factor on each squared distance in eq. 9."""
        assert isinstance(learner, PromptedLearner)
        fisher, other_memory = super().importance(stage, learner, memory)
        group_of = self.assign_groups(learner).to(fisher.device)
        group_weight = fisher.clone()
        for number, group in enumerate(GROUPS):
            members = group_of == number
            stage.log[f"share_{group}"] = members.sum().item() / len(members)
            if self.weighting == "group" and fisher.any():
                weight = fisher[members].mean() / fisher.mean()
                group_weight[members] = weight
                if members.any():
                    stage.log[f"weight_{group}"] = weight.item()
        return group_weight * self.complexity_factor(stage) * fisher, other_memory

    def assign_groups(self, learner: PromptedLearner) -> Tensor:
        """Eq. 2: for each weight, the index of its tensor's group. A tie goes to the first."""
        parameters = learner.parameters()
        sizes = [weight.numel() for weight in parameters.values()]
        if self.groups == "modules":
            model: Any = learner.model
            chosen = torch.tensor([GROUPS.index(model.module_group(name)) for name in parameters])
        else:
            norms = []
            for tier in GROUPS:
                batch = partial(learner.batch, tier=tier)
                gradient = loss_gradient(learner, batch, self.group_samples)
                norms.append([part.norm().item() for part in gradient.split(sizes)])
            chosen = torch.tensor(norms).argmax(0)
        return chosen.byte().repeat_interleave(torch.tensor(sizes))

    def complexity_factor(self, stage: Stage) -> float:
        """1 + C / C_max, from eq. 7."""
        assert isinstance(stage.problem, PromptedProblem)
        complexities = {
            task: self.complexity(prompts)
            for task, prompts in stage.problem.training_prompts(stage).items()
        }
        factor = 1 + complexities[stage.task] / (max(complexities.values()) or 1)
        stage.log.update(complexity=complexities[stage.task], complexity_factor=factor)
        return factor

    def complexity(self, prompts: Sequence[str]) -> float:
        """Eq. 3: the mean number of words in a prompt, where a group's word adds its alpha."""
        alphas = (self.alpha_visual, self.alpha_spatial, self.alpha_medical)
        bonus: dict[str, float] = {}
        for group, alpha in zip(GROUPS, alphas, strict=True):
            added = (word.lower() for word in self.vocabulary.get(group, ()))
            for word in {*VOCABULARY[group].split(), *added}:
                bonus[word] = bonus.get(word, 0) + alpha
        return fmean(
            sum(1 + bonus.get(word, 0) for word in WORD.findall(prompt.lower()))
            for prompt in prompts
        )
