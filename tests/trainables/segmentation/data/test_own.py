"""A user's folders and CSV files."""

import numpy as np
import pytest

from tests.trainables.segmentation.data.generated import (
    LABELS,
    MASK,
    WHITE,
    everything,
    groups_are_whole,
    ids,
    read,
    save,
    save_pairs,
    sizes,
)
from trainables.segmentation.data.pixels import decode, fingerprint
from trainables.settings import InputError


@pytest.mark.parametrize(
    ("image", "mask", "settings"),
    [
        ("images/a{}.jpg", "masks/a{}.png", {}),
        ("Images/A{}.JPG", "MASKS/a{}_mask.PNG", {}),
        ("a{}.tif", "a{}-seg.tif", {}),
        ("a{}.png", "masks/a{}.png", {}),
        ("images/{}/scan.png", "masks/{}/scan.png", {}),
        ("x/raw/a.{}.png", "gt/a.{}.bmp", {"images": "x\\raw", "masks": "gt"}),
        ("images/img00{}.png", "masks/mask00{}.png", {}),
        ("images/case_{}_0000.png", "masks/case_{}.png", {}),
        ("images/Image_0{}L.jpg", "masks/Image_0{}L_1stHO.png", {}),
        ("images/im{}.ppm", "masks/im{}.ah.ppm", {}),
        ("images/{}/scan.png", "masks/{}/outline.png", {}),
        ("Image_{}.jpg", "Image_{}_1stHO.png", {"mask_pattern": "(.*)_1stho"}),
        ("images/{0}_day{0}.png", "masks/{0}.png", {"image_pattern": r"^\d+"}),
    ],
)
def test_folder_layouts(tmp_path, image, mask, settings):
    save_pairs(tmp_path, 10, image, mask)
    for stray in (".DS_Store", "._a1.png", "Thumbs.db"):
        (tmp_path / image.format(1)).with_name(stray).write_text("stray")
    task = read(tmp_path, name="wound", **settings)
    assert sizes(task) == [8, 1, 1]
    assert all(np.array_equal(decode(each)[1], MASK) for each in everything(task))


@pytest.mark.parametrize(
    "layout",
    [
        "{split}/{kind}/{{}}.png",
        "{split}Dataset/{kind}/{{}}.png",
        "{kind}/{split}/{{}}.png",
        "{kind}/site/{split}2017/{{}}.png",
    ],
)
def test_split_folders_are_kept(tmp_path, layout):
    for split, count in (("Train", 3), ("validation", 2), ("test", 4)):
        save_pairs(
            tmp_path,
            count,
            *(layout.format(split=split, kind=kind) for kind in ("images", "masks")),
        )
    task = read(tmp_path, name="wound")
    assert (sizes(task), task.warnings) == ([3, 2, 4], [])


def test_a_test_folder_beside_the_images_is_accounted_for_and_refused_if_it_has_masks(tmp_path):
    save_pairs(tmp_path, 10)
    save(tmp_path / "test/images/0.png")
    assert read(tmp_path, name="wound").warnings == ["Not read: test/images/0.png."]
    save(tmp_path / "test/masks/0.png", WHITE)
    with pytest.raises(InputError, match="test may be that split"):
        read(tmp_path, name="wound")


def test_label_masks_and_patients(tmp_path):
    for view in "ab":
        save_pairs(tmp_path, 4, f"images/p{{}}_{view}.png", f"masks/p{{}}_{view}.png", LABELS)
    labels = {"liver": 1, "cyst": 2, "vessel": 3}
    task = read(
        tmp_path,
        labels=labels,
        targets=["liver", "cyst"],
        definitions={"Cyst": "a sac"},
        group_pattern=r"p\d+",
    )
    assert sizes(task) == [8, 4, 4]
    assert groups_are_whole(task)
    cyst = task.splits["val"][1]
    assert (cyst.name, cyst.definition) == ("cyst", "a sac")
    assert np.array_equal(decode(cyst)[1], LABELS == 2)


def test_unpaired_and_ambiguous_files_are_named(tmp_path):
    save_pairs(tmp_path, 5, mask="masks/1{}.png")
    with pytest.raises(
        InputError, match=r"without a mask: .*0\.png.* and 2 more.*without an image"
    ):
        read(tmp_path, name="wound")
    with pytest.raises(InputError, match="Found no masks"):
        read(tmp_path, root="images", name="wound")
    save(tmp_path / "images/0.jpg")
    with pytest.raises(InputError, match=r"0\.jpg and .*0\.png differ"):
        read(tmp_path, name="wound")


@pytest.fixture
def retinas(tmp_path):
    """DRIVE's layout, with a target of its own for each image. `mask` is the field of view."""
    for number in range(1, 41):
        split = "test" if number <= 20 else "training"
        save(tmp_path / split / f"images/{number:02}_{split}.tif")
        target = np.arange(MASK.size).reshape(MASK.shape) < number
        save(tmp_path / split / f"1st_manual/{number:02}_manual1.gif", target)
        save(tmp_path / split / f"mask/{number:02}_{split}_mask.gif", np.ones_like(MASK))
    return tmp_path


