"""List the samples of the public data sets. Each layout is found at any depth below its root."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from trainables.data import files
from trainables.data.names import first_few, suggest
from trainables.data.records import Record, as_list, read_records, read_table
from trainables.data.splitting import SPLIT_WORDS, SPLITS, folder_split
from trainables.interface import Split
from trainables.segmentation.data.pairing import by_key, pair, pair_by_ending, pictures, stem
from trainables.segmentation.data.sample import MaskFile, RunLengths, Sample, per_label
from trainables.segmentation.data.source import Source
from trainables.settings import InputError

POLYP, SKIN_LESION, BREAST_TUMOR = "polyp", "skin lesion", "breast tumor"
CAMUS_LABELS = {"left ventricular cavity": 1, "myocardium": 2, "left atrium cavity": 3}

DEFINITIONS = {
    POLYP: "a small lump in the colon",
    SKIN_LESION: "an abnormal growth of skin tissue",
    BREAST_TUMOR: "an abnormal mass of tissue in the breast",
    "left ventricular cavity": "the heart chamber that pumps blood to the body",
    "myocardium": "the muscle of the heart wall",
    "left atrium cavity": "the heart chamber that receives blood from the lungs",
    "airspace opacity": "a dense area where the air in the lung is replaced",
    "airways": "the trachea and the main bronchi",
    "atelectasis": "a collapsed part of the lung",
    "cardiomediastinum": "the heart and the tissue between the lungs",
    "cardiomegaly": "an enlarged heart",
    "central venous line": "a catheter in a large vein",
    "chest tube": "a drain in the pleural space",
    "consolidation": "lung tissue filled with fluid",
    "edema": "excess fluid in the lungs",
    "endotracheal tube": "a breathing tube in the trachea",
    "enlarged cardiomediastinum": "a widened outline of the heart and the mediastinum",
    "ground glass opacities": "hazy areas of raised density in the lung",
    "left lung": "the organ of breathing on the left of the chest",
    "lung lesion": "a nodule or mass in the lung",
    "monitoring probes": "sensors attached to the skin",
    "nasogastric tube": "a tube from the nose to the stomach",
    "pleural effusion": "fluid in the space around the lung",
    "pneumothorax": "air in the space around the lung",
    "right lung": "the organ of breathing on the right of the chest",
    "support devices": "medical equipment such as tubes, lines and pacemakers",
    "tubings": "medical tubes that lie over the chest",
}
"""What the presets' targets are. In a prompt, a definition follows "<name> which is"."""


def _samples(pairs: Iterable[tuple[Path, list[Path]]], name: str) -> Iterator[Sample]:
    for image, masks in pairs:
        key = stem(image)
        yield Sample(id=key, image=image, masks=tuple(map(MaskFile, masks)), group=key, name=name)


def _in_folders(found: Iterable[Path], name: str) -> list[Path]:
    return [file for file in pictures(found) if file.parent.name.lower() == name]


