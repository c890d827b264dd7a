"""What a study says about one data set."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from trainables.interface import Split
from trainables.settings import AS_TEXT, InputError, Settings, setting
from trainables.training.prompted import Tier

Preset = Literal[
    "kvasir_seg", "isic", "covid_cxr", "busi", "camus", "chexlocalize", "medvlsm", "folders", "csv"
]
Column = Literal["image", "mask", "name", "definition", "group", "split"]
OWN_PRESETS = ("folders", "csv")
"""The layouts of a user's own data. The others are published sets."""

# A setting given to a preset that does not read it is refused, since ignoring it would mislead.
READ_BY = {
    "images": ("folders", "medvlsm"),
    "masks": ("folders", "medvlsm"),
    "annotations": ("medvlsm", "kvasir_seg", "isic", "busi", "chexlocalize"),
    "columns": ("csv",),
    "image_pattern": ("folders",),
    "mask_pattern": ("folders",),
    "group_pattern": ("folders",),
    "labels": ("folders", "csv"),
    "threshold": ("folders", "csv", "medvlsm"),
    "foreground": ("folders", "csv", "medvlsm"),
    "drawn_on": OWN_PRESETS,
}


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """One task's data set. Paths have `affects=()`: the samples' fingerprint counts instead."""

    preset: Preset = setting("folders", "The layout of the files.")
    root: str = setting(
        ".", "The set's folder, or its CSV file; relative to data_root, or absolute.", affects=()
    )
    images: str | None = setting(None, "The folder of images in root, if not `images`.", affects=())
    masks: str | None = setting(None, "The folder of masks in root, if not `masks`.", affects=())
    annotations: str | None = setting(
        None,
        "A folder of medvlsm's train, val and test.json, relative to data_root, or absolute. "
        "They choose the samples and the splits.",
        affects=(),
    )
    columns: dict[Column, str] = setting(dict, "The CSV's own names for columns.", affects=())
    name: str | None = setting(None, "What prompts call the target, in a set with one target.")
    definition: str | None = setting(None, "What the target is: 'a small lump in the colon'.")
    definitions: dict[str, str] = setting(dict, "Definitions by target, in a set with several.")
    targets: list[str] = setting(list, "The targets to use, by name. Empty means all.")
    labels: dict[str, int] = setting(dict, "For label masks: each target's pixel value.")
    threshold: float | None = setting(None, "Mask values above this are foreground.", ge=0)
    foreground: Literal["white", "black"] | None = setting(
        None, "The target's shade. With null it is white, unless the masks look inverted."
    )
    drawn_on: Literal["shown", "stored"] | None = setting(
        None, "Whether masks fit an image as its EXIF tag shows it, or as its pixels are stored."
    )
    use_affine: bool = setting(
        True, "Lay a NIfTI or MetaImage mask on its image by their headers, and not as stored."
    )
    image_pattern: str | None = setting(
        None, "A regular expression that finds, in an image's name, what its mask's name shares."
    )
    mask_pattern: str | None = setting(None, "The same for a mask's name.")
    group_pattern: str | None = setting(
        None, "A regular expression that finds the patient in an image's path."
    )
    published: bool = setting(
        False, "Keep the splits of `folders` or `csv` as they are, even where they overlap."
    )
    val_fraction: float = setting(0.1, "Share of groups for val, if the set has none.", gt=0, lt=1)
    test_fraction: float = setting(0.1, "The same for test.", gt=0, lt=1)
    limit: int | None = setting(None, "Keep at most this many training samples.", ge=1)
    eval_limit: int | None = setting(None, "The same for each of val and test.", ge=1)
    expect: dict[Split, int] = setting(
        dict, "Stop unless the splits have these sizes, before any limit.", affects=()
    )
    prompts: dict[Tier, Any] = setting(
        dict,
        "For a prompt tier, the key or column of the set's own wording, such as p1.",
        **AS_TEXT,
    )

    def __post_init__(self) -> None:
        # With null, a study takes back a tier that the one it extends has mapped.
        mapped = {tier: str(key) for tier, key in self.prompts.items() if key is not None}
        object.__setattr__(self, "prompts", mapped)
        for name, presets in READ_BY.items():
            if getattr(self, name) not in (None, {}) and self.preset not in presets:
                raise InputError(
                    f"Preset {self.preset} does not read `{name}`; {', '.join(presets)} can."
                )
        if self.prompts and not (self.annotations or self.preset in ("medvlsm", "csv")):
            raise InputError("`prompts` needs a set that has prompts: medvlsm's files or a CSV.")
        if self.labels and self.threshold is not None:
            raise InputError("Give `labels` or `threshold`, not both.")
        if self.labels and self.foreground:
            raise InputError("Give `labels` or `foreground`, not both.")
        if self.val_fraction + self.test_fraction >= 1:
            raise InputError("`val_fraction` and `test_fraction` leave nothing to train on.")
        for name in ("image_pattern", "mask_pattern", "group_pattern"):
            try:
                re.compile(getattr(self, name) or "")
            except re.error as error:
                raise InputError(f"`{name}` is not a regular expression: {error}.") from error
