"""Data sets in the shapes in which they are published are read whole, or refused with the cause."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator import Results
from orchestrator.results.reading import read_scores
from orchestrator.study import load_study
from trainables import InputError
from trainables.classification.listing import Data
from trainables.classification.problem import FileClassification

CLASSES = ["bell", "cup", "kite"]
COUNTS = {"train": 6, "val": 2, "test": 3}
INLINE = ["methods=nearest_mean", "executor=inline", "mlflow.enabled=false"]


def pixels(*seed):
    """A picture that no other seed gives."""
    generator = np.random.default_rng([*repr(seed).encode()])
    return generator.integers(0, 256, (4, 4, 3), dtype=np.uint8)


def png(*seed):
    Image.fromarray(pixels(*seed)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def rows(split, classes=CLASSES):
    return [(split, name, number) for name in classes for number in range(COUNTS[split])]


def folders(root, patterns, classes=CLASSES):
    """The same pictures, in the folders that each split's pattern gives."""
    for split, pattern in patterns.items():
        for row in rows(split, classes):
            write(root / pattern.format(row[1]) / f"{row[1]}{row[2]}.png", png(*row))
    return root


def dataset(root, **data):
    return FileClassification(data_root=root, data=Data(**data))._dataset


def contents(root, **data):
    splits = dataset(root, **data).splits
    return {split: [(item.digest, item.label) for item in splits[split]] for split in splits}


def sizes(root, **data):
    return [len(items) for items in dataset(root, **data).splits.values()]


def study(root, arguments):
    return load_study(["problem=classification", f"data_root={root}", *arguments.split()])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    root = folders(tmp_path_factory.mktemp("plain"), {split: split + "/{}" for split in COUNTS})
    assert sizes(root) == [18, 6, 9]
    return contents(root)


@pytest.mark.parametrize(
    "patterns",
    [
        "Training/{} Validation/{} Testing/{}",
        "set/train/{} set/dev/{} set/test/{}",
        "seg_train/seg_train/{} seg_val/{} seg_test/seg_test/{}",
        "TrainSet/{}/images val2017/images/{} Final-Test/{}",
        "{}/train {}/valid {}/test",
    ],
)
def test_splits_under_other_names_or_nested(tmp_path, plain, patterns):
    assert contents(folders(tmp_path, dict(zip(COUNTS, patterns.split(), strict=True)))) == plain


@pytest.mark.parametrize("top", ["", "set/"])
def test_a_split_of_unknown_name_is_asked_about(tmp_path, plain, top):
    names = {"train": "train", "val": "val", "test": "holdout"}
    folders(tmp_path, {split: f"{top}{name}/{{}}" for split, name in names.items()})
    with pytest.raises(InputError, match=r"data\.splits\.holdout=test"):
        dataset(tmp_path)
    assert contents(tmp_path, splits={"holdout": "test"}) == plain
    lines = dataset(tmp_path, ignore=("holdout",)).describe()
    assert lines[1].endswith("3 test (cut from train by item)")
    assert lines[-1].endswith("*.png (9 files)")


def test_a_class_may_be_called_train(tmp_path):
    classes = ["bus", "train"]
    folders(tmp_path, {"train": "train/{}", "test": "test/{}"}, classes)
    assert dataset(tmp_path).classes == classes
    with pytest.raises(InputError, match=r"data\.levels=class"):
        dataset(tmp_path / "train")
    assert dataset(tmp_path / "train", levels=("class",)).classes == classes


def test_two_levels_of_folders_need_their_meanings(tmp_path):
    for domain in ("drawn", "photo"):
        for _, name, number in rows("train"):
            write(tmp_path / domain / name / f"{number}.png", png(domain, name, number))
    with pytest.raises(InputError, match=r"drawn, photo.*bell, cup.*data\.levels=task,class"):
        dataset(tmp_path)
    assert dataset(tmp_path, levels=("task", "class")).tasks == {"drawn": CLASSES, "photo": CLASSES}
    assert dataset(tmp_path, levels=("skip", "class")).classes == CLASSES
    assert dataset(tmp_path, levels=("class", "skip")).classes == ["drawn", "photo"]
    alphabets = study(tmp_path, "data.levels=task+class,class").problem._dataset
    assert alphabets.tasks["photo"] == [f"photo_{name}" for name in CLASSES]
    patients = dataset(tmp_path, levels=("class", "group")).splits.values()
    assert [len({item.group for item in items}) for items in patients] == [1, 1, 1]


