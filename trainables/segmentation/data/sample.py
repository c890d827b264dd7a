"""One image with one target: where its pixels are, and what they show."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from trainables.hashing import file_digest
from trainables.interface import Split
from trainables.settings import InputError


@dataclass(frozen=True)
class MaskFile:
    """A mask in a picture file, and how to tell its foreground. The field names are in keys."""

    path: Path
    label: int | None = None
    # Every label that the file may hold. Any other value means that it is being misread.
    known_labels: tuple[int, ...] = ()
    threshold: float | None = None
    # (top, left) in the image, for a mask that is cropped to its object.
    corner: tuple[int, int] | None = None
    # Whether the target is all that would otherwise be background.
    is_black: bool = False


@dataclass(frozen=True)
class RunLengths:
    """A mask in COCO's compressed encoding. `path` is the file that listed it."""

    path: Path
    shape: tuple[int, int]
    counts: str


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One image, the masks of one target on it, and the words for that target."""

    id: str
    image: Path
    # The target is their union.
    masks: tuple[MaskFile | RunLengths, ...]
    # The patient or lesion where known, and otherwise the image.
    group: str
    name: str = ""
    definition: str = ""
    prompts: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # The split that the data set itself gives, if any.
    official_split: Split | None = None
    # Whether a mask is laid on its image by the places in space that their headers give.
    use_affine: bool = True
    # Whether its masks were drawn on the stored pixels, before the image's EXIF tag turns them.
    is_unturned: bool = False

    def files(self) -> list[Path]:
        pictures = [self.image, *(mask.path for mask in self.masks if isinstance(mask, MaskFile))]
        return [file for picture in pictures for file in files_of(picture)]


def per_label(sample: Sample, masks: Sequence[Path], labels: dict[str, int]) -> Iterator[Sample]:
    """A sample for each target of masks that hold several, each as a pixel value of its own."""
    known = tuple(sorted(labels.values()))
    for name, label in labels.items():
        yield replace(
            sample,
            id=f"{sample.id}:{label}",
            name=name,
            masks=tuple(MaskFile(mask, label, known) for mask in masks),
        )


def files_of(picture: Path) -> list[Path]:
    """A picture's file and, last, the one that holds its pixels if that is another."""
    if picture.suffix.lower() == ".mhd" and picture.is_file():
        # SimpleITK reads the rest of the header, but does not tell this.
        found = re.search(rb"^ElementDataFile\s*=\s*(.*\S)", picture.read_bytes(), re.MULTILINE)
        if found and found[1].upper() != b"LOCAL":
            return [picture, picture.parent / os.fsdecode(found[1])]
    return [picture]


def file_digests(picture: Path) -> tuple[str, ...]:
    """The digest of each of a picture's files."""
    try:
        return tuple(file_digest(file) for file in files_of(picture))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
