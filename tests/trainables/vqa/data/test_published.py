"""Every published layout, on generated files."""

import json
import pickle
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from trainables import InputError
from trainables.hashing import file_digest
from trainables.vqa.data.images import image_digest, open_image


def answers(dataset):
    return {split: [item.answers for item in items] for split, items in dataset.splits.items()}


def rad_row(qid, phrase_type, question, answer, link="a"):
    return {
        "qid": qid,
        "phrase_type": phrase_type,
        "qid_linked_id": link,
        "image_name": "synpic1.jpg",
        "question": question,
        "question_type": "PRSE, POS",
        "answer": answer,
        "answer_type": "CLOSED ",
    }


def test_vqa_rad(write, read):
    write("VQA_RAD Image Folder/synpic1.jpg")
    rows = [
        rad_row("0", "freeform", "Which\tside?", " Left"),
        rad_row(1, "para", "Left or right?", "left"),
        rad_row(2, "test_freeform", "One or two?", 2, link="b"),
    ]
    write("VQA_RAD Dataset Public.json", json.dumps(rows))
    dataset = read("vqa_rad")
    assert answers(dataset) == {"train": [("left",), ("left",)], "val": [], "test": [("2",)]}
    first, paraphrase = dataset.splits["train"]
    assert (first.question, first.closed) == ("Which side?", True)
    assert first.group == paraphrase.group != dataset.splits["test"][0].group
    assert first.labels["question_type"] == ("pres", "pos")


def test_mevf(write, read):
    write("images/synpic1.jpg")
    train = [
        rad_row(1, "freeform", "Any mass?", "yes"),
        rad_row(2, "frame", "Is/Are there mass?", "yes"),
        rad_row(4, "frame", "Is/Are there fluid?", "no"),
    ]
    write("trainset.json", json.dumps(train))
    write("testset.json", json.dumps([rad_row(3, "freeform", "Any fluid?", "no")]))
    dataset = read("vqa_rad_mevf")
    assert answers(dataset) == {"train": [("yes",), ("yes",)], "val": [], "test": [("no",)]}
    assert len({item.group for item in dataset.splits["train"]}) == 1
    assert "left out" in dataset.warnings[0]
    kept = read("vqa_rad_mevf", keep_test_rewordings=True)
    assert len(kept.splits["train"]) == 3
    assert "inflates" in kept.warnings[0]


def test_slake(write, read):
    for number, file in enumerate(["train", "validate", "test"]):
        write(f"imgs/xmlab{number}/source.jpg")
        shared = {"img_name": f"xmlab{number}/source.jpg", "answer_type": "OPEN"}
        rows = [
            {"q_lang": "en", "question": "What?", "answer": file, **shared},
            {"q_lang": "zh", "question": "什么?", "answer": "肺", **shared},
        ]
        write(f"{file}.json", json.dumps(rows, ensure_ascii=False))
    dataset = read("slake", val_fraction=0.5)
    assert answers(dataset) == {"train": [("train",)], "val": [("validate",)], "test": [("test",)]}
    assert dataset.splits["val"][0].image.id == "d/xmlab1/source.jpg"
    assert answers(read("slake", language="zh"))["test"] == [("肺",)]


def test_vqa_med_2019(write, read):
    for split, part in (("train", "Training"), ("val", "Validation")):
        base = f"ImageClef-2019-VQA-Med-{part}"
        write(f"{base}/{split.title()}_images/{split}.jpg")
        for file in ("C1_Modality", "C2_Plane", "C3_Organ", "C4_Abnormality"):
            write(f"{base}/QAPairsByCategory/{file}_{split}.txt", f'{split}|{file}?|"bat" #1\r\n')
    write("VQAMed2019Test/VQAMed2019_Test_Images/t.jpg")
    test_file = "VQAMed2019Test/VQAMed2019_Test_Questions_w_Ref_Answers.txt"
    write(test_file, "t|organ|what?|lung#chest\n\nt|modality|ct?|yes")
    dataset = read("vqa_med_2019")
    assert answers(dataset)["val"] == [('"bat" #1',)] * 4
    assert answers(dataset)["test"] == [("lung", "chest"), ("yes",)]
    assert [item.closed for item in dataset.splits["test"]] == [False, True]
    assert dataset.splits["train"][1].labels["category"] == ("plane",)
    write(test_file, "")
    with pytest.raises(InputError, match=r"Answers\.txt is empty"):
        read("vqa_med_2019")
    write(test_file, "t|what?")
    with pytest.raises(InputError, match=r"line 1 is not id\|category\|question\|answer"):
        read("vqa_med_2019")


