from functools import partial

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tests.pictures import STORED, deep_png, deep_ppm, deep_tiff, exif
from trainables.data.images import correction, read_pixels

LAYERS = np.random.default_rng(0).integers(0, 4096, (24, 32, 4), np.uint16)
WRITERS = {
    "png": deep_png,
    "tiff": deep_tiff,
    "big-endian tiff": partial(deep_tiff, order=">"),
    "planar tiff": partial(deep_tiff, planar=True),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_every_bit_of_every_channel_is_read(writer, channels):
    file = WRITERS[writer](LAYERS[..., :channels])
    pixels = read_pixels(file)
    assert np.array_equal(pixels.values, LAYERS[..., 0] if channels == 2 else LAYERS[..., :3])
    assert np.array_equal(pixels.alpha, None if channels == 3 else LAYERS[..., channels - 1])
    assert correction(file) == "deep-colour"


def test_tiled_tiff_and_ppm():
    colours = LAYERS[..., :3].copy()
    tiled = imagecodecs.tiff_encode(colours, photometric="rgb", tile=(16, 16), compression="lzw")
    plain = b"P3 32 24 65535 " + " ".join(map(str, colours.ravel())).encode()
    big = imagecodecs.tiff_encode(colours, photometric="rgb", bigtiff=True)
    for file in (tiled, big, plain, deep_ppm(colours)):
        assert np.array_equal(read_pixels(file).values, colours)


@pytest.mark.parametrize("writer", WRITERS)
def test_deep_colour_is_turned_upright(writer):
    for orientation, stored in STORED.items():
        file = WRITERS[writer](stored(LAYERS), orientation)
        assert np.array_equal(read_pixels(file).values, LAYERS[..., :3]), orientation


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("kind", ["grey", "deep grey", "colour"])
def test_other_pictures_are_turned_upright(tmp_path, name, kind):
    shallow = (LAYERS // 16).astype(np.uint8)
    upright = {"grey": shallow[..., 0], "deep grey": LAYERS[..., 0], "colour": shallow[..., :3]}[
        kind
    ]
    for orientation, stored in STORED.items():
        Image.fromarray(stored(upright)).save(tmp_path / name, exif=exif(orientation))
        assert np.array_equal(read_pixels(tmp_path / name).values, upright), orientation
        was_scrambled = name == "a.tif" and kind != "colour" and orientation > 4
        assert correction(tmp_path / name) == ("transposed-tiff" if was_scrambled else "")
