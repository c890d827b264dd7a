"""A fingerprint differs from the first release's only where that release misread a file."""

import nibabel
import numpy as np
import pytest

from tests.pictures import deep_png, deep_tiff
from tests.trainables.segmentation.data.generated import MASK, WHITE, noise, save
from trainables.hashing import digest, file_digest
from trainables.segmentation.data.pixels import fingerprint, load
from trainables.segmentation.data.sample import MaskFile, Sample


def sample(image, mask):
    return Sample(id="a", group="a", image=image, masks=(MaskFile(mask),))


def is_as_released(image, mask):
    unset = {"label": None, "known_labels": [], "threshold": None, "corner": None}
    masks = [{"path": [file_digest(mask)], **unset}]
    released = digest([{"image": [file_digest(image)], "masks": masks, "words": ["", "", {}]}])
    return fingerprint([sample(image, mask)]) == released


def write(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("writer", [deep_png, deep_tiff])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_deep_colour_gives_the_grey_copys_picture_and_new_keys(tmp_path, writer, channels):
    twelve_bits = noise(0).astype(np.uint16) * 16
    layers = np.dstack([twelve_bits] * channels)
    if channels != 3:
        layers[..., -1] = 65535
    grey, mask = save(tmp_path / "grey.png", twelve_bits), save(tmp_path / "mask.png", WHITE)
    colour = write(tmp_path / "colour", writer(layers))
    assert np.array_equal(load(sample(colour, mask), 16)[0], load(sample(grey, mask), 16)[0])
    assert is_as_released(grey, mask) and not is_as_released(colour, mask)


@pytest.mark.parametrize(
    ("channels", "was_read_rightly"),
    [
        ([MASK * 65535] * 3, True),
        ([np.where(MASK, 65535 - noise(0) * 12.0, noise(0) * 12.0)] * 3, True),
        ([MASK * 0] * 3 + [MASK * 65535], True),
        ([MASK] * 3, False),
        ([MASK * 0 + 4095, MASK * 255], False),
    ],
    ids=["white", "blurred", "black on clear", "ones", "faint alpha"],
)
def test_a_mask_in_deep_colour(tmp_path, channels, was_read_rightly):
    image, mask = save(tmp_path / "i.png"), write(tmp_path / "m.png", deep_png(np.dstack(channels)))
    expected = load(sample(image, save(tmp_path / "plain.png", WHITE)), 16)[1]
    assert np.array_equal(load(sample(image, mask), 16)[1], expected)
    assert is_as_released(image, mask) == was_read_rightly


def test_a_white_mask_that_pillow_garbles_gets_new_keys(tmp_path):
    planes = deep_tiff(np.dstack([MASK * 65535] * 3), planar=True)
    assert not is_as_released(save(tmp_path / "i.png"), write(tmp_path / "m.tif", planes))


def test_only_a_mask_that_is_turned_gets_new_keys(tmp_path):
    image, mask = save(tmp_path / "i.nii.gz"), save(tmp_path / "m.nii.gz", WHITE)
    for path in (image, mask):
        mirror = nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [31, 0, 0])
        flipped = nibabel.Nifti1Image(nibabel.load(path).get_fdata()[::-1], mirror)
        nibabel.save(flipped, path.with_name(f"flipped_{path.name}"))
    assert is_as_released(image, mask)
    assert is_as_released(tmp_path / "flipped_i.nii.gz", tmp_path / "flipped_m.nii.gz")
    assert not is_as_released(image, tmp_path / "flipped_m.nii.gz")
