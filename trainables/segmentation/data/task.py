"""From a study's description of a data set to its three splits. Nothing is decoded."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from trainables.data.files import locate
from trainables.data.names import first_few, plain_name
from trainables.data.splitting import SPLITS, shuffled, split_groups
from trainables.interface import Split
from trainables.segmentation.data import own, presets
from trainables.segmentation.data.sample import MaskFile, Sample, file_digests, files_of
from trainables.segmentation.data.source import OWN_PRESETS, Source
from trainables.settings import InputError

# A lister is given the set's root, its settings and a list to add warnings to.
LISTERS: dict[str, Callable[[Path, Source, list[str]], Iterable[Sample]]] = {
    "kvasir_seg": presets.kvasir_seg,
    "isic": presets.isic,
    "covid_cxr": presets.covid_cxr,
    "busi": presets.busi,
    "camus": presets.camus,
    "chexlocalize": presets.chexlocalize,
    "folders": own.folders,
    "csv": own.csv,
}
Splits = dict[Split, list[Sample]]


@dataclass(frozen=True)
class TaskData:
    splits: Splits
    warnings: list[str]
    description: str
    """Each split's size and origin."""


def read_task(source: Source, data_root: Path | None, split_seed: int) -> TaskData:
    """List a data set's samples, split them, and keep the chosen targets up to the limits."""
    root = _resolve_path(source.root, data_root)
    warnings: list[str] = []
    samples = sorted(_list_samples(source, root, data_root, warnings), key=lambda sample: sample.id)
    if not samples:
        raise InputError(f"Found no samples laid out as `{source.preset}` in {root}.")
    if not source.use_affine or source.drawn_on == "stored" or source.foreground == "black":
        samples = [_as_read(sample, source) for sample in samples]
    needed = {file for sample in samples for file in sample.files()}
    missing = [file for file in needed if not os.path.isfile(file)]  # noqa: PTH113
    if missing:
        raise InputError(
            f"{len(missing)} of {len(needed)} files are missing: {first_few(missing)}."
        )
    copies = _identical_images(samples)
    # Targets are chosen after the split, so that choosing others moves no patient.
    splits = _split(samples, copies, source, split_seed)
    if source.preset in OWN_PRESETS and not source.published:
        warnings += _leave_out_overlap(splits, copies, root)
        _check_patients(splits, root)
    names, described = _chosen_targets(samples, source, root), []
    for split in SPLITS:
        chosen = [_with_wording(sample, source) for sample in splits[split] if sample.name in names]
        _check_size(chosen, split, source, root)
        limit = source.limit if split == "train" else source.eval_limit
        kept = set(shuffled((sample.id for sample in chosen), split_seed, "limit")[:limit])
        splits[split] = [sample for sample in chosen if sample.id in kept][:limit]
        of_all = f" of {len(chosen):,}" if len(splits[split]) < len(chosen) else ""
        described.append(f"{len(splits[split]):,}{of_all} {split} ({_origin(samples, split)})")
    return TaskData(splits, warnings + _overlap_warnings(splits, copies), ", ".join(described))


def _as_read(sample: Sample, source: Source) -> Sample:
    """The sample with the study's settings for reading its masks."""
    is_black, is_unturned = source.foreground == "black", source.drawn_on == "stored"
    masks = tuple(
        replace(mask, is_black=is_black) if isinstance(mask, MaskFile) else mask
        for mask in sample.masks
    )
    return replace(sample, masks=masks, use_affine=source.use_affine, is_unturned=is_unturned)


def _resolve_path(written: str, data_root: Path | None) -> Path:
    path = Path(written).expanduser()
    if not path.is_absolute():
        if data_root is None:
            raise InputError(f"Set data_root= to the folder that holds {written!r}.")
        data_root = data_root.expanduser().absolute()
        if not data_root.is_dir():
            raise InputError(f"data_root is {data_root}, which is not a folder.")
        path = locate(data_root, str(path))
    if not path.exists():
        raise InputError(f"{path} does not exist. Check data_root and the data set's `root`.")
    return path


def _list_samples(
    source: Source, root: Path, data_root: Path | None, warnings: list[str]
) -> Iterable[Sample]:
    if root.is_dir() == (source.preset == "csv"):
        wanted = "the CSV file" if source.preset == "csv" else "an unpacked folder"
        raise InputError(f"For preset {source.preset}, `root` must be {wanted}; it is {root}.")
    annotations = _resolve_path(source.annotations, data_root) if source.annotations else None
    if source.preset == "medvlsm":
        return presets.medvlsm_task(root, annotations or root / "anns", source, warnings)
    samples = LISTERS[source.preset](root, source, warnings)
    if annotations:
        return presets.with_annotations(samples, presets.medvlsm(root, annotations, source), root)
    return samples


def _identical_images(samples: list[Sample]) -> list[list[Path]]:
    """The sets of image files with the same bytes. Only files of equal length are read."""
    by_length = defaultdict(list)
    for image in dict.fromkeys(sample.image for sample in samples):
        by_length[files_of(image)[-1].stat().st_size].append(image)
    by_content = defaultdict(list)
    for same_length in by_length.values():
        if len(same_length) > 1:
            for image in same_length:
                by_content[file_digests(image)[-1]].append(image)
    return [identical for identical in by_content.values() if len(identical) > 1]


