import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from tests.trainables.segmentation.data.generated import LABELS, MASK, WHITE, noise, save
from trainables.segmentation.data.pixels import decode, load
from trainables.segmentation.data.sample import MaskFile, RunLengths, Sample
from trainables.settings import InputError

BLACK, OPAQUE = np.zeros_like(WHITE), np.full_like(WHITE, 255)


def sample(tmp_path, mask=WHITE, file="m.png", image=None, **reading):
    masks = (MaskFile(save(tmp_path / file, mask), **reading),)
    return Sample(id="a", group="a", image=image or save(tmp_path / "i.png"), masks=masks)


def with_palette(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


MASKS = {
    "grey.png": WHITE,
    "one_bit.png": MASK,
    "zero_one.png": MASK.astype(np.uint8),
    "sixteen_bit.png": MASK.astype(np.uint16) * 256,
    "float.tif": MASK.astype(np.float32),
    "lossy.jpg": np.dstack([WHITE] * 3),
    "blurred.png": np.where(MASK, 255 - noise(0) // 20, noise(0) // 20),
    "dark_blue.png": np.dstack([BLACK, BLACK, WHITE // 2]),
    "opaque.png": np.dstack([WHITE, WHITE, WHITE, OPAQUE]),
    "white_on_clear.png": np.dstack([OPAQUE, OPAQUE, OPAQUE, WHITE]),
    "black_on_clear.png": np.dstack([~WHITE, ~WHITE, ~WHITE, WHITE]),
    "reversed.png": with_palette(~WHITE, [[255 - index] * 3 for index in range(256)]),
    "blank_palette.png": with_palette(MASK.astype(np.uint8), [[0] * 3] * 256),
    "volume.nii.gz": MASK,
    "volume.mhd": WHITE,
}


@pytest.mark.parametrize("file", MASKS)
def test_every_encoding_gives_the_same_mask(tmp_path, file):
    assert np.array_equal(decode(sample(tmp_path, MASKS[file], file))[1], MASK)


@pytest.mark.parametrize("file", ["m.png", "m.jpg"])
def test_empty_and_full_masks_stay_so(tmp_path, file):
    assert not load(sample(tmp_path, BLACK, file), 8)[1].any()
    assert load(sample(tmp_path, OPAQUE, file), 8)[1].all()


@pytest.mark.parametrize(
    ("file", "pixels"),
    [
        ("labels.png", LABELS),
        ("spread_labels.png", LABELS * 85),
        ("spread_labels.jpg", LABELS * 85),
        ("faint.jpg", WHITE // 20),
        ("two_colours.png", np.dstack([WHITE, ~WHITE, BLACK])),
        ("photograph.png", gaussian_filter(noise(0), 1)),
    ],
)
def test_an_unclear_mask_is_refused(tmp_path, file, pixels):
    with pytest.raises(InputError, match=f"{file} holds .*labels.*threshold"):
        load(sample(tmp_path, pixels, file), 8)


def test_labels_and_thresholds_settle_it(tmp_path):
    painted = with_palette(LABELS, [[0, 0, 0], [128, 0, 0], [0, 128, 0], [0, 0, 128]])
    for pixels in (LABELS, np.dstack([LABELS] * 3), painted):
        mask = decode(sample(tmp_path, pixels, label=2, known_labels=(1, 2, 3)))[1]
        assert np.array_equal(mask, LABELS == 2)
    assert np.array_equal(decode(sample(tmp_path, LABELS, threshold=0))[1], LABELS > 0)
    with pytest.raises(InputError, match=r"values 0, 255, but the set's labels are \[1\]"):
        decode(sample(tmp_path, WHITE, label=1, known_labels=(1,)))


@pytest.mark.parametrize(
    ("file", "pixels"),
    [
        ("twelve_bit.png", noise(0).astype(np.uint16) * 16),
        ("unit.tif", noise(0).astype(np.float32) / 255),
        ("signed.nii.gz", noise(0) * 4.0 - 1000),
        ("alpha.png", np.dstack([noise(0)] * 3 + [WHITE])),
    ],
)
def test_images_keep_their_contrast(tmp_path, file, pixels):
    expected = load(sample(tmp_path, image=save(tmp_path / "plain.png", noise(0))), 16)[0]
    image, mask = load(sample(tmp_path, image=save(tmp_path / file, pixels)), 16)
    assert (image.dtype, image.shape, mask.dtype, mask.shape) == (
        np.uint8,
        (16, 16, 3),
        bool,
        (16, 16),
    )
    assert np.abs(image.astype(int) - expected).max() <= 1


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = save(tmp_path / "phone.jpg", np.rot90(WHITE), exif=exif)
    assert np.array_equal(decode(sample(tmp_path, image=image))[0] > 127, MASK)
    with pytest.raises(InputError, match=r"m.png is 24x32.*32x24.*phone.jpg.*EXIF"):
        decode(sample(tmp_path, np.rot90(WHITE), image=image))


def test_a_crop_must_lie_inside_its_image(tmp_path):
    with pytest.raises(InputError, match=r"m\.png is 32x24"):
        decode(sample(tmp_path, corner=(1, 0)))


def test_a_single_pixel_survives_shrinking(tmp_path):
    dot = BLACK.copy()
    dot[23, 0] = 255
    assert np.argwhere(load(sample(tmp_path, dot), 4)[1]).tolist() == [[3, 0]]


@pytest.mark.parametrize("file", ["i.png", "i.jpg", "i.nii.gz", "i.mhd"])
def test_a_damaged_file_is_named(tmp_path, file):
    image = save(tmp_path / file)
    data = image.with_suffix(".raw") if file == "i.mhd" else image
    data.write_bytes(data.read_bytes()[:300])
    with pytest.raises(InputError, match=f"Cannot read .*{file}"):
        load(sample(tmp_path, image=image), 8)


def test_stacks_are_refused(tmp_path):
    pages = save(tmp_path / "i.tif", save_all=True, append_images=[Image.fromarray(WHITE)])
    for image in (pages, save(tmp_path / "i.nii.gz", np.stack([WHITE] * 3))):
        with pytest.raises(InputError, match="only 2-D"):
            load(sample(tmp_path, image=image), 8)


def test_run_lengths_go_down_the_columns_and_must_fill_the_mask(tmp_path):
    def expand(counts):
        masks = (RunLengths(tmp_path / "gt.json", (2, 3), counts),)
        image = save(tmp_path / "i.png", BLACK[:2, :3])
        return decode(Sample(id="a", group="a", image=image, masks=masks))[1]

    assert expand("123").tolist() == [[0, 1, 0], [1, 0, 0]]
    for damaged in ("121", "129"):
        with pytest.raises(InputError, match=r"gt\.json do not add up"):
            expand(damaged)
