"""Pair images with their masks by name. A file that is left without a partner is an error."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from trainables.data.files import MASK_ENDING
from trainables.data.names import first_few
from trainables.segmentation.data.sample import file_digests
from trainables.segmentation.data.source import Source
from trainables.settings import InputError

PICTURE_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m|nii|nii\.gz|mh[ad])$", re.I)

Key = Callable[[Path], str]
"""A file's name without its suffix, after any subfolders that its partner must be in too."""
Pairs = Iterator[tuple[Path, list[Path]]]


def stem(picture: Path) -> str:
    """A picture's name without its suffix, which may have two parts, as `.nii.gz` does."""
    return PICTURE_SUFFIX.sub("", picture.name)


def pictures(files: Iterable[Path], pattern: str = ".*") -> list[Path]:
    """The files that are pictures and whose stems fit a regular expression, in any letter case."""
    return [
        file
        for file in files
        if PICTURE_SUFFIX.search(file.name) and re.fullmatch(pattern, stem(file), re.I)
    ]


def by_key(files: Iterable[Path], key: Key) -> dict[str, Path]:
    """The files by their keys, in lower case.

    Some archives hold a folder twice. That is harmless as long as the copies agree.
    """
    found: dict[str, Path] = {}
    for file in files:
        first = found.setdefault(key(file).lower(), file)
        if first != file and file_digests(first) != file_digests(file):
            raise InputError(f"{first} and {file} differ but go by the same name. Remove one.")
    return found


def pair(images: Iterable[Path], masks: Iterable[Path], key: Key = stem, advice: str = "") -> Pairs:
    """Each image with the masks that have its key, alone or with an ending such as `_mask_1`."""
    image_of = by_key(images, key)
    masks_of = defaultdict(list)
    for name, mask in by_key(masks, key).items():
        masks_of[name if name in image_of else MASK_ENDING.sub("", name)].append(mask)
    return _join(image_of, masks_of, advice)


def pair_by_ending(files: Collection[Path], key: Key = stem) -> Pairs:
    """Pair the files of one folder, where a mask's name has an ending such as `_mask`."""
    masks = {file for file in files if MASK_ENDING.search(stem(file))}
    return pair([file for file in files if file not in masks], sorted(masks), key)


def pair_folders(
    images: Sequence[Path], masks: Sequence[Path], key: Key, warnings: list[str]
) -> Pairs:
    """Pair a folder of images with a folder of masks.

    Where no name fits as it is, what all the images' names begin and end with is set aside, and
    likewise for the masks: `21_training` and `21_manual1` are both `21`.
    """
    subfolders: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((images, masks)):
        for file in files:
            subfolder = posixpath.dirname(key(file)).lower()
            subfolders[subfolder][side].append(file)
    shortened: dict[Path, str] = {}
    for subfolder, (own_images, own_masks) in subfolders.items():
        for file, part in _varying_parts(own_images, own_masks).items():
            shortened[file] = posixpath.join(subfolder, part)
    advice = "If their names differ, say what they share with `image_pattern` and `mask_pattern`."
    pairs = list(pair(images, masks, lambda file: shortened.get(file, key(file)), advice))
    if example := next(((image, found[0]) for image, found in pairs if image in shortened), None):
        shown = " with ".join(str(Path(*file.parts[-2:])) for file in example)
        warnings.append(f"Files pair by the part of their names that varies, such as {shown}.")
    return iter(pairs)


def pair_by_patterns(
    images: Sequence[Path], masks: Sequence[Path], key: Key, source: Source, warnings: list[str]
) -> Pairs:
    """Files pair if the patterns find the same text in their names. Others are left out."""
    mask_names = _names_by_pattern(masks, key, source.mask_pattern, "mask_pattern")
    others = [file for file in images if file not in mask_names]
    image_names = _names_by_pattern(others, key, source.image_pattern, "image_pattern")
    masks_of = defaultdict(list)
    for mask, name in mask_names.items():
        masks_of[name].append(mask)
    if joined := [found for found in masks_of.values() if len(found) > 1]:
        warnings.append(f"Masks of one image are joined, such as {first_few(joined[0])}.")
    image_of = by_key(image_names, image_names.__getitem__)
    return _join(image_of, masks_of, "Check `image_pattern` and `mask_pattern`.")


def _join(image_of: dict[str, Path], masks_of: dict[str, list[Path]], advice: str) -> Pairs:
    """Pair images and masks that have the same name, and refuse any that are left over."""
    lone_images = [image for name, image in image_of.items() if name not in masks_of]
    lone_masks = [mask for name in masks_of.keys() - image_of.keys() for mask in masks_of[name]]
    problems = []
    if lone_images:
        problems.append(f"Images without a mask: {first_few(lone_images)}.")
    if lone_masks:
        problems.append(f"Masks without an image: {first_few(lone_masks)}.")
    if lone_images and lone_masks and advice:
        problems.append(advice)
    if problems:
        raise InputError(" ".join(problems))
    return ((image, masks_of[name]) for name, image in image_of.items())


def _names_by_pattern(
    files: Sequence[Path], key: Key, pattern: str | None, setting: str
) -> dict[Path, str]:
    """Each fitting file's subfolder, with the pattern's first group or else its whole match."""
    names = {}
    for file in files:
        subfolder, name = posixpath.split(key(file))
        if match := re.search(pattern or ".+", name, re.IGNORECASE):
            shared = match[1] if match.groups() else match[0]
            names[file] = posixpath.join(subfolder, shared or "").lower()
    if pattern and files and not names:
        raise InputError(
            f"`{setting}` fits none of {first_few(files)}. It is matched against a name without "
            "its folder and suffix."
        )
    return names


def _varying_parts(images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, str]:
    """The names to pair one folder's files by, or nothing if their own names are to be used."""
    image_names = {stem(image).lower() for image in images}
    mask_names = {stem(mask).lower() for mask in masks}
    mask_names |= {MASK_ENDING.sub("", name) for name in mask_names}
    if not images or not masks or image_names & mask_names:
        return {}
    image_parts, image_numbers = _without_shared_ends(images)
    mask_parts, mask_numbers = _without_shared_ends(masks)
    # `patient1_slice5` and `patient2_slice5` are not a pair.
    if not (image_numbers <= mask_numbers or mask_numbers <= image_numbers):
        return {}
    return image_parts | mask_parts


def _without_shared_ends(files: Sequence[Path]) -> tuple[dict[Path, str], set[str]]:
    """Each name without the words that all begin or end with, and the numbers among those."""
    names = [re.findall(r"\d+|[^\W\d_]+|.", stem(file).lower()) for file in files]
    start = posixpath.commonprefix(names)
    end = posixpath.commonprefix([words[len(start) :][::-1] for words in names])
    parts = {
        file: "".join(words[len(start) : len(words) - len(end)])
        for file, words in zip(files, names, strict=True)
    }
    return parts, {word for word in [*start, *end] if word.isdigit()}
