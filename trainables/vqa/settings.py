"""The settings of the VQA problem and of ECSA, and the data and the models that they name."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from trainables.data.pretrained import backbone
from trainables.interface import Method, Preparation
from trainables.lazy import Image
from trainables.settings import ADDED_LATER, Settings, setting
from trainables.training.learner import GradientProblem
from trainables.vqa.data.dataset import read_dataset
from trainables.vqa.data.images import ImageRef, image_digest, open_image
from trainables.vqa.data.items import Dataset, Filter
from trainables.vqa.data.source import Source

Negatives = Literal["debiased", "all", "none"]
BIOMED_CLIP = "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"


@dataclass(frozen=True, kw_only=True)
class Models(Settings):
    # A model counts by the content of its files, through the preparation that copies them.
    vision: str = setting(
        BIOMED_CLIP, "An open_clip or transformers vision model: hub name or folder.", affects=()
    )
    language: str = setting("google/flan-t5-base", "A T5 or Flan-T5, likewise.", affects=())
    referee: str = setting(
        BIOMED_CLIP, "An open_clip model or a sentence encoder, likewise (eq. 4).", affects=()
    )
    image_size: int = setting(224, "The side that images are resized to.", ge=16)
    instruction: str = setting(
        "Answer the medical question:", "What precedes each question (eq. 2)."
    )
    beams: int = setting(3, "The width of the beam search.", ge=1, le=32)
    max_answer_tokens: int = setting(48, "Longer answers are cut off.", ge=2)
    answer_batch: int = setting(
        32,
        "Questions answered at once. A batch that a worker has answered before is not generated "
        "again, which with 1 is each question whose retrieved answers are unchanged.",
        ge=1,
    )


@dataclass(frozen=True, kw_only=True)
class VQASettings(GradientProblem):
    """The top-level settings of `VQA`, which are all that its preparations and network need of it.

    A subclass that makes its own data or models overrides the functions here.
    """

    model: Models = setting(Models, "The frozen models, and how they are run.")
    measures: tuple[Literal["log_likelihood", "matching"], ...] = setting(
        (),
        "Further metrics, which respond sooner than accuracy: log_likelihood, matching.",
        affects=["score"],
        **ADDED_LATER,
    )
    score_val: bool = setting(
        True, "Score the validation questions too. A search needs them.", affects=()
    )
    # These choose the items, which count by their content, through the preparations.
    data_root: Path | None = setting(None, "The folder that holds the data sets.", affects=())
    datasets: dict[str, Source] = setting(dict, "The data sets, by name.", affects=())
    filters: dict[str, list[Filter]] = setting(dict, "Each task's filters, by name.", affects=())
    split_seed: int = setting(0, "Seeds the splits that are cut, and the subsets.", affects=())
    max_train_items: int | None = setting(
        None, "Train on, and remember, a fixed subset of each task.", ge=1, affects=()
    )
    max_scored_items: int | None = setting(
        None, "Score a fixed subset of each task's splits.", ge=1, affects=()
    )

    def read(self, dataset: str) -> Dataset:
        return read_dataset(dataset, self.datasets[dataset], self.data_root, self.split_seed)

    def image_digest(self, image: ImageRef) -> str:
        return image_digest(image)

    def open_image(self, image: ImageRef) -> Image:
        return open_image(image)

    def backbone(self, role: str) -> Preparation:
        return backbone(role, getattr(self.model, role))


@dataclass(frozen=True, kw_only=True)
class ECSASettings(Method):
    """All that the learner and the network need of ECSA, or of one of its ablations."""

    attends: ClassVar[bool] = True
    """Whether the fusion is the CSDM with its contrastive loss, and not a plain projection."""
    retrieves: ClassVar[bool] = True
    """Whether there is a memory."""
    negatives: ClassVar[Negatives] = "debiased"
    """The texts that the contrastive loss sets against each image's own."""

    csdm: Literal["frozen", "continual"] = setting(
        "frozen", "Train on the first task only (frozen), or on each (continual)."
    )
    keys: Literal["untrained", "first", "stale"] = setting(
        "untrained",
        "The fusion that makes keys and queries: the untrained one, or the one that the first "
        "training left. As a control, `stale` takes the latest, and leaves older keys as they are.",
        **ADDED_LATER,
        before="stale",
    )
    self_retrieval: float = setting(
        1.0,
        "The share of the training questions that may retrieve their own answer, in each epoch.",
        ge=0,
        le=1,
        **ADDED_LATER,
        before=0,
    )
    lambda_: float = setting(1.0, "The weight of the generation loss (eq. 15).", ge=0)
    tau: float = setting(0.07, "The contrastive temperature (eq. 5).", gt=0)
    theta: float = setting(
        0.85, "The referee drops negatives above this cosine (eq. 4).", ge=-1, le=1
    )
    hard_negatives: int = setting(5, "Candidates mined for each image (eq. 3).", ge=1)
    k: int = setting(3, "Answers retrieved for each question (eq. 14).", ge=1)
    search: Literal["all", "task"] = setting(
        "all", "Retrieve from the whole memory, or from the scored task's part (Table 2)."
    )
    first_memory: str | None = setting(
        None, "A data set, such as ROCO-v2, whose training items begin the memory (eq. 11)."
    )

    @property
    def needs_task(self) -> bool:  # type: ignore[override]
        return self.retrieves and self.search == "task"