def test_pathvqa_from_the_hub(write, read):
    files = [write(f"originals/{number}.png") for number in range(3)]
    rows = [
        {"image": {"bytes": file.read_bytes(), "path": None}, "question": question, "answer": "No"}
        for file in files
        for question in ("Is it fat?", "What is it?")
    ]
    for split in ("train", "validation", "test"):
        shard = write(f"data/{split}-00000-of-00001-abc.parquet", b"")
        write_table(pa.Table.from_pylist(rows), shard, row_group_size=3)
    train = pickle.loads(pickle.dumps(read("pathvqa").splits["train"]))
    assert len({item.image for item in train}) == 3
    assert [open_image(item.image).getpixel((0, 0))[0] for item in train] == [0, 0, 5, 5, 10, 10]
    assert [image_digest(item.image) for item in train[::2]] == list(map(file_digest, files))
    assert train[1].labels["question_word"] == ("what",)
    shard.rename(shard.with_name("test-00000-of-00003-abc.parquet"))
    with pytest.raises(InputError, match="1 of the 3 files test-"):
        read("pathvqa")


@pytest.mark.parametrize(
    ("file", "row"),
    [
        ("{0}/{0}_qa.pkl", {"image": "0001", "question": "Where?", "answer": "Liver"}),
        ("{0}_vqa.pkl", {"img_id": "0001", "sent": "Where?", "label": {"liver": 1}}),
    ],
)
def test_pathvqa_from_its_authors(write, read, file, row):
    for split in ("train", "val", "test"):
        write(f"pvqa/images/{split}/0001.jpg")
        write(f"pvqa/qas/{file.format(split)}", pickle.dumps([row]))
    dataset = read("pathvqa")
    assert list(answers(dataset).values()) == [[("liver",)]] * 3
    assert len({items[0].image.id for items in dataset.splits.values()}) == 3


def test_a_pickle_of_anything_but_plain_data_is_refused(write, read):
    write("qas/train/train_qa.pkl", pickle.dumps([{"image": Path("0001")}]))
    with pytest.raises(InputError, match=r"train_qa\.pkl: it refers to pathlib"):
        read("pathvqa")


@pytest.mark.parametrize("folder", ["train", "train_images", "train_images/train"])
def test_roco_v2(write, read, folder):
    write(f"{folder}/ROCOv2_2023_train_000002.jpg")
    write("train_captions.csv", 'ID,Caption\nROCOv2_2023_train_000002," CT, 5 µm ""cut"" "\n')
    (item,) = read("roco_v2", question="Describe it.").splits["train"]
    assert (item.question, item.answers, item.closed) == (
        "Describe it.",
        ('ct, 5 µm "cut"',),
        False,
    )


@pytest.mark.parametrize(
    ("format", "named"),
    [
        ("vqa_rad", "VQA_RAD Dataset Public.json"),
        ("vqa_rad_mevf", "trainset.json.*testset.json"),
        ("slake", "train.json.*validate.json.*test.json"),
        ("vqa_med_2019", "C1_Modality_train.txt"),
        ("pathvqa", "parquet or .*train_qa.pkl"),
        ("roco_v2", "train_captions.csv"),
    ],
)
def test_missing_files_are_named(read, format, named):
    with pytest.raises(InputError, match=f"Data set 'd': Cannot find .*{named}"):
        read(format)
