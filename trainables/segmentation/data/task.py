"""From a study's description of a data set to its three splits. Nothing is decoded."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from trainables.data.files import locate, require_files
from trainables.data.names import first_few, plain_name
from trainables.data.splitting import (
    SPLITS,
    Dataset,
    Entry,
    draw_at_once,
    joined,
    make_splits,
    shuffled,
)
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
TaskData = Dataset[Sample]


def read_task(source: Source, data_root: Path | None, split_seed: int) -> TaskData:
    """List a data set's samples, split them, and keep the chosen targets up to the limits."""
    root = _resolve_path(source.root, data_root)
    warnings: list[str] = []
    samples = sorted(_list_samples(source, root, data_root, warnings), key=lambda sample: sample.id)
    if not samples:
        raise InputError(f"Found no samples laid out as `{source.preset}` in {root}.")
    if not source.use_affine or source.drawn_on == "stored" or source.foreground == "black":
        samples = [_as_read(sample, source) for sample in samples]
    require_files(file for sample in samples for file in sample.files())
    # Targets are chosen after the split, so that choosing others moves no patient.
    try:
        data = _split(samples, source, split_seed)
    except InputError as error:
        raise InputError(f"In {root}: {error}") from None
    names = _chosen_targets(samples, source, root)
    for split in SPLITS:
        chosen = [_with_wording(each, source) for each in data.splits[split] if each.name in names]
        _check_size(chosen, split, source, root)
        limit = source.limit if split == "train" else source.eval_limit
        counts = Counter(sample.id for sample in chosen)
        kept = set(shuffled(counts, split_seed, "limit")[:limit])
        data.splits[split] = [sample for sample in chosen if sample.id in kept][:limit]
        if len(data.splits[split]) < len(chosen):
            data.origins[split] += f"; a subset of {len(chosen):,}"
        if twice := [name for name in kept if counts[name] > 1]:
            warnings.append(f"Listed more than once in {split}: {first_few(twice)}.")
    return replace(data, warnings=warnings + data.warnings)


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


def _contents(images: Iterable[Path]) -> dict[Path, object]:
    """What each image shares with its copies. Only files of equal length are read."""
    lengths = {image: files_of(image)[-1].stat().st_size for image in images}
    counts = Counter(lengths.values())
    return {
        image: file_digests(image)[-1] if counts[length] > 1 else image
        for image, length in lengths.items()
    }


def _split(samples: list[Sample], source: Source, seed: int) -> TaskData:
    """Official splits are kept. Those that a set lacks are drawn from its training groups."""
    unplaced = [sample.group for sample in samples if not sample.official_split]
    if 0 < len(unplaced) < len(samples):
        raise InputError(f"The set has splits of its own, but none for {first_few({*unplaced})}.")
    contents = _contents({sample.image for sample in samples})
    pool = (sample for sample in samples if sample.official_split in (None, "train"))
    # Groups that share a picture move as one.
    units = joined((sample.group, contents[sample.image]) for sample in pool)
    entries = [
        Entry(s.id, s.official_split, contents[s.image], units.get(s.group, ""), s.group)
        for s in samples
    ]
    is_grouped = len({sample.group for sample in samples}) < len(contents)
    return make_splits(
        samples,
        entries,
        {"val": source.val_fraction, "test": source.test_fraction},
        seed,
        drawn_by="patient or group" if is_grouped else "image",
        published=source.published or source.preset not in OWN_PRESETS,
        draw=draw_at_once,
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
