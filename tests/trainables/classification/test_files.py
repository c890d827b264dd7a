"""Each way to save a data set gives the same items, and a bad file a message with its cause."""

import json

import numpy as np
import pytest
from PIL import Image

from orchestrator.study import load_study
from tests.real_data import real_data
from trainables import InputError
from trainables.classification.listing import Data
from trainables.classification.problem import FileClassification
from trainables.classification.settings import Model

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 3), dtype=np.uint8)
LABELS = ["cat", "dog"] * 10
ROWS = [f"text {number},{label}" for number, label in enumerate(LABELS)]


def dataset(root, **settings):
    return FileClassification(data_root=root, **settings)._dataset


def contents(root, **settings):
    splits = dataset(root, **settings).splits
    return {split: [(item.digest, item.label) for item in splits[split]] for split in splits}


def table(folder, *lines, name="items.csv"):
    (folder / name).write_text("\n".join(lines), "utf-8")
    return folder / name


def pictures(folder, numbers=range(20)):
    for number in numbers:
        (folder / LABELS[number]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[number]).save(folder / LABELS[number] / f"{number}.png")
    return folder


def test_folders_and_a_table_of_their_paths_give_the_same_splits_and_features(tmp_path, bench):
    root = pictures(tmp_path / "set")
    (root / "cat" / "notes.txt").write_text("not an item")
    (root / "cat" / "._0.png").write_text("left by macOS")
    rows = [f"{label};set\\{label}\\{number}.PNG" for number, label in enumerate(LABELS)]
    listed = table(tmp_path, "Label;Path", *reversed(rows))
    found = contents(root)
    assert found == contents(listed, data=Data(columns={"image": "path"}))
    assert {split: len(items) for split, items in found.items()} == {
        "train": 14,
        "val": 2,
        "test": 4,
    }

    problem = FileClassification(data_root=root, model=Model(size=4), groups={"a": ("cat", "dog")})
    inputs = problem.learner(bench.stage(problem, "a"), {}).split("train")["inputs"]
    assert {bytes(row) for row in (inputs * 255).round().byte().numpy()} < {*map(bytes, PIXELS)}


def test_given_splits_are_kept_and_validation_comes_from_training(tmp_path):
    pictures(tmp_path / "Train", range(16)), pictures(tmp_path / "test", range(16, 20))
    splits = dataset(tmp_path).splits
    assert {item.content.stem for item in splits["test"]} == {"16", "17", "18", "19"}
    assert [item.content.parts[-3] for item in splits["val"]] == ["Train"] * 2


def test_tables_by_split_a_split_column_json_and_npz_agree(tmp_path):
    (folder := tmp_path / "tables").mkdir()
    table(folder, "text,label", *ROWS[:16], name="train.csv")
    table(folder, "text,label", *ROWS[16:], name="test.csv")
    marked = [f"{row},{'train' if number < 16 else 'TEST'}" for number, row in enumerate(ROWS)]
    pairs = [row.split(",") for row in ROWS]
    (tmp_path / "a.json").write_text(
        json.dumps({"train": pairs[:16], "test": pairs[16:], "oos": 1})
    )
    texts, labels = np.array(pairs).T
    arrays = {"X_train": texts[:16], "y_train": labels[:16], "X_test": texts[16:]}
    np.savez(tmp_path / "a.npz", **arrays, y_test=labels[16:, None])
    others = [table(tmp_path, "text,label,split", *marked), tmp_path / "a.json", tmp_path / "a.npz"]
    assert [contents(path) for path in others] == [contents(folder)] * 3


def test_copies_of_an_item_stay_in_one_split(tmp_path):
    splits = contents(table(tmp_path, "text,label", *ROWS, *ROWS))
    assert [(len(items), len({*items})) for items in splits.values()] == [(28, 14), (4, 2), (8, 4)]


def test_labels_become_names_that_can_stand_in_an_order(tmp_path):
    labels = ["salt & pepper?", "a>b", "10", "2.0", "2", "A", "a"]
    rows = [f"{label} {number},{label}" for label in labels for number in range(3)]
    found = dataset(table(tmp_path, "text,label", *rows)).classes
    assert found == ["2", "10", "A", "a", "a_b", "salt _ pepper_"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["text,category", *ROWS], "no column named 'label'"),
        (["sentence,label", *ROWS], "data.columns.text=sentence"),
        (["text,label"], "no rows"),
        (["text,label", *ROWS, "unlabelled,"], "line 22 has nothing under 'label'"),
        (["text,label", *ROWS, "more,Cat"], "'Cat' and 'cat' differ only"),
        (["text,label", *ROWS, "more,cta"], "'cta' has no item for val, of 1"),
        (["text,label", *ROWS[::2]], "two classes"),
        (["text,label,split", "one,cat,holdout"], "split 'holdout'.*data.splits"),
        (["image,label", "gone.png,cat"], "line 2: cannot find"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        dataset(table(tmp_path, *lines))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": PIXELS}, "It has images"),
        ({"x": PIXELS, "y": np.eye(20)}, "one label for each row"),
        ({"x": PIXELS, "y": np.linspace(0, 1, 20)}, "whole numbers"),
        ({"x": PIXELS * np.nan, "y": LABELS}, "NaN"),
        ({"x": PIXELS, "y": np.array(LABELS, object)}, "Python objects"),
        ({"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS / 1, "y_test": LABELS}, "differ"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        dataset(tmp_path / "a.npz")


def test_a_folder_above_the_data_set_is_refused(tmp_path):
    pictures(tmp_path / "one" / "train"), pictures(tmp_path / "two" / "train")
    with pytest.raises(InputError, match="more than one level of folders: one, two"):
        dataset(tmp_path)


def test_a_damaged_picture_is_named_before_any_training(tmp_path, sweep):
    root = pictures(tmp_path / "set")
    (root / "dog" / "1.png").write_bytes((root / "dog" / "1.png").read_bytes()[:60])
    arguments = ["problem=classification", f"data_root={root}", "groups.a=cat,dog"]
    swept = sweep(*arguments, "executor=inline", "mlflow.enabled=false")
    assert swept.status != 0
    assert "1.png" in swept.said
    assert not list(tmp_path.glob("store/checkpoints/*"))


def test_clinc150_has_its_published_sizes():
    root = real_data("text") / "clinc150"
    assert len(dataset(root / "data_full.json").splits["train"]) == 14995
    found = load_study(["study=clinc150", f"data_root={root}"]).problem._dataset
    assert len(found.classes) == 150
    assert [len(items) for items in found.splits.values()] == [15000, 3000, 4500]
