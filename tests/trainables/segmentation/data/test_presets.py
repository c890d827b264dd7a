"""Each public layout, in generated files."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco

from orchestrator.study import load_study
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
from trainables.segmentation.data.task import read_task
from trainables.settings import InputError


def all_masks_are(task, expected):
    return all(np.array_equal(decode(sample)[1], expected) for sample in everything(task))


def test_kvasir_from_its_own_folder_or_the_one_above(tmp_path):
    save_pairs(tmp_path / "Kvasir-SEG", 10, "images/{}.jpg", "masks/{}.jpg")
    task = read(tmp_path, preset="kvasir_seg")
    assert ids(task) == ids(read(tmp_path, preset="kvasir_seg", root="Kvasir-SEG"))
    assert sizes(task) == [8, 1, 1]
    assert all_masks_are(task, MASK)
    assert task.splits["val"][0].name == "polyp"


def test_busi_joins_masks_and_keeps_empty_ones(tmp_path):
    save_pairs(tmp_path / "benign", 4, "benign ({}).png", "benign ({})_mask.png")
    save_pairs(tmp_path / "normal", 1, "normal ({}).png", "normal ({})_mask.png", WHITE * 0)
    save(tmp_path / "benign/benign (1)_mask_1.png", ~MASK)
    areas = {each.id: decode(each)[1].sum() for each in everything(read(tmp_path, preset="busi"))}
    assert [areas[name] for name in ("benign (0)", "benign (1)", "normal (0)")] == [128, 768, 0]


@pytest.mark.parametrize(
    ("images", "masks", "parts", "expected"),
    [
        (
            "ISBI2016_ISIC_Part1_%s_Data/ISIC_{}.jpg",
            "ISBI2016_ISIC_Part1_%s_GroundTruth/ISIC_{}_Segmentation.png",
            {"Training": 10, "Test": 3},
            [9, 1, 3],
        ),
        (
            "ISIC2018_Task1-2_%s_Input/ISIC_{}.jpg",
            "ISIC2018_Task1_%s_GroundTruth/ISIC_{}_segmentation.png",
            {"Training": 4, "Validation": 2, "Test": 3},
            [4, 2, 3],
        ),
    ],
)
def test_isic_challenges_keep_their_official_splits(tmp_path, images, masks, parts, expected):
    for hundred, (part, count) in enumerate(parts.items()):
        save_pairs(tmp_path, count, images % part, masks % part, first=100 * hundred)
    save(tmp_path / "ISIC_0_superpixels.png")
    task = read(tmp_path, preset="isic")
    assert (sizes(task), task.warnings) == (expected, [])


def test_ham10000_is_split_by_lesion(tmp_path):
    save_pairs(tmp_path, 12, "HAM10000_images_part_1/ISIC_{}.jpg", "m/ISIC_{}_segmentation.png")
    with pytest.raises(InputError, match=r"no row of a HAM10000_metadata\.csv"):
        read(tmp_path, preset="isic")
    rows = "".join(f"HAM_{number // 3},ISIC_{number}\n" for number in range(12))
    (tmp_path / "HAM10000_metadata").write_text("lesion_id,image_id\n" + rows)
    task = read(tmp_path, preset="isic")
    assert (sizes(task), task.warnings) == ([6, 3, 3], [])


def save_camus(folder, count, suffix):
    frame = "patient{0:04}/patient{0:04}_2CH_ED"
    save_pairs(folder, count, frame + suffix, f"{frame}_gt{suffix}", LABELS, first=1)


def test_camus_nifti_follows_the_lists(tmp_path):
    save_camus(tmp_path / "database_nifti", 3, ".nii.gz")
    save(tmp_path / "database_nifti/patient0001/patient0001_2CH_half_sequence_gt.nii.gz")
    for part, number in (("training", 2), ("validation", 3), ("testing", 1)):
        (tmp_path / f"subgroup_{part}.txt").write_text(f"patient000{number}\r\n\r\n")
    task = read(tmp_path, preset="camus", targets=["Myocardium"])
    assert [each.group for each in everything(task)] == [
        "patient0002",
        "patient0003",
        "patient0001",
    ]
    assert all_masks_are(task, LABELS == 2)
    (tmp_path / "subgroup_testing.txt").write_text("patient0001\npatient0009")
    with pytest.raises(InputError, match=r"no files in .*patient0009"):
        read(tmp_path, preset="camus")
    (tmp_path / "subgroup_testing.txt").write_text("")
    with pytest.raises(InputError, match="none for patient0001"):
        read(tmp_path, preset="camus")


def test_camus_mhd_tells_its_two_patient0001_apart(tmp_path):
    save_camus(tmp_path / "training", 4, ".mhd")
    save_camus(tmp_path / "testing", 2, ".mhd")
    task = read(tmp_path, preset="camus", targets=["left atrium cavity"])
    assert (sizes(task), task.warnings) == ([3, 1, 2], [])
    assert all_masks_are(task, LABELS == 3)

    before = fingerprint(task.splits["test"])
    raw = tmp_path / "testing/patient0001/patient0001_2CH_ED_gt.raw"
    raw.write_bytes(WHITE.tobytes())
    assert fingerprint(task.splits["test"]) != before
    raw.unlink()
    with pytest.raises(InputError, match=r"Cannot find .*_gt\.raw"):
        read(tmp_path, preset="camus")
    for mask in tmp_path.glob("testing/*/*_gt.mhd"):
        mask.unlink()
    assert "testing folder has no masks" in read(tmp_path, preset="camus").warnings[0]


def test_covid_crops_are_placed_and_joined(tmp_path):
    save(tmp_path / "masks/half.png", np.full((8, 8, 4), (0, 0, 90, 255), np.uint8))
    rows, patients = ["Template Name,Filename,Image,Mask,Top,Left"], ["patientid,filename"]
    for n in range(6):
        save(tmp_path / "images" / (f"x{n}.jpg" if n else "hash0.jpg"))
        rows += [f"Left Lung,x{n}.jpg,images/hash{n}.jpg,masks/half.png,8,{x}" for x in (0, 8)]
        patients.append(f"{n // 2},x{n}.jpg")
    rows += ["Airways,x0.jpg,,masks/gone.png,0,0", "Airways,nobody.jpg,,masks/half.png,0,0"]
    (tmp_path / "structure.csv").write_text("\n".join(rows))
    (tmp_path / "metadata.csv").write_text("\n".join(patients))
    task = read(tmp_path, preset="covid_cxr")
    assert sizes(task) == [2, 2, 2]
    assert all_masks_are(task, MASK)
    assert "nobody.jpg" in task.warnings[0] and "masks/gone.png" in task.warnings[1]


def save_chexlocalize(root):
    def runs(mask):
        counts = coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        return {"size": mask.shape, "counts": counts}

    (root / "CheXlocalize").mkdir()
    findings = {"Airspace Opacity": runs(MASK), "Edema": runs(MASK), "Lung Lesion": runs(MASK * 0)}
    for part, patients in (("val", (1, 2, 3)), ("test", (4,))):
        for patient in patients:
            save(root / f"CheXpert/{part}/patient{patient}/study1/view1_frontal.jpg")
        listed = {f"patient{patient}_study1_view1_frontal": findings for patient in patients}
        (root / f"CheXlocalize/gt_segmentations_{part}.json").write_text(json.dumps(listed))


def test_chexlocalize_has_a_sample_for_each_finding_shown(tmp_path):
    save_chexlocalize(tmp_path)
    task = read(tmp_path, preset="chexlocalize")
    assert sizes(task) == [4, 2, 2]
    assert groups_are_whole(task)
    assert [each.name for each in task.splits["test"]] == ["airspace opacity", "edema"]
    assert all_masks_are(task, MASK)
    task.splits["test"][0].image.unlink()
    with pytest.raises(InputError, match=r"Cannot find .*test/patient4/study1/view1_frontal\.jpg"):
        read(tmp_path, preset="chexlocalize")
    (tmp_path / "CheXlocalize/gt_segmentations_val.json").write_text('{"a": {"img_size": [1, 1]}}')
    with pytest.raises(InputError, match=r"val\.json is not of the form"):
        read(tmp_path, preset="chexlocalize")


def save_annotations(folder, image, mask, numbers=((1,), (2,), (4,))):
    folder.mkdir(parents=True)
    prompts = {"p0": "", "p1": "one", "p2": ["two", "deux"]}
    for split, listed in zip(("train", "val", "test"), numbers, strict=True):
        rows = [
            {"img_name": image.format(n), "mask_name": mask.format(n), "prompts": prompts}
            for n in listed
        ]
        (folder / f"{split}.json").write_text(json.dumps(rows))


CHEST = "patient{}_study1_view1_frontal"


@pytest.mark.parametrize(
    ("root", "image", "mask", "name"),
    [
        ("kvasir_polyp", "c{}.jpg", "c{}.jpg", "polyp"),
        ("isic", "ISIC_{}.jpg", "ISIC_{}_Segmentation.png", "skin lesion"),
        ("busi", "{}_benign.png", "{}_benign.png", "breast tumor"),
        ("chexlocalize", f"{CHEST}.jpg", f"{CHEST}_airspace_opacity.png", "airspace opacity"),
    ],
)
def test_medvlsm_in_its_own_layout(tmp_path, root, image, mask, name):
    save_pairs(tmp_path / root, 5, f"images/{image}", f"masks/{mask}")
    save_annotations(tmp_path / root / "anns", image, mask)
    task = read(tmp_path, preset="medvlsm", root=root, prompts={"basic": "p1", "medical": "p2"})
    (sample,) = task.splits["test"]
    assert (sample.name, sample.image.name) == (name, image.format(4))
    assert sample.prompts == {"basic": ("one",), "medical": ("two", "deux")}
    assert all_masks_are(task, MASK)
    with pytest.raises(InputError, match=r"record 1 has no prompt 'p9'\..* p0, p1, p2"):
        read(tmp_path, preset="medvlsm", root=root, prompts={"basic": "p9"})


def test_medvlsm_camus_reads_val_from_train_and_test_from_test(tmp_path):
    image, mask = "patient{}_2CH_ED.png", "mask_2/patient{}_2CH_ED_gt.png"
    for part in ("train", "test"):
        save_pairs(tmp_path, 3, f"images/{part}/{image}", f"masks/{part}/{mask}")
    save_annotations(tmp_path / "anns", image, mask, ((2,), (1,), (1,)))
    task = read(tmp_path, preset="medvlsm")
    assert [each.image.parent.name for each in everything(task)] == ["train", "train", "test"]
    assert ({each.name for each in everything(task)}, task.warnings) == ({"myocardium"}, [])


def test_medvlsm_repeats_are_counted_and_warned_of(tmp_path):
    save_pairs(tmp_path, 4)
    save_annotations(tmp_path / "anns", "{}.png", "{}.png", ((0, 0, 1), (2,), (1, 3)))
    assert read(tmp_path, preset="medvlsm", name="x", expect={"train": 3}).warnings == [
        "Listed more than once in train: 0.",
        "1 of the 3 train items are also in val or test: 1. Published splits are kept as they are.",
    ]


def test_medvlsm_over_chexlocalize(tmp_path):
    save_chexlocalize(tmp_path)
    save_annotations(tmp_path / "anns", f"{CHEST}.jpg", f"{CHEST}_airspace_opacity.png")
    task = read(tmp_path, preset="chexlocalize", annotations="anns")
    assert [each.group for each in everything(task)] == ["patient1", "patient2", "patient4"]
    assert all_masks_are(task, MASK)
    save_annotations(tmp_path / "other", f"{CHEST}.jpg", f"{CHEST}_lung_lesion.png")
    with pytest.raises(InputError, match=r"not found in .*lung lesion"):
        read(tmp_path, preset="chexlocalize", annotations="other")


def test_seg_downloads_reads_all_five_downloads_and_seg_paper_says_what_camus_lacks(tmp_path):
    save_pairs(tmp_path / "kvasir_polyp/Kvasir-SEG", 5, "images/c{}.jpg", "masks/c{}.jpg")
    isic = "ISBI2016_ISIC_Part1_Training_"
    mask = "ISIC_{}_Segmentation.png"
    save_pairs(tmp_path / "isic", 5, f"{isic}Data/ISIC_{{}}.jpg", f"{isic}GroundTruth/{mask}")
    save_pairs(tmp_path / "busi/BUSI/benign", 5, "benign ({}).png", "benign ({})_mask.png")
    (tmp_path / "chexlocalize").mkdir()
    save_chexlocalize(tmp_path / "chexlocalize")
    for patient in range(10):
        save(tmp_path / f"camus/patient{patient}_2CH_ED.nii.gz")
        save(tmp_path / f"camus/patient{patient}_2CH_ED_gt.nii.gz", LABELS)
    for root, names in {
        "kvasir_polyp": ("c{}.jpg", "c{}.jpg"),
        "isic": ("ISIC_{}.jpg", mask),
        "busi": ("{}_benign.png", "{}_benign.png"),
        "chexlocalize": (f"{CHEST}.jpg", f"{CHEST}_airspace_opacity.png"),
        "camus": ("patient{}_2CH_ED.png", "mask_2/patient{}_2CH_ED_gt.png"),
    }.items():
        save_annotations(tmp_path / root / "anns", *names)

    def read_as_in(study, task):
        source = load_study([f"study={study}"]).problem.datasets[task]
        prompts = dict.fromkeys(source.prompts, "p1")
        return read_task(replace(source, expect={}, prompts=prompts), tmp_path, 0)

    for task in ("kvasir", "isic", "busi", "cxr"):
        found = read_as_in("seg_paper", task)
        assert sizes(found) == [1, 1, 1] and all_masks_are(found, MASK)
        assert found.splits["test"][0].prompts["visual"] == ("one",)
    assert sizes(read_as_in("seg_downloads", "camus")) == [24, 3, 3]
    with pytest.raises(InputError, match=r"need converted pictures.*study=seg_downloads"):
        read_as_in("seg_paper", "camus")
    shutil.rmtree(tmp_path / "busi/BUSI")
    with pytest.raises(InputError, match="Unpack the data set's download into it"):
        read_as_in("seg_paper", "busi")
