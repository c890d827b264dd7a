import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.pictures import deep_png, deep_tiff
from trainables import InputError, file_digest
from trainables.vqa.data.images import ImageRef, image_digest, open_image


def test_the_digest_follows_the_content(write):
    first, other = write("a.png"), write("b.png")
    copy = write("c.png", first.read_bytes())
    a, b, c = (image_digest(ImageRef(path.name, path)) for path in (first, other, copy))
    assert a == c != b


def test_a_deep_scan_is_stretched_and_not_clipped(tmp_path):
    Image.fromarray(np.array([[1000, 2000, 4000]], np.uint16)).save(tmp_path / "scan.png")
    image = open_image(ImageRef("scan", tmp_path / "scan.png"))
    assert np.array(image).tolist() == [[[0] * 3, [85] * 3, [255] * 3]]


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (8, 4)).save(tmp_path / "photo.jpg", exif=exif)
    image = open_image(ImageRef("photo", tmp_path / "photo.jpg"))
    assert (image.size, image.mode) == ((4, 8), "RGB")


@pytest.mark.parametrize("kept", [0, 45])
def test_a_file_cut_short_is_named(write, kept):
    path = write("cut.png", write("whole.png").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"Cannot read the image .*cut\.png"):
        open_image(ImageRef("cut", path))


@pytest.mark.parametrize("writer", [deep_png, deep_tiff])
@pytest.mark.parametrize("alpha", [[], [65535]])
def test_deep_colour_is_stretched_on_one_scale(write, writer, alpha):
    layers = np.array([[[1000, 2000, 4000, *alpha], [2000, 2000, 2000, *alpha]]])
    image = open_image(ImageRef("scan", write("scan", writer(layers))))
    assert np.array(image).tolist() == [[[0, 85, 255], [85, 85, 85]]]


def test_only_deep_colour_gets_new_keys_in_a_file_or_in_parquet(write, read):
    deep, plain = write("deep.png", deep_png(np.array([[[0, 4000, 4000]]]))), write("plain.png")
    rows = [{"image": x.read_bytes(), "question": "Why?", "answer": "So"} for x in (deep, plain)]
    write("t.parquet", pd.DataFrame(rows).to_parquet())
    embedded = [item.image for item in read(file="t.parquet").splits["train"]]
    for images in (embedded, [ImageRef("deep", deep), ImageRef("plain", plain)]):
        digests = [image_digest(image) for image in images]
        assert digests == [f"{file_digest(deep)}-deep-colour", file_digest(plain)]
        assert open_image(images[0]).getpixel((0, 0)) == (0, 255, 255)
