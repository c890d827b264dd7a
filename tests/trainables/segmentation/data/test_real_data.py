"""Against values that were measured on the real data without these readers."""

import numpy as np
import pytest
from PIL import Image

from tests.real_data import real_data
from tests.trainables.segmentation.data.generated import everything, groups_are_whole, read, sizes
from trainables.segmentation.data.pixels import decode, fingerprint, load


@pytest.mark.parametrize(
    ("preset", "root", "targets", "pairs", "groups", "foreground", "mean_mask_dice"),
    [
        ("kvasir_seg", "kvasir-seg", [], 360, 360, 0.1616, 0.0687),
        ("isic", "isic-2018", [], 360, 278, 0.2663, 0.6630),
        ("busi", "busi", [], 360, 360, 0.0735, 0.1694),
        ("camus", "camus", ["myocardium"], 360, 90, 0.0924, 0.4586),
        ("covid_cxr", "cxr-covid", ["Right Lung"], 43, None, 0.1895, 0.8169),
    ],
)
def test_reference_values(preset, root, targets, pairs, groups, foreground, mean_mask_dice):
    task = read(real_data("seg"), preset=preset, root=root, targets=targets)
    samples = everything(task)
    assert (len(samples), task.warnings) == (pairs, [])
    assert groups in (None, len({sample.group for sample in samples}))
    assert groups_are_whole(task)
    assert all(sample.name and sample.definition for sample in samples)
    assert np.mean([decode(each)[1].mean() for each in samples]) == pytest.approx(
        foreground, abs=6e-5
    )
    masks = np.array([load(sample, 224)[1] for sample in samples])
    mean = masks.mean(0) >= 0.5
    total = masks.sum((1, 2)) + mean.sum()
    dice = np.where(total, 2 * (masks & mean).sum((1, 2)) / total.clip(1), 1)
    assert dice.mean() == pytest.approx(mean_mask_dice, abs=6e-5)


def test_placed_crops_equal_the_full_frame_masks():
    root = real_data("seg") / "cxr-covid"
    samples = everything(read(root, preset="covid_cxr"))
    assert (len(samples), len({sample.group for sample in samples})) == (267, 37)
    for sample in samples:
        name = sample.name.replace(" ", "_").replace("nasogastric", "nosogastric")
        with Image.open(root / "masks_fullframe" / f"{sample.image.stem}_{name}.png") as full:
            assert np.array_equal(decode(sample)[1], np.asarray(full) > 127)
        assert sample.definition


def test_camus_keeps_its_official_split_and_has_the_atrium_below_the_ventricle():
    task = read(real_data("seg"), preset="camus", root="camus")
    assert sizes(task) == [840, 120, 120]
    cavity, _, atrium = (np.nonzero(decode(each)[1])[0].mean() for each in task.splits["val"][:3])
    assert cavity < atrium


@pytest.mark.parametrize(
    ("preset", "root", "folder", "sample_id", "basic"),
    [
        ("kvasir_seg", "kvasir-seg", "kvasir_polyp", "cju5bmhdcafs909878qfzrqzi", "polyp"),
        ("busi", "busi", "busi", "benign (103)", "Tumor in the breast ultrasound image."),
    ],
)
def test_medvlsm_over_a_native_download(preset, root, folder, sample_id, basic):
    annotations = f"medvlsm-anns/{folder}/anns"
    task = read(
        real_data("seg"), preset=preset, root=root, annotations=annotations, prompts={"basic": "p1"}
    )
    assert sizes(task) == [280, 40, 40]
    assert {each.id: each.prompts for each in task.splits["val"]}[sample_id] == {"basic": (basic,)}


@pytest.mark.parametrize(
    ("preset", "root", "folder"),
    [("kvasir_seg", "kvasir-seg", "kvasir_polyp"), ("busi", "busi", "busi")],
)
def test_a_download_unpacked_into_medvlsms_folder(tmp_path, preset, root, folder):
    data, annotations = real_data("seg"), f"medvlsm-anns/{folder}/anns"
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "anns").symlink_to(data / annotations)
    (tmp_path / folder / "download").symlink_to(data / root)
    task = read(tmp_path, preset="medvlsm", root=folder)
    expected = read(data, preset=preset, root=root, annotations=annotations)
    assert sizes(task) == [280, 40, 40]
    assert fingerprint(task.splits["test"]) == fingerprint(expected.splits["test"])