@pytest.mark.parametrize("patterns", [{}, {"image_pattern": r"\d+", "mask_pattern": r"(\d+)_man"}])
def test_names_are_paired_by_what_varies_or_by_patterns(retinas, patterns):
    task = read(retinas, name="vessel", masks="1st_manual", **patterns)
    assert sizes(task) == [18, 2, 20]
    assert all(decode(x)[1].sum() == int(x.image.name[:2]) for x in everything(task))
    example = "images/21_training.tif with 1st_manual/21_manual1.gif"
    assert any(example in warning for warning in task.warnings) == (not patterns)


@pytest.mark.parametrize("root", [".", "training"])
def test_the_field_of_view_is_never_taken_by_guess(retinas, root):
    with pytest.raises(InputError, match="Found no masks"):
        read(retinas, root=root, name="vessel")
    for split in ("training", "test"):
        (retinas / split / "images").rename(retinas / split / "photos")
    with pytest.raises(InputError, match="without a mask"):
        read(retinas, root=root, name="vessel")


def test_one_missing_mask_among_other_names_is_named(retinas):
    (retinas / "test/1st_manual/07_manual1.gif").unlink()
    with pytest.raises(InputError, match=r"^Images without a mask: \S*07_test\.tif\.$"):
        read(retinas, name="vessel", masks="1st_manual")


def test_names_with_different_numbers_are_no_pair(tmp_path):
    save_pairs(tmp_path, 5, "images/patient1_{}.png", "masks/patient2_{}.png")
    with pytest.raises(InputError, match=r"without a mask.*`mask_pattern`"):
        read(tmp_path, name="wound")


def test_a_pattern_chooses_among_masks_or_joins_them(tmp_path):
    save_pairs(tmp_path, 10, mask="masks/{}_first.png")
    save_pairs(tmp_path, 10, mask="masks/{}_second.png", pixels=~WHITE)
    first = read(tmp_path, name="wound", mask_pattern="(.*)_first")
    assert all(np.array_equal(decode(sample)[1], MASK) for sample in everything(first))
    assert "Not read" in first.warnings[0] and "0_second.png" in first.warnings[0]
    both = read(tmp_path, name="wound", mask_pattern=r"\d+")
    assert all(decode(sample)[1].all() for sample in everything(both))
    assert "joined" in both.warnings[0]
    with pytest.raises(InputError, match="`mask_pattern` fits none of"):
        read(tmp_path, name="wound", mask_pattern=r"(.*)_first\.png")


def read_csv(root, *lines, **settings):
    (root / "list.csv").write_text("\n".join(lines))
    return read(root, preset="csv", root="list.csv", **settings)


def test_a_csv_saved_on_windows_gives_the_same_task(tmp_path):
    save_pairs(tmp_path, 6)
    rows = [f"images/{n}.png,masks/{n}.png,p{n // 2},wound,a cut,wound {n}" for n in range(6)]
    clean = read_csv(
        tmp_path, "image,mask,group,name,definition,text", *rows, prompts={"basic": "text"}
    )
    assert sizes(clean) == [2, 2, 2]
    first = clean.splits["val"][0]
    assert (first.definition, first.prompts) == ("a cut", {"basic": (f"wound {first.image.stem}",)})
    typed = [row.replace(",", ";").replace("masks/", "Masks/").replace("/", "\\") for row in rows]
    header = "File;Mask;Patient ID;Target;Definition;Text"
    other = read_csv(
        tmp_path,
        "My scans",
        header,
        *typed[::-1],
        prompts={"basic": "text"},
        columns={"image": "file"},
    )
    assert ids(other) == ids(clean)
    assert fingerprint(everything(other)) == fingerprint(everything(clean))


def test_csv_splits_are_kept_and_rows_of_one_target_joined(tmp_path):
    save_pairs(tmp_path, 3)
    save(tmp_path / "rest.png", ~WHITE)
    rows = [
        f"images/{n}.png,masks/{n}.png,{split},p{n}"
        for n, split in enumerate(("Train", "valid", "test"))
    ]
    task = read_csv(
        tmp_path, "image,mask,split,group", *rows, "images/2.png,rest.png,test,p2", name="x"
    )
    assert [decode(each)[1].sum() for each in everything(task)] == [128, 128, 768]
    assert task.warnings == []


def test_a_row_that_is_also_held_out_is_left_out_and_a_shared_patient_refused(tmp_path):
    save_pairs(tmp_path, 4)
    rows = ["image,mask,split,patient"]
    for n, split in [(0, "train"), (1, "val"), (2, "test"), (2, "train")]:
        rows.append(f"images/{n}.png,masks/{n}.png,{split},p{n}")
    task = read_csv(tmp_path, *rows, name="x")
    assert ids(task)["train"] == ["images/0.png"] and ids(task)["test"] == ["images/2.png"]
    assert task.warnings[0].startswith("1 of the 2 train items are also in")
    with pytest.raises(InputError, match=r"Patients or groups are in more than one split.*: p2\."):
        read_csv(tmp_path, *rows, "images/3.png,masks/3.png,train,P2", name="x")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.png,,train,p", "line 3 has nothing under 'mask'"),
        ("b.png,m.png,fold 1,p", "line 3 has the split 'fold 1'"),
        ("a.png,n.png,train,q", "line 3 lists a.png again"),
        ("b.png,m.png,test,p", "Cannot find .*a.png"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_csv(tmp_path, "image,mask,split,group", "a.png,m.png,train,p", row, name="x")