def _split(samples: list[Sample], copies: list[list[Path]], source: Source, seed: int) -> Splits:
    """Official splits are kept. Those that a set lacks are drawn from its training groups."""
    official = {sample.official_split for sample in samples}
    if None in official and len(official) > 1:
        unplaced = {sample.group for sample in samples if not sample.official_split}
        raise InputError(f"The set has splits of its own, but none for {first_few(unplaced)}.")
    pool = [sample for sample in samples if sample.official_split in (None, "train")]
    # Groups that share a picture move as one.
    leader = {sample.group: sample.group for sample in pool}
    for identical in copies:
        joined = {leader[sample.group] for sample in pool if sample.image in identical}
        leader = {group: min(joined) if old in joined else old for group, old in leader.items()}
    fractions: dict[Split, float] = {"val": source.val_fraction, "test": source.test_fraction}
    lacking = {split: share for split, share in fractions.items() if split not in official}
    drawn = split_groups(leader.values(), lacking, seed)
    splits: Splits = {split: [] for split in SPLITS}
    for sample in samples:
        split = sample.official_split or "train"
        if split == "train":
            split = drawn[leader[sample.group]]
        splits[split].append(sample)
    return splits


def _origin(samples: list[Sample], split: Split) -> str:
    if any(sample.official_split == split for sample in samples):
        return "the set's own"
    if split == "train":
        return "the rest"
    is_grouped = len({each.group for each in samples}) < len({each.image for each in samples})
    return f"drawn by {'patient or group' if is_grouped else 'image'}"


def _leave_out_overlap(splits: Splits, copies: list[list[Path]], root: Path) -> list[str]:
    """Keep a picture only in the last of train, val and test that has it, and say what went."""
    original = {image: identical[0] for identical in copies for image in identical}
    last = {
        original.get(sample.image, sample.image): split
        for split in SPLITS
        for sample in splits[split]
    }
    warnings = []
    for split in SPLITS:
        listed = splits[split]
        gone = {each.id for each in listed if last[original.get(each.image, each.image)] != split}
        if not gone:
            continue
        splits[split] = [sample for sample in listed if sample.id not in gone]
        if not splits[split]:
            raise InputError(f"Every {split} image of {root} is also in a later split.")
        warnings.append(
            f"Left {len(gone)} of the {len(listed)} {split} samples out, because their images are "
            f"also in {'val or test' if split == 'train' else 'test'}: {first_few(gone)}."
        )
    return warnings


def _check_patients(splits: Splits, root: Path) -> None:
    groups = Counter(group for split in SPLITS for group in {each.group for each in splits[split]})
    if shared := [group for group, count in groups.items() if count > 1]:
        raise InputError(
            f"{root} has patients or groups in more than one split, which would inflate the "
            f"scores: {first_few(shared)}. Move each into one split, or remove the splits to have "
            "them drawn by patient. If these are different people, tell them apart in the table "
            "or in `group_pattern`. If it is a published split, set `published: true`."
        )


def _chosen_targets(samples: list[Sample], source: Source, root: Path) -> set[str]:
    """The names of the targets to use, as the samples spell them."""
    present = sorted({sample.name for sample in samples})
    if "" in present and not source.name:
        raise InputError(f"Set `name` for {root}: what prompts call its target, such as 'polyp'.")
    known = {plain_name(name) for name in [*present, source.name or ""]}
    for name in [*source.targets, *source.definitions]:
        if plain_name(name) not in known:
            listed = ", ".join(filter(None, present)) or source.name
            raise InputError(f"{root} has no target {name!r}. It has: {listed}.")
    wanted = {plain_name(name) for name in source.targets}
    chosen = {name for name in present if plain_name(name) in wanted} or set(present)
    if len(chosen) > 1 and (source.name or source.definition):
        raise InputError(
            f"`name` and `definition` describe one target, and {root} has several: "
            f"{first_few(chosen)}. Choose one with `targets`, or use `definitions`."
        )
    return chosen


def _with_wording(sample: Sample, source: Source) -> Sample:
    """The sample with the name and definition that prompts will use. The study's come first."""
    name = source.name or sample.name
    given = {plain_name(target): text for target, text in source.definitions.items()}
    definition = (
        source.definition
        or given.get(plain_name(name))
        or sample.definition
        or presets.DEFINITIONS.get(sample.name or name, "")
    )
    return replace(sample, name=name, definition=definition)


def _check_size(samples: list[Sample], split: Split, source: Source, root: Path) -> None:
    if not samples:
        raise InputError(
            f"The {split} split of {root} is empty. Each of train, val and test needs "
            "at least one patient or image with a chosen target."
        )
    if len(samples) != source.expect.get(split, len(samples)):
        raise InputError(
            f"The {split} split of {root} has {len(samples)} samples, and the study expects "
            f"{source.expect[split]}. Use the whole data set, or change `expect`."
        )


def _overlap_warnings(splits: Splits, copies: list[list[Path]]) -> list[str]:
    """Warnings about what a published set has in several splits, or twice in one."""
    splits_of: dict[Path | str, set[Split]] = defaultdict(set)
    for split, samples in splits.items():
        for sample in samples:
            splits_of[sample.image].add(split)
            splits_of[sample.group].add(split)
    everything = [sample for samples in splits.values() for sample in samples]
    shared = [sample for sample in everything if len(splits_of[sample.image]) > 1]
    groups = {sample.group for sample in everything if len(splits_of[sample.group]) > 1}
    listed = Counter((split, sample.id) for split in SPLITS for sample in splits[split])
    found = {
        "Images in more than one split": {sample.image.name for sample in shared},
        "Patients or groups in more than one split": groups - {sample.group for sample in shared},
        "Identical images in different splits": {
            " = ".join(image.name for image in identical)
            for identical in copies
            if len({split for image in identical for split in splits_of[image]}) > 1
        },
        "Listed more than once in a split": {
            name for (_, name), count in listed.items() if count > 1
        },
    }
    return [f"{what}: {first_few(items)}." for what, items in found.items() if items]