def test_tiny_imagenet(tmp_path, plain):
    folders(tmp_path, {"train": "train/{}/images", "val": "val/images", "test": "test/images"})
    lines = [f"{name}{number}.png\t{name}\t0\t0\t3\t3\n" for _, name, number in rows("val")]
    write(tmp_path / "val/val_annotations.txt", "".join(lines))
    write(tmp_path / "train/cup/cup_boxes.txt", "cup0.png\t0\t0\t3\t3\n")
    write(tmp_path / "wnids.txt", "\n".join(CLASSES))
    assert contents(tmp_path)["val"] == plain["val"]
    assert dataset(tmp_path).describe() == [
        "3 classes: bell, cup, kite",
        "15 train (train/), 6 val (val/val_annotations.txt), 3 test (cut from train by item)",
        "not read: test/*.png (9 files), train/*.txt, wnids.txt",
    ]
    assert contents(tmp_path, splits={"val": "test"})["test"] == plain["val"]


@pytest.mark.parametrize("gap", [" ", "\t", ",", "  "])
@pytest.mark.parametrize("name", ["{}.txt", "lists/real_{}.txt"])
def test_lists_of_paths_and_labels(tmp_path, plain, gap, name):
    folders(tmp_path, {split: f"my pictures/{{}}/{split}" for split in COUNTS})
    for split in COUNTS:
        lines = [f"my pictures/{c}/{split}/{c}{n}.png{gap}{c}\r\n" for _, c, n in rows(split)]
        write(tmp_path / name.format(split), "".join(lines))
    assert contents(tmp_path) == plain
    if "/" not in name:
        assert contents(tmp_path / "train.txt") == plain


def test_a_list_of_several_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 1 is not a picture's path and one label"):
        dataset(write(tmp_path / "all.txt", "a.png 0 1 0\n"))


def test_medmnist_and_hugging_faces_parquet(tmp_path, plain, bench):
    arrays = {}
    for split in COUNTS:
        cells = [{"image": {"bytes": png(*r), "path": None}, "label": r[1]} for r in rows(split)]
        for shard in (0, 1):
            name = f"{split.replace('val', 'validation')}-0000{shard}-of-00002.parquet"
            write(tmp_path / "hub/data" / name, pd.DataFrame(cells[shard::2]).to_parquet())
        arrays[f"{split}_images"] = np.stack([pixels(*row) for row in rows(split)])
        arrays[f"{split}_labels"] = np.uint8([[CLASSES.index(row[1])] for row in rows(split)])
    np.savez(tmp_path / "a.npz", **arrays)
    assert sizes(tmp_path / "a.npz") == [18, 6, 9]
    assert contents(tmp_path / "hub") == plain
    assert contents(tmp_path / "hub/data/train-00001-of-00002.parquet") == plain

    write(tmp_path / "part/train-00000-of-00002.parquet", pd.DataFrame(cells).to_parquet())
    with pytest.raises(InputError, match="1 of the 2 files train-"):
        dataset(tmp_path / "part")

    problem = study(tmp_path / "hub", "model.size=4 groups.a=bell,cup,kite").problem
    inputs = problem.learner(bench.stage(problem, "a"), {}).split("train")["inputs"]
    found = {bytes(row) for row in (inputs * 255).round().byte().numpy()}
    assert found == {*map(bytes, arrays["train_images"])}


def texts(split):
    return pd.DataFrame([{"label": row[1], "text": f'"{row} of 3'} for row in rows(split)])


def as_lines(table):
    return table.to_json(orient="records", lines=True)


TEXT_FILES = {
    "{}.jsonl": as_lines,
    "{}.json": as_lines,
    "sst_{}.json": lambda table: table.to_json(orient="records"),
    "{}/0000.parquet": pd.DataFrame.to_parquet,
    "set/{}.tsv": lambda table: "\n".join(map("\t".join, [table.columns, *table.to_numpy()])),
    "{}.txt": lambda table: table.to_csv(index=False, header=False, sep=";"),
}