def kvasir_seg(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    found = files.walk(root)
    pairs = pair(_in_folders(found, "images"), _in_folders(found, "masks"))
    return _samples(pairs, POLYP)


def busi(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    found = pictures(files.walk(root), r"(benign|malignant|normal) \(\d+\)(_mask.*)?")
    return _samples(pair_by_ending(found), BREAST_TUMOR)


def isic(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    found = files.walk(root)
    lesions = {}
    if table := files.first_named(found, r"HAM10000_metadata(\.csv|\.tab)?"):
        rows = read_table(table, ["image_id", "lesion_id"])
        lesions = {row["image_id"]: row["lesion_id"] for row in rows}
    by_lesion = table or any("ham10000" in file.parent.name.lower() for file in found)
    samples = [*_samples(pair_by_ending(pictures(found, r"ISIC_\d+(_segmentation)?")), SKIN_LESION)]
    if by_lesion and (ungrouped := [each.id for each in samples if not lesions.get(each.id)]):
        raise InputError(
            f"HAM10000 has several images of a lesion, and no row of a HAM10000_metadata.csv in "
            f"{root} gives the lesion of {first_few(ungrouped)}. Add that file from the download, "
            "and keep other data sets out of this folder."
        )
    for sample in samples:
        group = lesions.get(sample.id, sample.id)
        yield replace(
            sample, group=group, official_split=folder_split(sample.image.relative_to(root))
        )


def camus(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    found = files.walk(root)
    listed: dict[str, Split] = {}
    for word in ("training", "validation", "testing"):
        if patient_list := files.first_named(found, rf"subgroup_{word}\.txt"):
            for patient in re.findall(r"patient\d+", files.read_text(patient_list).lower()):
                listed[patient] = SPLIT_WORDS[word]

    def folder(file: Path) -> str:
        # The .mhd release numbers its test patients from 1 again.
        return "testing/" if not listed and folder_split(file.relative_to(root)) == "test" else ""

    frames = pictures(found, r"patient\d+_[24]CH_E[DS](_gt)?")
    held_out = [file for file in frames if folder(file)]
    if held_out and not pictures(held_out, ".*_gt"):
        warnings.append("The testing folder has no masks, so test patients come from training.")
        frames = [file for file in frames if not folder(file)]
    present = set()
    for image, masks in pair_by_ending(frames, lambda file: folder(file) + stem(file)):
        name = folder(image) + stem(image)
        patient = name.partition("_")[0].lower()
        present.add(patient)
        split = listed.get(patient) if listed else folder_split(image.relative_to(root))
        sample = Sample(id=name, image=image, masks=(), group=patient, official_split=split)
        yield from per_label(sample, masks, CAMUS_LABELS)
    if absent := listed.keys() - present:
        raise InputError(
            f"The split lists name patients with no files in {root}: {first_few(absent)}."
        )


def covid_cxr(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    table = files.first_named(files.walk(root), r"structure\.csv") or root / "structure.csv"
    rows = read_table(table, ["Template Name", "Filename", "Mask", "Top", "Left"])
    metadata = read_table(files.locate(table.parent, "metadata.csv"), ["filename", "patientid"])
    patients = {row["filename"]: row["patientid"] for row in metadata}
    samples: dict[str, Sample] = {}
    maskless = []
    unknown = {row["filename"] for row in rows if not patients.get(row["filename"])}
    for row in rows:
        if row["filename"] in unknown:  # No split could be known to be its patient's.
            continue
        mask = files.locate(table.parent, row["mask"])
        if not mask.is_file():
            maskless.append(row["mask"] or row.place)
            continue
        if not (row["top"].isdecimal() and row["left"].isdecimal()):
            raise InputError(f"{row.place}: Top and Left must be whole numbers of pixels.")
        image = files.locate(table.parent, f"images/{row['filename']}")
        if not image.is_file() and row.get("image"):
            image = files.locate(table.parent, row["image"])
        name = " ".join(row["template_name"].lower().replace("nosogastric", "nasogastric").split())
        key = f"{row['filename']}:{name}"
        crop = MaskFile(mask, threshold=0, corner=(int(row["top"]), int(row["left"])))
        earlier_crops = samples[key].masks if key in samples else ()
        samples[key] = Sample(
            id=key,
            image=image,
            masks=(*earlier_crops, crop),
            group=patients[row["filename"]],
            name=name,
        )
    if unknown:
        warnings.append(f"Left out images with no patient in metadata.csv: {first_few(unknown)}.")
    if maskless:
        # The published table has such rows, so they cannot be an error.
        warnings.append(f"Left out rows of structure.csv with no mask file: {first_few(maskless)}.")
    return iter(samples.values())


def chexlocalize(root: Path, source: Source, warnings: list[str]) -> Iterator[Sample]:
    found = files.walk(root)
    views = pictures(found, r"view\d+_\w+")
    images = by_key(views, lambda file: "_".join([*file.parts[-3:-1], stem(file)]))
    tables = {}
    for part in ("val", "test"):
        if table := files.first_named(found, rf"gt_segmentations_{part}\.json"):
            tables[part] = table
    if not tables:
        raise InputError(f"Found no gt_segmentations_val.json or _test.json below {root}.")
    for part, table in tables.items():
        # No training images are outlined, so the validation set has to serve.
        split: Split = "test" if part == "test" and len(tables) == 2 else "train"
        for key, finding, mask in _chexlocalize_findings(table):
            expected = root / "CheXpert" / part / f"{key.replace('_', '/', 2)}.jpg"
            yield Sample(
                id=f"{key}:{finding}",
                image=images.get(key.lower(), expected),
                masks=(mask,),
                group=key.partition("_")[0],
                name=finding,
                official_split=split,
            )


def _chexlocalize_findings(table: Path) -> list[tuple[str, str, RunLengths]]:
    """The image, name and mask of each finding. Absent ones are listed too, with no area."""
    from pycocotools.mask import area

    listed = files.read_json(table)
    try:
        return [
            (key, finding.lower(), RunLengths(table, tuple(runs["size"]), runs["counts"]))
            for key, findings in listed.items()
            for finding, runs in findings.items()
            if area(runs)
        ]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f'{table} is not of the form {{image: {{finding: {{"size": [height, width], '
            '"counts": "..."}}}.'
        ) from error


def medvlsm_task(
    root: Path, annotations: Path, source: Source, warnings: list[str]
) -> list[Sample]:
    """A task folder of medvlsm. Its pictures are converted as medvlsm asks, or are a download."""
    rows = list(medvlsm(root, annotations, source))
    is_described = source.images or source.masks or source.threshold is not None
    if is_described or any(row.image.is_file() for row in rows):
        return rows
    if rows[0].name in CAMUS_LABELS:
        raise InputError(
            f"medvlsm's CAMUS rows need converted pictures, such as {rows[0].image} and "
            f"{rows[0].masks[0].path}. They cannot be laid over the download, because their val "
            "and test rows give the same patient numbers to different people. Convert the pictures "
            "as docs/segmentation-data.md says, or read the download with its own splits: that is "
            "`preset: camus`, which study=seg_downloads has in place of seg_paper's."
        )
    by_target = {POLYP: kvasir_seg, SKIN_LESION: isic, BREAST_TUMOR: busi}
    lister = chexlocalize if "_study" in rows[0].id else by_target.get(rows[0].name)
    if not lister:
        return rows
    native = list(lister(root, source, warnings))
    if not native:
        raise InputError(
            f"{root} has medvlsm's lists, but no pictures. Unpack the data set's download into it."
        )
    return with_annotations(native, rows, root)


def medvlsm(root: Path, annotations: Path, source: Source) -> Iterator[Sample]:
    """The samples that medvlsm's train, val and test.json list, with their prompts."""
    image_folder = files.locate(root, source.images or "images")
    mask_folder = files.locate(root, source.masks or "masks")
    # Kvasir's file names, unlike the others', do not say what they show.
    unnamed = POLYP if root.name == "kvasir_polyp" else ""
    for split in SPLITS:
        # CAMUS has a folder for each of its two sets of patients, whose numbers overlap.
        part = "test" if split == "test" else "train"
        below = f"{part}/" if (image_folder / part).is_dir() else ""
        for row in read_records(files.locate(annotations, f"{split}.json"), "img_name"):
            image, mask = (row.one(key).replace("\\", "/") for key in ("img_name", "mask_name"))
            key, group, name = _medvlsm_identity(stem(Path(image)), mask)
            mask_file = files.locate(mask_folder, below + mask)
            yield Sample(
                id=below + key,
                image=files.locate(image_folder, below + image),
                masks=(MaskFile(mask_file, threshold=source.threshold),),
                group=below + group,
                name=name or unnamed,
                prompts={tier: _medvlsm_wordings(row, key) for tier, key in source.prompts.items()},
                official_split=split,
            )


def with_annotations(
    native: Iterable[Sample], annotated: Iterable[Sample], root: Path
) -> list[Sample]:
    """A set's own pixels, with the choice of samples, splits and prompts from medvlsm's files."""
    by_id = {sample.id: sample for sample in native}
    rows = list(annotated)
    if absent := {row.id for row in rows} - by_id.keys():
        raise InputError(f"The annotations list samples not found in {root}: {first_few(absent)}.")
    return [
        replace(by_id[row.id], prompts=row.prompts, official_split=row.official_split)
        for row in rows
    ]


def _medvlsm_identity(image: str, mask: str) -> tuple[str, str, str]:
    """A row's id (as its set's own preset gives it), group and target, told from its file names."""
    patient = image.partition("_")[0]
    camus_names = {f"mask_{label}": name for name, label in CAMUS_LABELS.items()}
    folder = Path(mask).parent.name
    if folder in camus_names:
        return f"{image}:{folder[-1]}", patient, camus_names[folder]
    if re.match(r"patient\d+_study", image):
        finding = stem(Path(mask)).removeprefix(f"{image}_").replace("_", " ").lower()
        return f"{image}:{finding}", patient, finding
    if found := re.fullmatch(r"(\d+)_(benign|malignant|normal)", image):
        native = f"{found[2]} ({found[1]})"
        return native, native, BREAST_TUMOR
    if image.startswith("ISIC_"):
        return image, image, SKIN_LESION
    return image, image, ""


def _medvlsm_wordings(row: Record, key: str) -> tuple[str, ...]:
    prompts = row["prompts"] if isinstance(row.get("prompts"), dict) else {}
    if key not in prompts:
        raise InputError(f"{row.place} has no prompt {key!r}. {suggest(key, prompts)}")
    wordings = as_list(prompts[key])
    if not wordings or not all(isinstance(wording, str) for wording in wordings):
        raise InputError(f"{row.place}: prompt {key!r} must be text or a list of texts.")
    return tuple(wordings)
