"""The published data sets' layouts. Each is turned into records with a table's column names."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from trainables.data.files import first_present, read_text, require_all_shards, require_files
from trainables.data.records import Record, read_records
from trainables.settings import InputError
from trainables.vqa.data.images import embed, find_image
from trainables.vqa.data.items import normalise_answer
from trainables.vqa.data.source import Source

_QUESTION_COLUMNS = ("question", "answer", "answer_type")
_RAD_WORKBOOK_NAMES = {
    "qid_para": "phrase_type",
    "qid_linked": "qid_linked_id",
    "imageid": "image_name",
    "imageorgan": "image_organ",
    "q_type": "question_type",
    "a_type": "answer_type",
}
_RAD_MISSPELT_TYPES = {"ATRIB": "ATTRIB", "PRSE": "PRES"}
_SLAKE_FIELDS = ("content_type", "modality", "location", "base_type", "q_lang")
_MED_CATEGORIES = ("Modality", "Plane", "Organ", "Abnormality")


def vqa_rad(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    released = [f"VQA_RAD Dataset Public.{kind}" for kind in ("json", "xml", "xlsx")]
    path = root / source.file if source.file else first_present(root, *released)
    folder = _rad_images(source, root)
    for raw in read_records(path, "question"):
        record = raw.derive(**{_RAD_WORKBOOK_NAMES.get(name, name): raw[name] for name in raw})
        split = "test" if record.text("phrase_type").lower().startswith("test") else "train"
        yield _rad_record(record, folder, split, record["qid_linked_id"])


def vqa_rad_mevf(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    """VQA-RAD as MEVF repackaged it, in trainset.json and testset.json."""
    require_files(paths := [root / "trainset.json", root / "testset.json"])
    train, test = (read_records(path, "question") for path in paths)
    # A `frame` row rewords the row numbered one below it, in whichever file that is.
    reworded = {str(int(record["qid"]) + 1) for record in test}
    leaked = {row.text("qid") for row in train if row["phrase_type"] == "frame"} & reworded
    if leaked:
        if source.keep_test_rewordings:
            outcome = "They are kept, which inflates test scores."
        else:
            outcome = "They are left out; `keep_test_rewordings: true` keeps them."
        warnings.append(
            f"{len(leaked)} rows of trainset.json reword test questions, with the same image and "
            f"answer. {outcome}"
        )
    if not source.keep_test_rewordings:
        train = [record for record in train if record.text("qid") not in leaked]

    # These files do not say what a `para` row paraphrases. It has that row's image and answer.
    def answered(record: Record) -> str:
        return f"{record['image_name']} {normalise_answer(record['answer'])}"

    folder = _rad_images(source, root)
    for split, records in (("train", train), ("test", test)):
        paraphrased = {answered(row) for row in records if row["phrase_type"] == "para"}
        for record in records:
            original = int(record["qid"])
            if record["phrase_type"] == "frame":
                original -= 1
            group = answered(record) if answered(record) in paraphrased else original
            yield _rad_record(record, folder, split, group)


def _rad_images(source: Source, root: Path) -> Path:
    usual = first_present(root, "VQA_RAD Image Folder", "images")
    return source.image_folder(root, usual)


def _rad_record(record: Record, folder: Path, split: str, group: object) -> Record:
    types = [name.strip() for name in record.text("question_type").upper().split(",")]
    image = record.one("image_name").rpartition("/")[2]  # The workbook has URLs.
    return record.derive(
        (*_QUESTION_COLUMNS, "image_organ", "phrase_type", "evaluation"),
        image=find_image(folder, image),
        split=split,
        paraphrase_group=group,
        question_type=[_RAD_MISSPELT_TYPES.get(name, name) for name in types],
    )


def slake(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    paths = {
        "train": root / "train.json",
        "val": first_present(root, "validate.json", "validation.json"),
        "test": root / "test.json",
    }
    require_files(paths.values())
    folder = source.image_folder(root, root / "imgs")
    for split, path in paths.items():
        for record in read_records(path, "question"):
            if source.language in ("both", record["q_lang"]):
                yield record.derive(
                    (*_QUESTION_COLUMNS, *_SLAKE_FIELDS),
                    image=find_image(folder, record.one("img_name")),
                    split=split,
                )


def vqa_med_2019(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    # Only the files by category give the category. Together they repeat `All_QA_Pairs`.
    files = []
    for split, part in (("train", "Training"), ("val", "Validation")):
        base = root / f"ImageClef-2019-VQA-Med-{part}"
        for number, category in enumerate(_MED_CATEGORIES, 1):
            path = base / f"QAPairsByCategory/C{number}_{category}_{split}.txt"
            files.append((path, split, base / f"{split.title()}_images", category))
    base = root / "VQAMed2019Test"
    answers = base / "VQAMed2019_Test_Questions_w_Ref_Answers.txt"
    files.append((answers, "test", base / "VQAMed2019_Test_Images", ""))
    require_files(path for path, *_ in files)
    for path, split, usual, category in files:
        folder = source.image_folder(root, usual)
        names = (
            ["id", "question", "answer"] if category else ["id", "category", "question", "answer"]
        )
        for record in _barred_lines(path, names):
            yield record.derive(
                ["question"],
                image=find_image(folder, f"{record.text('id')}.jpg"),
                answer=record["answer"].split("#") if split == "test" else record["answer"],
                category=category or record["category"],
                split=split,
            )


def _barred_lines(path: Path, names: list[str]) -> Iterator[Record]:
    """Lines of cells between bars. Unlike CSV, they have no header and no quoting."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    for number, line in enumerate(text.split("\n"), 1):
        if line.replace("|", "").strip():
            cells = line.split("|")
            if len(cells) != len(names):
                raise InputError(f"{path}, line {number} is not {'|'.join(names)}: '{line}'.")
            yield Record(f"{path}, line {number}", dict(zip(names, cells, strict=True)))


