"""The segmentation problem's settings."""

from dataclasses import dataclass
from typing import Any, Literal

from trainables import user_code
from trainables.settings import ADDED_LATER, AS_TEXT, InputError, Json, Kind, Settings, setting
from trainables.training.prompted import PromptedProblem, Tier
from trainables.user_code.parameters import with_defaults

BUILT_IN = ("unet", "clipseg", "frozen")


@dataclass(frozen=True, kw_only=True)
class Model(Settings):
    name: str = setting("unet", "unet, clipseg, frozen, or your own network as FILE.py:Class.")
    size: int = setting(64, "Images and masks are resized to this many pixels square.", ge=8)
    train: Literal["all", "decoder"] = setting("all", "Which parameters are trained.")
    widths: tuple[int, ...] = setting(
        (16, 32, 48, 48), "unet: channels at each resolution.", min_length=1
    )
    weights: str = setting(
        "CIDAS/clipseg-rd64-refined",
        "clipseg: a name on the Hugging Face hub, or a folder.",
        affects=[],  # The files' content counts instead.
    )
    vision: str = setting(
        "facebook/dinov2-small",
        "frozen: the image encoder's name on the hub, or its folder.",
        affects=[],
    )
    text: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2", "frozen: the text encoder, likewise.", affects=[]
    )
    decoder_width: int = setting(32, "frozen: the decoder's channels.", ge=1, **ADDED_LATER)
    options: dict[str, Any] = setting(dict, "Your own network's keyword arguments.", **AS_TEXT)

    def user_class(self) -> Any:
        """The class of the user's own network, or None for a built-in one."""
        if self.name in BUILT_IN:
            return None
        reference = user_code.reference("model", self.name, BUILT_IN)
        from trainables.segmentation.models.base import PromptedModel

        return user_code.subclass(reference, PromptedModel)

    def code(self) -> Json:
        """What stands for the user's own network in a key."""
        user_class = self.user_class()
        return user_code.of_class(user_class) if user_class else None

    def __post_init__(self) -> None:
        if user_class := self.user_class():
            options = with_defaults(user_class, self.options, "model.options")
            object.__setattr__(self, "options", options)
        elif self.options:
            raise InputError(f"model.options is for a network of your own, not {self.name}")
        if self.name != "unet":
            return
        if any(width < 2 or width % 2 for width in self.widths):
            raise InputError("each of model.widths must be a positive even number")
        step = 2 ** len(self.widths)
        if self.size % step:
            raise InputError(f"with these model.widths, model.size must be a multiple of {step}")


@dataclass(frozen=True, kw_only=True)
class Pretraining(Settings):
    epochs: int = setting(0, "Above 0, every run starts from a model trained on shapes.", ge=0)
    images: int = setting(2000, "Generated images of shapes. zscl distils on them too.", ge=1)
    lr: float = setting(0.005, "AdamW's learning rate at the start.", gt=0)


@dataclass(frozen=True, kw_only=True)
class Prompts(Settings):
    tier: Literal[Tier, "adaptive"] = setting(
        "comprehensive",
        "The prompts trained on. adaptive picks a core tier for each task by a probe.",
    )
    eval: Literal["name", Tier, "same"] = setting(
        "name",
        "The prompts scored with. name is the target's name alone, whatever wording a data set "
        "has for basic. With same, PA-EWC's protocol, the test masks reach the model.",
        affects=["score"],
    )
    basic_share: float | None = setting(
        None,
        "The share of the training items that get the basic prompt instead, drawn anew each epoch. "
        "With null it is 0.5 under eval=name, so that the model knows that wording, and else 0.",
        ge=0,
        lt=1,
    )
    probe_epochs: int = setting(
        2,
        "adaptive: epochs of the probe, for each core tier.",
        affects=[],  # It counts in the probe's own key.
        ge=1,
    )

    def __post_init__(self) -> None:
        if self.basic_share is None:
            needs_both = self.eval == "name" and self.tier != "basic"
            object.__setattr__(self, "basic_share", 0.5 if needs_both else 0.0)

    @property
    def scored(self) -> Literal[Tier, "adaptive"]:
        """The tier that is scored with."""
        if self.eval == "same":
            return self.tier
        return "basic" if self.eval == "name" else self.eval

    def identity(self, kind: Kind) -> dict[str, Json]:
        """Spelled as stores have it. Where `name` is not `basic`, the data's own key differs."""
        identity = super().identity(kind)
        if identity.get("eval") == "name":
            identity["eval"] = "same" if self.tier == "basic" else "basic"
        if not self.basic_share:
            del identity["basic_share"]
        return identity


@dataclass(frozen=True, kw_only=True)
class SegmentationSettings(PromptedProblem):
    """The top-level settings of `Segmentation`, which are all that a learner needs of it."""

    model: Model = setting(Model, "The model.")
    pretraining: Pretraining = setting(
        Pretraining,
        "Weights to start from, for a model that has none.",
        affects=[],  # It counts in the preparations' keys.
    )
    prompts: Prompts = setting(Prompts, "The prompts.")
    w_seg: float = setting(1.0, "Weight of the cross-entropy.", ge=0)
    w_dice: float = setting(0.3, "Weight of the Dice loss.", ge=0)

    def __post_init__(self) -> None:
        if self.pretraining.epochs and self.model.name in ("clipseg", "frozen"):
            raise InputError(
                f"model.name={self.model.name} is pretrained already; leave pretraining.epochs at 0"
            )
