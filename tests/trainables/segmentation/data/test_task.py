"""Splits, limits, checks and fingerprints, whatever the layout."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.trainables.segmentation.data.generated import (
    WHITE,
    everything,
    ids,
    read,
    save,
    save_pairs,
    sizes,
)
from trainables.segmentation.data.pixels import fingerprint
from trainables.segmentation.data.sample import RunLengths
from trainables.settings import InputError


@pytest.fixture
def root(tmp_path):
    save_pairs(tmp_path / "set", 20)
    return tmp_path / "set"


def test_a_split_depends_on_the_seed_and_the_names_only(root, tmp_path):
    task = read(root, name="x")
    assert (ids(task)["val"], ids(task)["test"]) == (["19", "7"], ["15", "8"])
    assert ids(read(root, 1, name="x")) != ids(task)
    moved = read(shutil.copytree(root, tmp_path / "test", copy_function=shutil.copy), name="x")
    assert ids(moved) == ids(task)
    assert fingerprint(everything(moved)) == fingerprint(everything(task))


def test_editing_a_mask_changes_its_own_splits_fingerprint_only(root):
    task = read(root, name="x")
    before = [fingerprint(samples) for samples in task.splits.values()]
    save(task.splits["val"][0].masks[0].path, ~WHITE)
    assert ids(read(root, name="x")) == ids(task)
    after = [fingerprint(samples) for samples in task.splits.values()]
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]


def test_whatever_reaches_the_model_is_in_the_fingerprint(root):
    sample, other = read(root, name="x").splits["val"]
    (mask,) = sample.masks
    edits = [{}, {"name": "y"}, {"definition": "y"}, {"prompts": {"basic": ("y",)}}]
    edits += [{"image": other.image}]
    edits += [
        {"masks": (replace(mask, **edit),)}
        for edit in ({"label": 1}, {"corner": (0, 1)}, {"threshold": 3}, {"is_black": True})
    ]
    edits += [{"masks": (RunLengths(root, (2, 3), counts),)} for counts in ("123", "213")]
    assert len({fingerprint([replace(sample, **edit)]) for edit in edits}) == len(edits)


def test_limits_draw_nested_subsets_after_the_counts_are_checked(root):
    few = read(root, name="x", limit=3, eval_limit=1, expect={"train": 16, "val": 2})
    assert sizes(few) == [3, 1, 1]
    assert set(ids(few)["train"]) < set(ids(read(root, name="x", limit=9))["train"])


def test_identical_images_share_a_drawn_split(root):
    for number in range(1, 10):
        shutil.copy(root / "images/0.png", root / f"images/{number}.png")
    for seed in range(5):
        splits = ids(read(root, seed, name="x")).values()
        assert sorted(sum(len(name) == 1 for name in names) for names in splits) == [0, 0, 10]


@pytest.mark.parametrize(
    ("source", "copy", "left"),
    [("train", "test", [3, 4, 4]), ("train", "val", [3, 4, 4]), ("val", "test", [4, 3, 4])],
)
def test_an_image_in_two_splits_stays_only_in_the_later(tmp_path, source, copy, left):
    for split in ("train", "val", "test"):
        save_pairs(tmp_path / split, 4)
    shutil.copy(tmp_path / source / "images/0.png", tmp_path / copy / "images/2.png")
    task = read(tmp_path, name="x")
    assert sizes(task) == left and f"{source}/0" not in ids(task)[source]
    [warning] = task.warnings
    assert warning.startswith(f"1 of the 4 {source} items") and warning.endswith("left out.")
    kept = read(tmp_path, name="x", published=True)
    assert sizes(kept) == [4, 4, 4] and f"{source}/0. Published" in kept.warnings[0]


def test_a_test_folder_that_copies_the_training_folder_is_refused(tmp_path):
    save_pairs(tmp_path / "train", 4)
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    with pytest.raises(InputError, match=r"3 of the 3 train items are also in val or test"):
        read(tmp_path, name="x")


def test_a_patient_in_two_folders_is_refused(tmp_path):
    for split in ("train", "test"):
        save_pairs(tmp_path / split, 3, "images/p{}_a.png", "masks/p{}_a.png")
    with pytest.raises(InputError, match=r"more than one split.*: p0, p1, p2\."):
        read(tmp_path, name="x", group_pattern=r"p\d+")
    assert sizes(read(tmp_path, name="x", group_pattern=r".*p\d+")) == [2, 1, 3]


def test_each_splits_size_and_origin_are_given_and_so_is_what_was_not_read(root, tmp_path):
    assert read(root, name="x", limit=9, group_pattern=r"\d$").description == (
        "9 train (the rest; a subset of 16), 2 val (cut from train by patient or group), "
        "2 test (cut from train by patient or group)"
    )
    for folder in ("train", "valid", "holdout"):
        save_pairs(tmp_path / "own" / folder, 10)
    with pytest.raises(InputError, match="holdout may be that split"):
        read(tmp_path / "own", name="x")
    save_pairs(tmp_path / "own" / "test", 10)
    task = read(tmp_path / "own", name="x")
    assert task.description.endswith("10 val (the set's own), 10 test (the set's own)")
    [unread] = task.warnings
    assert unread.startswith("Not read: holdout/images/0.png") and unread.endswith("17 more.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": None}, "Set .name."),
        ({"root": "nowhere"}, "nowhere does not exist"),
        ({"preset": "busi"}, "no samples laid out as .busi."),
        ({"preset": "csv"}, "must be the CSV file"),
        ({"preset": "busi", "labels": {"a": 1}}, "busi does not read .labels."),
        ({"prompts": {"basic": "p1"}}, "needs a set that has prompts"),
        ({"targets": ["y"]}, "no target 'y'. It has: x"),
        ({"labels": {"a": 1, "b": 2}}, "has several: a, b"),
        ({"expect": {"test": 5}}, "test split .* has 2 samples, and the study expects 5"),
        ({"group_pattern": "^"}, "train split .* is empty"),
        ({"group_pattern": "p"}, "finds nothing in '0'"),
        ({"group_pattern": "("}, "not a regular expression"),
        ({"val_fraction": 0.9}, "nothing to train on"),
    ],
)
def test_mistakes_are_explained(root, settings, message):
    with pytest.raises(InputError, match=message):
        read(root, **{"name": "x", **settings})


def test_only_a_relative_root_needs_data_root(root):
    assert sizes(read(None, root=str(root), name="x")) == [16, 2, 2]
    with pytest.raises(InputError, match="Set data_root="):
        read(None, root="set", name="x")


def test_importing_loads_no_heavy_library():
    heavy = {"torch", "pandas", "nibabel", "SimpleITK", "ray", "pydantic", "mlflow"}
    code = f"import sys, trainables.segmentation.data; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
