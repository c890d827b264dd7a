"""What is said or refused when a sweep is planned, whatever its store holds."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from tests.pictures import exif
from tests.trainables.segmentation.data.generated import MASK, WHITE, noise, save, save_pairs
from trainables import InputError, Stage
from trainables.segmentation.data import checks
from trainables.segmentation.data.pixels import decode
from trainables.segmentation.data.source import Source
from trainables.segmentation.from_files import FileSegmentation
from trainables.segmentation.settings import Model, Prompts


def problem(root, **settings):
    return FileSegmentation(
        data_root=root,
        datasets={"scans": Source(name="lesion", **settings)},
        model=Model(size=16, widths=(4,)),
        prompts=Prompts(tier="basic"),
    )


def scan(name, background=50):
    """Bright on dark, with too few mid-tones to be told from a blurred mask by those."""
    return (np.where(MASK, 180, 0) + noise(name) / 255 * np.where(MASK, 75, background)).astype(
        "u1"
    )


COPIES = {
    "the same file": ("png", lambda image: image),
    "a JPEG": ("jpg", lambda image: image),
    "uncompressed colour": ("bmp", lambda image: np.dstack([image] * 3)),
    "16 bits": ("tif", lambda image: image.astype(np.uint16) * 16),
    "a cut-out": ("png", lambda image: image * MASK),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("background", [0, 50])
def test_one_scan_among_many_masks_is_refused(tmp_path, copy, background):
    suffix, convert = COPIES[copy]
    save_pairs(tmp_path, 3 * checks.SUSPECTS, mask=f"masks/{{}}.{suffix}")
    save(tmp_path / "images/5.png", scan(5, background))
    save(tmp_path / f"masks/5.{suffix}", convert(scan(5, background)), quality=90)
    with pytest.raises(InputError, match=rf"5\.{suffix} is not a mask: it shows the same picture"):
        problem(tmp_path).needs("scans", "train", 0)


def test_another_scan_is_no_mask_either(tmp_path):
    save_pairs(tmp_path, pixels=scan(0))
    with pytest.raises(InputError, match="may be a picture and not a mask"):
        problem(tmp_path).notes(["scans"])


def test_a_threshold_lets_a_scan_be_its_own_mask_with_a_note(tmp_path):
    for number in range(10):
        for folder in ("images", "masks"):
            save(tmp_path / folder / f"{number}.png", scan(number))
    (note,) = problem(tmp_path, threshold=127).notes(["scans"])
    assert note.startswith("scans: Masks that are copies of their images: 0.png")


@pytest.mark.parametrize(("suffix", "blur"), [("jpg", 0), ("png", 1), ("png", 2)])
def test_soft_masks_of_high_contrast_images_are_accepted(tmp_path, suffix, blur):
    for number in range(10):
        save(tmp_path / f"images/{number}.png", scan(number))
        soft = gaussian_filter(np.pad(WHITE[4:, :-3], ((0, 4), (3, 0))) | WHITE, blur)
        save(tmp_path / f"masks/{number}.{suffix}", soft, quality=30)
    assert problem(tmp_path).notes(["scans"]) == []


def test_masks_given_as_their_own_images_are_refused_but_blank_slices_are_not(tmp_path):
    save_pairs(tmp_path)
    for folder in ("images", "masks"):
        save(tmp_path / folder / "blank.png", 0 * WHITE)
    assert problem(tmp_path).describe_data(["scans"]) == [
        "scans: 9 train (the rest), 1 val (cut from train by image), "
        "1 test (cut from train by image)"
    ]
    save(tmp_path / "images/3.png", WHITE)
    with pytest.raises(InputError, match=r"3\.png is a copy of its image"):
        problem(tmp_path).notes(["scans"])


def masks_of(asked):
    return [decode(sample)[1] for split in asked._data("scans").splits.values() for sample in split]


@pytest.mark.parametrize(
    ("suffix", "inverted", "settings"),
    [
        ("png", ~WHITE, {}),
        ("png", ~MASK, {}),
        ("png", (~MASK).astype(np.uint8), {}),
        ("png", np.dstack([~WHITE] * 3), {}),
        ("jpg", ~WHITE, {}),
        ("png", np.where(MASK, 40, 230).astype(np.uint8), {"threshold": 127}),
    ],
)
def test_a_black_object_on_white_is_refused_until_the_study_decides(
    tmp_path, suffix, inverted, settings
):
    save_pairs(tmp_path, mask=f"masks/{{}}.{suffix}", pixels=inverted)
    with pytest.raises(InputError, match=r"black object on white\. Set `foreground: black`"):
        problem(tmp_path, **settings).needs("scans", "train", 0)
    black, white = (problem(tmp_path, foreground=each, **settings) for each in ("black", "white"))
    assert all((mask == MASK).all() for mask in masks_of(black))
    assert all((mask != MASK).all() for mask in masks_of(white))
    assert black.pairs("scans", "test").identity != white.pairs("scans", "test").identity


def test_one_inverted_split_is_refused_and_a_few_large_targets_are_not(tmp_path):
    save_pairs(tmp_path / "train", 20)
    save_pairs(tmp_path / "train", 3, pixels=~WHITE)
    save_pairs(tmp_path / "test", 3)
    unsaid, said = problem(tmp_path), problem(tmp_path, foreground="white")
    assert unsaid.pairs("scans", "test").identity == said.pairs("scans", "test").identity
    save_pairs(tmp_path / "test", 3, pixels=~WHITE)
    with pytest.raises(InputError, match=r"test/masks/\d\.png look like a black object"):
        problem(tmp_path).notes(["scans"])


def test_an_exif_tag_that_the_mask_lacks_is_refused_until_the_study_decides(tmp_path):
    save_pairs(tmp_path, image="images/{}.jpg")
    save(tmp_path / "images/3.jpg", exif=exif(3))
    with pytest.raises(InputError, match=r"EXIF tag turns .*3\.jpg, but not its mask.*drawn_on"):
        problem(tmp_path).notes(["scans"])
    for drawn_on, count in [("shown", 0), ("stored", 1)]:
        masks = masks_of(problem(tmp_path, drawn_on=drawn_on))
        assert sum((mask == MASK[::-1, ::-1]).all() for mask in masks) == count
    save(tmp_path / "masks/3.png", Image.fromarray(WHITE), exif=exif(3))
    assert problem(tmp_path).notes(["scans"]) == []


def test_after_a_quarter_turn_an_oblong_masks_shape_decides(tmp_path):
    save_pairs(tmp_path, image="images/{}.jpg")
    save(tmp_path / "images/3.jpg", exif=exif(6))
    with pytest.raises(InputError, match="drawn_on"):
        masks_of(problem(tmp_path))
    turned = np.rot90(MASK, -1)
    assert any(
        np.array_equal(mask, turned) for mask in masks_of(problem(tmp_path, drawn_on="stored"))
    )
    save(tmp_path / "masks/3.png", turned)
    assert any(np.array_equal(mask, turned) for mask in masks_of(problem(tmp_path)))


@pytest.fixture
def mostly_empty(tmp_path):
    """Four test masks in five are empty, and no other mask is."""
    for split, first in (("train", 0), ("test", 16)):
        save_pairs(tmp_path / split, 4, first=first)
    save_pairs(tmp_path / "test", 16, pixels=0 * WHITE)
    return problem(tmp_path)


FULL = 100 * 2 * 48 / (48 + 256)  # The Dice of all 16 x 16 pixels, on a mask of 48.


@pytest.mark.parametrize(
    ("logit", "expected"),
    [
        (-1, {"dice": 80, "dice_non_empty": 0, "false_alarms": 0}),
        (1, {"dice": 0.2 * FULL, "dice_non_empty": FULL, "false_alarms": 100}),
    ],
)
def test_blank_and_full_predictions_on_mostly_empty_masks(bench, mostly_empty, logit, expected):
    def metrics(split):
        learner = mostly_empty.load(bench.stage(mostly_empty, "scans", split), {})
        learner.model.forward = lambda images, tokens: 0 * images[:, 0] + logit
        return learner.evaluate(split)

    assert metrics("test") == pytest.approx(expected)
    assert list(metrics("val")) == ["dice"]


def test_what_a_blank_prediction_scores_is_noted_and_logged(mostly_empty, tmp_path, monkeypatch):
    (note,) = mostly_empty.notes(["scans"])
    assert "16 of the 20 test masks are empty, so a blank prediction scores 80.0 Dice" in note
    stage = Stage(mostly_empty, "", 0, "cpu", {})
    mostly_empty.pairs("scans", "test").run(stage, tmp_path)
    assert stage.log == {"empty_masks": 16, "blank_prediction_dice": 80}

    monkeypatch.setattr(checks, "MAX_COUNTED", 10)
    (note,) = mostly_empty.notes(["scans"])
    assert "of 10 masks drawn from the 20 test masks" in note and "scores about" in note