def pathvqa(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    base = root / "pvqa" if (root / "pvqa").is_dir() else root
    hub = root / "data" if (root / "data").is_dir() else root
    for split, hub_split in (("train", "train"), ("val", "validation"), ("test", "test")):
        pickles = first_present(base, f"qas/{split}/{split}_qa.pkl", f"qas/{split}_vqa.pkl")
        require_all_shards(shards := sorted(hub.glob(f"{hub_split}-*.parquet")))
        if not shards and not pickles.is_file():
            raise InputError(f"Cannot find {root / 'data' / hub_split}-*.parquet or {pickles}.")
        folder = source.image_folder(root, base / "images")
        files = (read_records(path, "question", embed) for path in shards or [pickles])
        for record in chain.from_iterable(files):
            if "label" in record:
                scores = record["label"]
                best_first = sorted(scores, key=lambda answer: -scores[answer])
                record = record.derive(
                    image=record["img_id"], question=record["sent"], answer=best_first
                )
            if shards:
                image = record["image"]
            else:
                image = find_image(folder, f"{split}/{record.text('image')}.jpg")
            yield record.derive(
                ["question", "answer"],
                image=image,
                split=split,
                # PathVQA's papers class an open question by its first word.
                question_word=re.findall(r"\w+", record.text("question"))[:1],
            )


def roco_v2(source: Source, root: Path, warnings: list[str]) -> Iterator[Record]:
    """Each caption, as the answer to one fixed question."""
    require_files([root / "train_captions.csv"])  # A first memory needs no other split.
    for split in ("train", "valid", "test"):
        path = root / f"{split}_captions.csv"
        if not path.is_file():
            continue
        usual = (f"{split}_images/{split}", f"{split}_images", split)
        folder = first_present(source.image_folder(root, root), *usual)
        for record in read_records(path, "caption"):
            yield record.derive(
                image=find_image(folder, f"{record.text('id')}.jpg"),
                question=source.question,
                answer=record["caption"],
                answer_type="open",
                split=split,
            )