@pytest.mark.parametrize("name", TEXT_FILES)
def test_every_file_of_texts_gives_the_same_items(tmp_path, name):
    for split in COUNTS:
        write(tmp_path / "plain" / f"{split}.csv", texts(split).to_csv(index=False))
        write(tmp_path / "other" / name.format(split), TEXT_FILES[name](texts(split)))
    header = ("label", "text") if name.endswith(".txt") else ()
    if header:
        with pytest.raises(InputError, match=r"data\.header="):
            dataset(tmp_path / "other")
    assert contents(tmp_path / "other", header=header) == contents(tmp_path / "plain")
    assert sizes(tmp_path / "plain") == [18, 6, 9]


def test_test_items_are_not_cut_from_training_while_something_unread_may_hold_them(tmp_path):
    parts = {"train": texts("train"), "eval": texts("test")}
    arrays = {}
    for name, table in parts.items():
        write(tmp_path / "tables" / f"{name}.csv", table.to_csv(index=False))
        arrays |= {f"x_{name}": np.array([*table.text]), f"y_{name}": np.array([*table.label])}
    np.savez(tmp_path / "a.npz", **arrays)
    pairs = {name: table[["text", "label"]].to_numpy().tolist() for name, table in parts.items()}
    write(tmp_path / "a.json", json.dumps(pairs))
    for name in ("tables", "a.npz", "a.json"):
        with pytest.raises(InputError, match=r"No test split.*eval"):
            dataset(tmp_path / name)
        assert sizes(tmp_path / name, splits={"eval": "test"}) == [15, 3, 9]
        assert "eval" in dataset(tmp_path / name, ignore=("*eval*",)).describe()[-1]


def test_a_column_of_splits_under_another_name_is_asked_about(tmp_path):
    table = pd.concat(texts(split).assign(fold=split) for split in COUNTS)
    file = write(tmp_path / "a.csv", table.to_csv())
    with pytest.raises(InputError, match="'fold' seems to hold splits"):
        dataset(file)
    assert sizes(file, columns={"split": "fold"}) == [18, 6, 9]
    assert sizes(file, columns={"split": None}) == [24, 3, 6]


def test_two_files_for_one_split_are_refused(tmp_path):
    for name in ("train", "test_easy", "test_hard"):
        write(tmp_path / f"{name}.csv", texts(name.partition("_")[0]).to_csv())
    with pytest.raises(InputError, match=r"test_easy\.csv, test_hard\.csv could each be"):
        dataset(tmp_path)
    assert sizes(tmp_path, ignore=("*easy*",)) == [15, 3, 9]


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"train": "train/{}", "val": "test_easy/{}", "test": "test/{}"}, "could each be the test"),
        ({"train": "{}", "test": "{}/test"}, "more than one level"),
        ({"train": "{}", "test": "test/{}"}, "look like splits"),
        ({"train": "train/{}", "val": "train/val/{}"}, "more than one level"),
    ],
)
def test_folders_that_may_be_a_split_are_not_merged_with_others(tmp_path, patterns, message):
    with pytest.raises(InputError, match=message):
        dataset(folders(tmp_path, patterns))


def labelled(path, labels, **more):
    labels = np.repeat(labels, 10)
    x = np.eye(9)[labels] + np.random.default_rng(0).normal(0, 0.01, (len(labels), 9))
    np.savez(path / "a.npz", x=x, y=labels, **more)
    return path / "a.npz"


@pytest.mark.parametrize("labels", [[-1, 0, 1], [-1, 0, 1, 2, 3]])
def test_minus_one_is_a_class_only_if_the_user_says_so(tmp_path, labels):
    file, names = labelled(tmp_path, labels), [*map(str, labels)]
    for arguments in ("increment=1 orders=sample:1", "increment=1 classes=2"):
        with pytest.raises(InputError, match=r"data\.unlabelled=-1"):
            study(file, arguments)
    assert study(file, "increment=1 data.unlabelled=-1").tasks == names[1:]
    for said in ("data.unlabelled=[]", f"classes={','.join(names)}", f"orders={'>'.join(names)}"):
        assert study(file, f"increment=1 {said}").tasks == names
    with pytest.raises(InputError, match=r"data\.unlabelled=-1"):
        study(labelled(tmp_path, labels, task=np.arange(10 * len(labels)) % 2), "")


