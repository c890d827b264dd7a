import json

import pandas as pd
import pytest
from openpyxl import Workbook

from trainables import InputError
from trainables.vqa.data.items import Filter, select

ROWS = [
    {"image": "a.png", "question": "Mass, or cyst?", "answer": "None", "split": "train", "site": 1},
    {"image": "a.png", "question": "Is it CT?", "answer": "Yes", "split": "val", "site": 1},
    {"image": "b.png", "question": "How many?", "answer": "2", "split": "test", "site": 2},
]
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def clean(write, read):
    write("a.png")
    write("b.png")
    write("clean.csv", CSV)
    return read(file="clean.csv")


def test_a_clean_table(clean):
    items = [item for split in clean.splits.values() for item in split]
    assert [(item.id, item.question, item.answers, item.closed) for item in items] == [
        ("d/a.png#1", "Mass, or cyst?", ("none",), False),
        ("d/a.png#2", "Is it CT?", ("yes",), True),
        ("d/b.png#1", "How many?", ("2",), False),
    ]
    assert items[2].labels == {"site": ("2",), "answer": ("2",), "answer_type": ("open",)}
    assert clean.warnings == []


SAVED_OTHERWISE = {
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "titled.csv": "\ufeffOur questions\n\n" + CSV + ",,,,\n",
    "capitals.CSV": CSV.upper()
    .replace("MASS, OR CYST", "Mass, or cyst")
    .replace("IS IT", "Is it")
    .replace("HOW MANY", "How many"),
    "other_words.csv": CSV.replace("image,", "File Name,").replace(",val,", ",Validation,"),
    "no_suffix.csv": CSV.replace(".png", ""),
    "windows_paths.csv": CSV.replace("a.png", ".\\a.png"),
    "list.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "by_id.json": json.dumps(dict(zip("xyz", ROWS, strict=True))),
    "pandas.json": FRAME.to_json(),
    "typed.json": json.dumps(ROWS).replace('"Yes"', "true").replace('"2"', "2.0"),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "table.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED_OTHERWISE)
def test_the_same_table_saved_otherwise(clean, write, read, name):
    write(name, SAVED_OTHERWISE[name])
    assert read(file=name) == clean


def test_a_workbook_with_a_title(clean, read, tmp_path):
    book = Workbook()
    for row in [["Our questions"], [], list(ROWS[0]), [], *(list(row.values()) for row in ROWS)]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert read(file="table.xlsx") == clean


def test_a_file_a_split_with_own_names_and_several_answers(write, read):
    write("scans/a.png")
    for name in ("part1", "part2", "held"):
        write(f"{name}.csv", f"Scan,Asked,Said,Answer Type\na.png,{name}?,Left | L,CLOSED\n")
    splits = read(
        files={"train": "part*.csv", "test": "held.csv"},
        images="scans",
        columns={"image": "Scan", "question": "Asked", "answer": "Said"},
        answer_separator="|",
    ).splits
    assert [item.question for item in splits["train"]] == ["part1?", "part2?"]
    assert [(item.answers, item.closed) for item in splits["test"]] == [(("left", "l"), True)]


def test_unanswered_questions_are_counted(clean, write, read):
    write("t.csv", CSV + "a.png,Why?,,train,1\n")
    dataset = read(file="t.csv")
    assert dataset.splits == clean.splits
    [unanswered] = dataset.warnings
    assert "no answer" in unanswered and "line 5" in unanswered


@pytest.mark.parametrize(("first", "later"), [("train", "test"), ("train", "val"), ("val", "test")])
@pytest.mark.parametrize("again", ["a.png,is it BIG,", "copy.png,Is it big?,", "a.png,Large?,size"])
def test_a_question_in_two_splits_stays_only_in_the_later(write, read, first, later, again):
    write("copy.png", write("a.png").read_bytes())
    rows = [
        f"a.png,Is it big?,size,yes,{first}",
        f"a.png,Where?,,left,{first}",
        f"{again},yes,{later}",
    ]
    write("t.csv", "\n".join(["image,question,paraphrase_group,answer,split", *rows]))
    dataset = read(file="t.csv")
    assert [item.question for item in dataset.splits[first]] == ["Where?"]
    assert len(dataset.splits[later]) == 1
    [warning] = dataset.warnings
    assert f"1 of the 2 {first} items" in warning and "left out" in warning
    assert len(read(file="t.csv", published=True).splits[first]) == 2


@pytest.mark.parametrize(
    ("column", "columns"), [("patient", {}), ("Patient ID", {}), ("who", {"patient": "who"})]
)
def test_a_patient_is_drawn_whole_and_refused_in_two_splits(write, read, column, columns):
    rows = [f"{write(f'{number}.png').name},Why?,no,p{number % 5}" for number in range(20)]
    write("t.csv", "\n".join([f"image,question,answer,{column}", *rows]))
    dataset = read(file="t.csv", columns=columns, test_fraction=0.2, val_fraction=0.25)
    patients = [{item.patient for item in items} for items in dataset.splits.values()]
    assert [len(each) for each in patients] == [3, 1, 1] and len(set().union(*patients)) == 5
    assert dataset.origins == {
        "train": "the rest",
        "val": "cut from train by patient",
        "test": "cut from train by patient",
    }
    assert select([Filter(where={column: sorted(patients[2])})], {"d": dataset}, "test")

    rows = [f"{row},{'train' if number else 'test'}" for number, row in enumerate(rows)]
    write("t.csv", "\n".join([f"image,question,answer,{column},split", *rows]))
    with pytest.raises(InputError, match=r"Patients .* in more than one split.*: p0\."):
        read(file="t.csv", columns=columns)


def test_test_images_that_training_asks_other_questions_of_are_counted(clean, write, read):
    write("t.csv", CSV + "a.png,Why?,none,test,1\n")
    assert read(file="t.csv").origins["test"].endswith("training has questions on 1 of its images")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.csv",
            CSV.replace("answer", "anwser"),
            "no column named 'answer'. Did you mean 'anwser'",
        ),
        ("t.csv", CSV.replace("test", "tset"), "line 4 has the split 'tset'. Did you mean 'test'"),
        ("t.csv", CSV.replace("test", ""), "line 4 has the split ''"),
        ("t.csv", CSV.replace("How many?", ""), "line 4 has no question"),
        ("t.csv", CSV.replace("b.png", ""), "line 4 has nothing under 'image'"),
        ("t.csv", CSV.replace("b.png", "c.png"), r"Cannot find .*c\.png.*`images`"),
        ("t.csv", CSV.replace("site", "answer_type"), "line 2 has the answer_type '1'"),
        ("t.csv", "image,question,answer\na.png,Why?,\n", "No question .* has an answer"),
        ("t.json", "[]", "has no rows"),
        ("t.json", json.dumps(ROWS)[:-9], "Cannot read .*line 1 column"),
        ("t.json", "[1, 2]", "list of objects"),
        ("t.json", json.dumps([ROWS[0] | {"answer": [{"text": "x"}]}]), "an answer must be text"),
        ("t.parquet", "version https://git-lfs", r"Cannot read .*t\.parquet"),
        ("t.xlsx", CSV, r"Cannot read .*t\.xlsx"),
        ("t.docx", "", "not a kind of table"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(clean, write, read, name, content, message):
    write(name, content)
    with pytest.raises(InputError, match=message):
        read(file=name)


def test_a_name_that_fits_two_images_is_refused(clean, write, read):
    write("a.jpg")
    write("t.csv", CSV.replace(".png", ""))
    with pytest.raises(InputError, match=r"could be a\.jpg or a\.png"):
        read(file="t.csv")


def test_splits_under_another_name_are_refused_until_named(clean, write, read):
    write("t.csv", CSV.replace("split", "Partition"))
    with pytest.raises(InputError, match=r"`columns: \{split: partition\}`"):
        read(file="t.csv")
    assert read(file="t.csv", columns={"split": "partition"}) == clean


def asked(dataset, split="train"):
    return [(item.id, item.question) for item in dataset.splits[split]]


@pytest.mark.parametrize("pattern", ["sites/*/q.csv", "*/?*/*.csv", "**/q.csv", "{}/s*/*/q.csv"])
def test_a_wildcard_in_any_part_of_a_path(write, read, tmp_path, pattern):
    write("a.png")
    for site in ("south", "north", ".ipynb_checkpoints"):
        write(f"sites/{site}/q.csv", f"image,question,answer\na.png,{site}?,yes\n")
    write("sites/closed/notes.txt", "")
    dataset = read(file=pattern.format(tmp_path))
    assert asked(dataset) == [("d/a.png#1", "north?"), ("d/a.png#2", "south?")]


def test_each_table_takes_the_image_folders_nearest_to_it(write, read):
    for site in "ab":
        write(f"sites/{site}/images/1.png")
        write(f"sites/{site}/q.csv", f"image,question,answer\n1.png,{site}?,yes\n")
    dataset = read(file="sites/*/q.csv", images="sites/*/images")
    assert asked(dataset) == [("d/a/images/1.png#1", "a?"), ("d/b/images/1.png#1", "b?")]

    write("sites/b/images/2.png")
    write("all.csv", "image,question,answer\n2.png,Why?,yes\n")
    assert asked(read(file="all.csv", images="sites/*/images")) == [("d/b/images/2.png#1", "Why?")]
    write("all.csv", "image,question,answer\n1.png,Why?,yes\n")
    with pytest.raises(InputError, match=r"could be a/images/1\.png or b/images/1\.png"):
        read(file="all.csv", images="sites/*/images")


@pytest.mark.parametrize(
    "files", [{"file": "t.csv"}, {"files": {"train": "q.csv", "test": "q.csv"}}]
)
def test_an_image_folder_for_each_split(write, read, files):
    train, test = write("scans/first/1.png"), write("scans/second/1.png")
    write("q.csv", "image,question,answer\n1.png,Why?,yes\n")
    write("t.csv", "image,question,answer,split\n1.png,Why?,yes,Training\n1.png,Why?,yes,test\n")
    dataset = read(images={"train": "scans/first", "test": "scans/second"}, **files)
    images = [item.image for split in ("train", "test") for item in dataset.splits[split]]
    assert [(x.id, x.path) for x in images] == [("d/first/1.png", train), ("d/second/1.png", test)]
    assert dataset.warnings == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"file": "clean.csv", "images": {"train": "."}},
            "no folder for val, the split of .*line 3",
        ),
        ({"file": "t.csv", "images": {"train": "."}}, "line 2 has no split"),
        ({"format": "slake", "images": {"train": "."}}, "`images` is one folder"),
        ({"file": "x*/t.csv"}, r"Cannot find .*x\*/t\.csv"),
    ],
)
def test_mistaken_places_are_named(clean, write, read, settings, message):
    write("t.csv", "image,question,answer\na.png,Why?,yes\n")
    with pytest.raises(InputError, match=message):
        read(**settings)


def test_a_wildcard_neither_pools_splits_nor_misses_a_shard(clean, write, read):
    for split in ("train", "test"):
        write(f"{split}-0-of-1.csv", f"image,question,answer\na.png,{split}?,yes\n")
    with pytest.raises(InputError, match=r"would pool files.*`files:"):
        read(file="*-of-*.csv")
    write("val-0-of-2.csv", CSV)
    with pytest.raises(InputError, match="1 of the 2 files val-"):
        read(files={"train": "train-*", "val": "val-*"})
