import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from trainables import InputError
from trainables.vqa.data.dataset import read_dataset
from trainables.vqa.data.source import Source


@pytest.fixture
def rows(write):
    rows = [
        {"image": write(f"{number}.png").name, "question": question, "answer": "no"}
        for number in range(20)
        for question in ("Mass?", "Fluid?")
    ]
    write("t.json", json.dumps(rows))
    return rows


def images(dataset):
    return {
        split: {item.image.path.name for item in items} for split, items in dataset.splits.items()
    }


def test_splits_are_cut_by_image_and_follow_the_seed_alone(rows, write, read, tmp_path):
    settings = {"file": "t.json", "val_fraction": 0.25, "test_fraction": 0.2}
    cut = images(read(**settings))
    assert [len(each) for each in cut.values()] == [12, 4, 4]
    assert len(set.union(*cut.values())) == 20
    assert images(read(seed=1, **settings)) != cut
    write("t.json", json.dumps(rows[::-1]))
    assert images(read_dataset("renamed", Source(**settings), tmp_path, 0)) == cut


def test_a_small_fraction_takes_one_image_and_a_large_one_leaves_one(rows, read):
    assert len(images(read(file="t.json", val_fraction=0.001))["val"]) == 1
    assert len(images(read(file="t.json", val_fraction=0.999))["train"]) == 1


def test_ids_do_not_depend_on_where_the_data_is(rows, read, tmp_path, tmp_path_factory):
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "copy")
    here, there = (
        [(item.id, item.image.id, item.group) for item in dataset.splits["train"]]
        for dataset in (read(file="t.json"), read(file="t.json", root=str(copy)))
    )
    assert here == there


def test_repeats_and_paraphrases_chain_into_one_group_on_one_image(rows, write, read):
    asked = [
        ("0.png", "Mass?", 1),
        ("0.png", "Any tumour?", 2),
        ("0.png", "any tumour", 1),
        ("0.png", "Fluid?", None),
        ("0.png", "CT?", None),
        ("1.png", "Mass?", 1),
    ]
    names = ("image", "question", "paraphrase_group", "answer")
    write("t.json", json.dumps([dict(zip(names, (*each, "no"), strict=True)) for each in asked]))
    groups = [item.group for item in read(file="t.json").splits["train"]]
    assert [groups.index(group) for group in groups] == [0, 0, 0, 3, 4, 5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "slake", "root": "slak"}, "slak is not a folder"),
        ({"format": "vqa_rad", "language": "zh"}, "`language` is a setting of the format slake"),
        ({"file": "a.csv", "files": {"test": "b.csv"}}, "not both"),
        ({}, "Set its `file`"),
    ],
)
def test_settings_that_cannot_be_meant(read, settings, message):
    with pytest.raises(InputError, match=message):
        read(**settings)


def test_importing_loads_no_heavy_library():
    heavy = "torch", "pandas", "pyarrow", "ray", "pydantic", "mlflow", "openpyxl", "PIL"
    code = f"import sys, trainables.vqa.data.dataset; assert not set({heavy}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[4], check=True)
