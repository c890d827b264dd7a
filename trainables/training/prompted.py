"""What vision-language methods need beyond gradients: prompts, and a model that reads them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, get_args

from trainables.interface import Method, Stage
from trainables.lazy import Tensor
from trainables.training.learner import Batch, GradientProblem, Learner

Group = Literal["visual", "spatial", "medical"]
"""A kind of prompt, and the group of parameters that responds to it most (PA-EWC's eq. 2)."""
Tier = Literal["basic", "visual", "spatial", "medical", "comprehensive"]
"""How much a prompt says: the target's name, one kind of detail, or all three kinds."""
GROUPS: tuple[Group, ...] = get_args(Group)
TIERS: tuple[Tier, ...] = get_args(Tier)
REFERENCE = "(shapes)"
"""The name of a pseudo-task of generic images and prompts, which belong to none of the tasks."""


class PromptedLearner(Learner):
    """A learner whose items each come with a prompt, in any of the tiers."""

    @abstractmethod
    def batch(self, items: Tensor, tier: Tier | None = None) -> Batch:
        """The training items at these indices, with the task's own prompts or another tier's."""


class PromptedProblem(GradientProblem):
    """A problem whose `learner` is a `PromptedLearner`."""

    methods: ClassVar[Mapping[str, str | type[Method]]] = {
        **GradientProblem.methods,
        "pa_ewc": "trainables.methods.pa_ewc:PAEWC",
        "progressive": "trainables.methods.progressive:Progressive",
        "lora": "trainables.methods.lora:LoRA",
        "clip_adapter": "trainables.methods.clip_adapter:CLIPAdapter",
        "zscl": "trainables.methods.zscl:ZSCL",
        "moe_adapters": "trainables.methods.moe_adapters:MoEAdapters",
    }

    @abstractmethod
    def model_has(self, sites: str) -> bool:
        """Whether the model has the function that names these sites, such as `blocks`."""

    @abstractmethod
    def training_prompts(self, stage: Stage) -> dict[str, list[str]]:
        """The prompt of each training item, for each task whose training data the stage has."""
