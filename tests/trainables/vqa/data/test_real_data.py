"""Counts and baselines that were computed from the published files without these readers."""

import json
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from pydantic import TypeAdapter

from tests.real_data import real_data
from trainables.vqa.data.dataset import read_dataset
from trainables.vqa.data.items import Filter, normalise_question, select
from trainables.vqa.data.source import Source

ROOTS = {
    "vqa_rad": "vqa-rad",
    "vqa_rad_mevf": "vqa-rad",
    "slake": "slake",
    "vqa_med_2019": "vqa-med-2019",
}


@cache
def read(format, val_fraction=0, **settings):
    source = Source(format=format, root=ROOTS[format], val_fraction=val_fraction, **settings)
    return read_dataset(format, source, real_data("vqa"), 0)


def sizes(items):
    return len(items), sum(item.closed for item in items), len({item.image for item in items})


def baselines(train, test):
    """How many the majority answer and the look-up by question get right."""

    def commonest(items):
        counts = Counter(item.answers[0] for item in items)
        return min(counts, key=lambda answer: (-counts[answer], answer))

    asked = defaultdict(list)
    for item in train:
        asked[normalise_question(item.question)].append(item)
    majority, lookup = commonest(train), {each: commonest(asked[each]) for each in asked}
    return (
        sum(majority in item.answers for item in test),
        sum(
            lookup.get(normalise_question(item.question), majority) in item.answers for item in test
        ),
    )


@pytest.mark.parametrize(
    ("format", "settings", "train", "test", "right"),
    [
        ("vqa_rad", {}, (1797, 1027, 313), (451, 272, 203), (133, 143)),
        (
            "vqa_rad_mevf",
            {"keep_test_rewordings": True},
            (3064, 1823, 314),
            (451, 272, 203),
            (133, 150),
        ),
        ("slake", {}, (4919, 1943, 450), (1061, 416, 96), (175, 579)),
        ("vqa_med_2019", {}, (477, 41, 120), (50, 9, 50), (6, 12)),
    ],
)
def test_questions_closed_questions_images_and_baselines(format, settings, train, test, right):
    splits = read(format, **settings).splits
    assert (sizes(splits["train"]), sizes(splits["test"])) == (train, test)
    assert baselines(splits["train"], splits["test"]) == right
    items = [item for split in splits.values() for item in split]
    assert len({item.id for item in items}) == len(items)


@pytest.mark.parametrize(
    ("task", "counts", "right"),
    [
        ("abnormality", [152, 0, 56], (22, 25)),
        ("organ", [1269, 254, 253], (76, 148)),
        ("plane_modality", [246, 0, 59], (11, 15)),
        ("attributes", [1349, 284, 292], (33, 136)),
        ("mixed", [3700, 515, 852], (193, 401)),
    ],
)
def test_the_five_tasks_of_the_shipped_studies(task, counts, right):
    file = Path(__file__).parents[4] / "search_spaces" / "studies" / "vqa_paper.yaml"
    study = OmegaConf.to_container(OmegaConf.load(file))
    datasets = {name: read(study["datasets"][name]["format"]) for name in ("vqa_rad", "slake")}
    filters = TypeAdapter(list[Filter]).validate_python(study["filters"][task])
    train, val, test = (select(filters, datasets, split) for split in ("train", "val", "test"))
    assert [len(train), len(val), len(test)] == counts
    assert baselines(train, test) == right


@pytest.mark.parametrize("kind", ["xml", "xlsx"])
def test_vqa_rad_is_the_same_in_its_other_files(kind):
    def without_wording(dataset):  # The files differ in one question's apostrophe.
        items = [item for split in dataset.splits.values() for item in split]
        return [(item.id, item.answers, item.group, item.labels) for item in items]

    other = read("vqa_rad", file=f"VQA_RAD Dataset Public.{kind}")
    assert without_wording(other) == without_wording(read("vqa_rad"))


def test_mevf_leaves_out_exactly_the_rewordings_of_test_questions():
    dataset = read("vqa_rad_mevf")
    assert len(dataset.splits["train"]) == 3064 - 284
    assert "284 rows" in dataset.warnings[0]
    official = json.loads((real_data("vqa") / "vqa-rad/VQA_RAD Dataset Public.json").read_bytes())
    frames_of_training_rows = Counter(
        (row["image_name"], normalise_question(row["question_frame"]))
        for row in official
        if not row["phrase_type"].startswith("test") and row["question_frame"] != "NULL"
    )
    assert frames_of_training_rows == Counter(
        (item.image.path.name, normalise_question(item.question))
        for item in dataset.splits["train"]
        if item.labels["phrase_type"] == ("frame",)
    )


def test_mevf_groups_the_official_paraphrases_that_share_an_answer():
    mevf = read("vqa_rad_mevf").splits["train"]
    originals = [item for item in mevf if item.labels["phrase_type"] != ("frame",)]
    groups = defaultdict(set)
    for official, item in zip(read("vqa_rad").splits["train"], originals, strict=True):
        groups[official.group, official.answers].add(item.group)
    # Four linked pairs are both marked `freeform`, and so look unrelated.
    assert sum(len(each) > 1 for each in groups.values()) == 4
    assert {item.group for item in mevf} == {item.group for item in originals}


def test_vqa_rad_gets_a_validation_split_of_whole_images():
    splits = read("vqa_rad", val_fraction=0.1).splits
    train, val = ({item.image for item in splits[split]} for split in ("train", "val"))
    assert (len(train), len(val), train & val) == (282, 31, set())
    assert splits["test"] == read("vqa_rad").splits["test"]


def test_slake_in_both_languages():
    dataset = read("slake", language="both")
    assert [len(items) for items in dataset.splits.values()] == [9835, 2099, 2094]
    assert "training has questions on" in dataset.origins["test"]