def test_signed_labels_keep_their_names_through_a_sweep(tmp_path, sweep):
    root = f"data_root={labelled(tmp_path, [-1, 0, 1])}"
    swept = sweep("problem=classification", root, "increment=1", "orders=1>-1>0,-1>0>1", *INLINE)
    assert "3 classes: -1, 0, 1" in swept.said
    runs = Results(swept.out).table("runs")
    assert ({*runs.order}, {*runs.final}) == ({"1>-1>0", "-1>0>1"}, {100})
    assert {*read_scores(swept.out / "scores.csv").order} == {*runs.order}
    table = write(
        tmp_path / "a.csv", "text,label\n" + "".join(f"{n},+1\n-{n},-1\n" for n in range(5))
    )
    assert study(table, "increment=1").tasks == ["-1", "1"]


def test_a_label_that_is_not_text_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.eye(4), y=[b"caf\xe9", b"caf\xe8"] * 2)
    with pytest.raises(InputError, match="not UTF-8"):
        dataset(tmp_path / "a.npz")


def test_numbers_in_an_order_of_numbered_folders_are_names_or_places(tmp_path):
    def folders_first(arguments):
        found = study(tmp_path, f"increment=4 orders=[2,3,4,5,0,1,6,7,8,9,10,11] {arguments}")
        [[first, *_]], items = found.orders, found.problem._dataset.splits["train"]
        return {int(item.content.parent.name) for item in items if item.label in first.split("&")}

    folders(tmp_path, {"train": "{}"}, range(12))
    with pytest.raises(InputError, match=r"the folder 2, or the folder 10.*data\.numbers=places"):
        folders_first("")
    assert folders_first("data.numbers=names") == {2, 3, 4, 5}
    assert folders_first("data.numbers=places") == {10, 11, 2, 3}
    assert len(study(tmp_path, "increment=4 orders=sample:2").orders) == 2


def test_no_held_out_item_is_trained_or_tuned_on_unless_the_splits_are_published(tmp_path):
    parts = {split: texts(split) for split in COUNTS}
    copies = parts["test"].head(2).assign(label="kite")
    parts["train"] = pd.concat([parts["train"], copies, parts["val"].tail(1)])
    parts["val"] = pd.concat([parts["val"], copies.head(1)])
    for split, table in parts.items():
        write(tmp_path / f"{split}.csv", table.to_csv(index=False))
    assert sizes(tmp_path) == [18, 6, 9]
    assert dataset(tmp_path).warnings == [
        "3 of the 21 train items are also in val or test. They are left out.",
        "1 of the 7 val items are also in test. They are left out.",
    ]
    assert sizes(tmp_path, published=True) == [21, 7, 9]
    assert dataset(tmp_path, published=True).warnings[0].startswith("3 of the 21 train items")


def test_a_copy_under_another_label_is_not_cut_into_two_splits(tmp_path):
    lines = [f"{number},a\n{number + 20},b\n" for number in range(40)]
    splits = contents(write(tmp_path / "a.csv", "text,label\n" + "".join(lines)))
    digests = [{digest for digest, _ in items} for items in splits.values()]
    assert sum(map(len, digests)) == len(set().union(*digests)) == 60


