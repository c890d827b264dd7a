"""The settings of one data set."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from trainables.interface import Split
from trainables.settings import InputError, Settings, setting

Format = Literal["vqa_rad", "vqa_rad_mevf", "slake", "vqa_med_2019", "pathvqa", "roco_v2", "table"]
Role = Literal[
    "image",
    "question",
    "answer",
    "split",
    "patient",
    "answer_type",
    "paraphrase_group",
    "conversations",
]

# A setting given to a format that does not read it is refused, since ignoring it would mislead.
_ONLY_FOR = {
    "file": ("table", "vqa_rad"),
    "files": ("table",),
    "columns": ("table",),
    "answer_separator": ("table",),
    "test_fraction": ("table",),
    "language": ("slake",),
    "keep_test_rewordings": ("vqa_rad_mevf",),
    "val_by": ("vqa_rad", "vqa_rad_mevf"),
    "question": ("roco_v2",),
}


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    format: Format = setting("table", "A published data set's layout, or `table` for your own.")
    root: str = setting(".", "The data set's folder: absolute, or inside `data_root`.", affects=())
    file: str | None = setting(
        None,
        "The questions' file in `root`, for `vqa_rad`, or for a `table`, where it may hold `*`.",
    )
    files: dict[Split, str] = setting(
        dict, "For a `table` with a file a split, in place of `file`."
    )
    images: str | dict[Split, str] | None = setting(
        None, "The images' folder in `root`, if not the usual one. A `table` may have one a split."
    )
    columns: dict[Role, str] = setting(dict, "A `table`'s own names for the columns.")
    answer_separator: str | None = setting(
        None, "What separates several accepted answers in a cell of a `table`.", min_length=1
    )
    language: Literal["en", "zh", "both"] = setting("en", "Which of SLAKE's questions to read.")
    keep_test_rewordings: bool = setting(
        False, "Train on the rewordings of test questions in `vqa_rad_mevf`, as MEVF does."
    )
    question: str = setting("What does this image show?", "What a `roco_v2` caption answers.")
    published: bool = setting(
        False, "Keep a `table`'s splits as they are, even where they overlap."
    )
    val_fraction: float = setting(
        0.1, "The share of training set aside where there is no `val` split.", ge=0, lt=1
    )
    val_by: Literal["image", "question"] = setting(
        "image",
        "Set aside images, or questions with their paraphrases, as VQA-RAD's test does.",
    )
    test_fraction: float = setting(
        0.2, "The share set aside before that, where a `table` has no `test` split.", ge=0, lt=1
    )

    def __post_init__(self) -> None:
        for field in fields(self):
            formats = _ONLY_FOR.get(field.name, (self.format,))
            is_given = getattr(self, field.name) not in (field.default, {})
            if is_given and self.format not in formats:
                raise InputError(
                    f"`{field.name}` is a setting of the format {' or '.join(formats)}, "
                    f"not of {self.format}."
                )
        if self.file and self.files:
            raise InputError("Give `file` or `files`, not both.")
        if isinstance(self.images, dict) and self.format != "table":
            raise InputError(f"For the format {self.format}, `images` is one folder.")

    def image_folder(self, root: Path, usual: Path) -> Path:
        """The one folder of a published data set's images."""
        return root / self.images if self.images and isinstance(self.images, str) else usual
