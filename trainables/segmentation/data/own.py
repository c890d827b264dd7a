"""List the samples of a user's own data: folders of images and masks, or a CSV that names them."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from trainables.data import files
from trainables.data.names import first_few, snake_case
from trainables.data.records import GROUP_COLUMNS, find_columns, read_table
from trainables.data.splitting import SPLIT_WORDS, folder_split, split_in
from trainables.interface import Split
from trainables.segmentation.data import pairing
from trainables.segmentation.data.sample import MaskFile, Sample, per_label
from trainables.segmentation.data.source import Source
from trainables.settings import InputError

COLUMNS = {
    **{name: [name] for name in ("image", "mask", "definition", "split")},
    "name": ["name", "target"],
    "group": [*GROUP_COLUMNS],
}
"""The usual names of each column of a CSV."""


def _with_masks(sample: Sample, masks: Sequence[Path], source: Source) -> Iterator[Sample]:
    if source.labels:
        yield from per_label(sample, masks, source.labels)
    else:
        yield replace(
            sample, masks=tuple(MaskFile(mask, threshold=source.threshold) for mask in masks)
        )


def folders(root: Path, source: Source, warnings: list[str]) -> list[Sample]:
    """Images and masks in `root`, or in its subfolders for train, val and test."""
    bases = [] if files.locate(root, source.images or "images").is_dir() else _split_folders(root)
    samples: list[Sample] = []
    for base in bases or [root]:
        for name, image, masks in _pairs_in(base, source, warnings):
            group = name = name if base == root else f"{base.name}/{name}"
            if source.group_pattern:
                found = re.search(source.group_pattern, name)
                if not found:
                    raise InputError(f"`group_pattern` finds nothing in {name!r} ({image}).")
                group = found[1 if found.groups() else 0]
            split = folder_split(Path(name))
            sample = Sample(id=name, image=image, masks=(), group=group, official_split=split)
            samples += _with_masks(sample, masks, source)
    read = {os.path.normpath(file) for sample in samples for file in sample.files()}
    pictures = pairing.pictures(files.walk(root))
    if unread := [
        each.relative_to(root) for each in pictures if os.path.normpath(each) not in read
    ]:
        to_cut = {"val", "test"} - {sample.official_split for sample in samples}
        _check_no_split(root, unread, to_cut, bases)
        warnings.append(f"Not read: {first_few(unread)}.")
    return samples


def _split_folders(root: Path) -> list[Path]:
    """Those that have a split's name, or that alone mention a split, as `TestDataset` may."""
    splits = {entry: split_in(entry.name) for entry in sorted(root.iterdir()) if entry.is_dir()}
    counts = Counter[Split | None](split for split in splits.values() if split)
    return [f for f, split in splits.items() if f.name.lower() in SPLIT_WORDS or counts[split] == 1]


def _check_no_split(root: Path, unread: list[Path], to_cut: set[str], bases: list[Path]) -> None:
    """A folder beside the splits may be one, and so may masks that are named for a split."""
    tops = {file.parts[0] for file in unread if len(file.parts) > 1}
    beside = tops - {base.name for base in bases} if bases and to_cut else set()
    masks = (file for file in unread if re.search("mask|label", str(file), re.I))
    if suspects := beside | {file.parts[0] for file in masks if folder_split(file) in to_cut}:
        raise InputError(
            f"A split of {root} would be cut from train, although {first_few(suspects)} may be "
            "that split. Put each split in a folder train, val or test, or move that out of `root`."
        )


def _pairs_in(
    base: Path, source: Source, warnings: list[str]
) -> Iterator[tuple[str, Path, list[Path]]]:
    """The name, the file and the masks of each image in a folder."""
    image_folder = files.locate(base, source.images or "images")
    mask_folder = files.locate(base, source.masks or "masks")
    if not (source.images or image_folder.is_dir()):
        image_folder = base
    if not (source.masks or mask_folder.is_dir()):
        mask_folder = image_folder
    images = pairing.pictures(files.walk(image_folder))
    masks = set(pairing.pictures(files.walk(mask_folder)))

    @cache
    def key(file: Path) -> str:
        below = os.path.relpath(file, mask_folder if file in masks else image_folder)
        return pairing.PICTURE_SUFFIX.sub("", Path(below).as_posix())

    if source.image_pattern or source.mask_pattern:
        if image_folder != mask_folder:
            images = [file for file in images if file not in masks]
        elif not source.mask_pattern:
            raise InputError(f"The images and masks in {base} share a folder: set `mask_pattern`.")
        pairs = pairing.pair_by_patterns(images, sorted(masks), key, source, warnings)
    elif image_folder == mask_folder:
        if images and not any(files.MASK_ENDING.search(key(file)) for file in images):
            raise InputError(
                f"Found no masks in {base}. Check `root`. Or name the two folders with `images` "
                "and `masks`, end each mask's name in _mask, or set `mask_pattern`."
            )
        pairs = pairing.pair_by_ending(images, key)
    else:
        images = [file for file in images if file not in masks]
        pairs = pairing.pair_folders(images, sorted(masks), key, warnings)
    return ((key(image), image, found) for image, found in pairs)


def csv(table: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    """A row for each mask. Rows with the same image and target name make one sample."""
    named = {"image": "image", "mask": "mask"} | source.columns
    rows = read_table(table, [*named.values(), *source.prompts.values()])
    columns = find_columns(table, rows, COLUMNS, named)
    definitions = columns.pop("definition", "")
    prompts = {tier: snake_case(column) for tier, column in source.prompts.items()}
    listed: dict[tuple[str, str], tuple[Sample, set[Path]]] = {}
    for row in rows:
        cells = {role: row.one(column) for role, column in columns.items()}
        image = cells["image"].replace("\\", "/")
        split = row.meaning(columns["split"], SPLIT_WORDS) if "split" in cells else None
        name = " ".join(cells.get("name", "").lower().split())
        if name and source.labels:
            raise InputError(f"{table} names each row's target, so `labels` cannot name them too.")
        sample = Sample(
            id=f"{image}:{name}" if name else image,
            image=files.locate(table.parent, image),
            masks=(),
            group=cells.get("group", image).lower(),
            name=name,
            definition=row.get(definitions, ""),
            prompts={tier: (row[key],) for tier, key in prompts.items() if row[key]},
            official_split=split,
        )
        first, masks = listed.setdefault((sample.id, split or ""), (sample, set()))
        if sample != first:
            raise InputError(
                f"{row.place} lists {image} again with another group, definition or prompt. "
                "If it is another target, add a `name` column."
            )
        masks.add(files.locate(table.parent, cells["mask"]))
    for sample, masks in listed.values():
        yield from _with_masks(sample, sorted(masks), source)