def test_a_patient_stays_in_one_split(tmp_path, bench):
    table = pd.DataFrame({"text": range(120), "label": CLASSES * 40})
    table["Patient ID"] = table.text // 4
    splits = dataset(write(tmp_path / "a.csv", table.to_csv())).splits
    patients = [{item.group for item in items} for items in splits.values()]
    assert sum(map(len, patients)) == len(set().union(*patients)) == 30
    assert sum(map(len, splits.values())) == 120

    write(tmp_path / "a.csv", table.assign(split=["train"] * 102 + ["test"] * 18).to_csv())
    with pytest.raises(InputError, match=r"more than one split: 25\..*published"):
        dataset(tmp_path / "a.csv")
    assert sizes(tmp_path / "a.csv", published=True)[2] == 18
    assert study(tmp_path / "a.csv", "increment=1 data.columns.group=null").tasks == CLASSES

    file = labelled(tmp_path, [0, 1], group=np.arange(20) // 2)
    problem = FileClassification(data_root=file, groups={"a": ("0", "1")})
    stage = bench.stage(problem, "a", "test")
    problem.score(stage, {}, "test")
    groups = [item.group for item in problem._dataset.splits["test"]]
    assert [item.group for item in stage.outputs.items] == groups and len({*groups}) == 2


def test_masks_beside_their_pictures_are_no_items(tmp_path, plain):
    folders(tmp_path, {split: split + "/{}" for split in COUNTS})
    write(tmp_path / "train/cup/cup0_mask_1.png", png("mask"))
    with pytest.raises(InputError, match=r"cup0_mask_1\.png.*data\.ignore=\*_mask\*"):
        dataset(tmp_path)
    assert contents(tmp_path, ignore=("*_mask*",)) == plain


@pytest.mark.parametrize(("column", "suffix"), [("img", ""), ("file_name", ".png")])
def test_a_table_names_pictures_that_lie_in_a_folder_below_it(tmp_path, plain, column, suffix):
    folders(tmp_path, {split: f"{split}_images" for split in COUNTS})
    for split in COUNTS:
        lines = [f"{name}{number}{suffix},{name}\n" for _, name, number in rows(split)]
        write(tmp_path / f"{split}.csv", f"{column},label\n" + "".join(lines))
    assert contents(tmp_path) == plain


@pytest.mark.parametrize("name", ["test.zip", "test.csv.gz", "test/cup/1.dcm"])
def test_a_test_split_in_a_form_that_is_not_read_is_asked_about(tmp_path, name):
    folders(tmp_path, {"train": "train/{}"})
    write(tmp_path / "test.py", ""), write(tmp_path / name, "packed")
    with pytest.raises(InputError, match="No test split") as refusal:
        dataset(tmp_path)
    pattern = str(refusal.value).rpartition("data.ignore=")[2].removesuffix(".")
    assert sizes(tmp_path, ignore=(pattern,)) == [12, 3, 3]


@pytest.mark.parametrize("values", [{"Usage": ("Training", "PublicTest")}, {"is_test": (0, 1)}])
def test_a_column_that_marks_the_test_items_is_asked_about(tmp_path, values):
    [(column, marks)] = values.items()
    parts = zip(("train", "test"), marks, strict=True)
    table = pd.concat(texts(split).assign(**{column: mark}) for split, mark in parts)
    file = write(tmp_path / "a.csv", table.to_csv())
    with pytest.raises(InputError, match="seems to hold splits"):
        dataset(file)
    said = f"data.columns.split={column} data.splits.{marks[0]}=train data.splits.{marks[1]}=test"
    assert len(study(file, f"increment=1 {said}").problem._dataset.splits["test"]) == 9


def test_an_npz_has_the_columns_of_a_table(tmp_path):
    file = labelled(tmp_path, [0, 1], split=["train"] * 3 + ["test"] * 14 + ["train"] * 3)
    assert sizes(file) == [4, 2, 14]
    file = labelled(tmp_path, [0, 1], lesion_id=np.arange(20) // 2, fine=np.arange(20) // 10 + 5)
    assert [len({item.group for item in of}) for of in dataset(file).splits.values()] == [6, 2, 2]
    assert dataset(file, columns={"label": "fine"}).classes == ["5", "6"]
    with pytest.raises(InputError, match="It has x, y, lesion_id, fine"):
        dataset(file, columns={"group": "ward"})
    with pytest.raises(InputError, match="test_idx may hold one"):
        dataset(labelled(tmp_path, [0, 1], test_idx=[3, 13]))


def test_text_that_parquet_holds_as_bytes_is_text(tmp_path):
    table = texts("train")
    found = dataset(write(tmp_path / "a.parquet", table.map(str.encode).to_parquet()))
    assert found.classes == CLASSES
    assert {item.content for item in found.splits["test"]} < {*table.text}
