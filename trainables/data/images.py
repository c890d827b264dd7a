"""Decode a picture at its full depth, the way up that a viewer shows it, and reduce it to 8 bits.

Pillow reads nearly everything, but it keeps only the high byte of 16-bit colour, which turns a
12-bit camera's picture black. Such files go to imagecodecs.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from trainables.settings import InputError

File = Path | bytes

UPRIGHT = 1
ORIENTATIONS = range(1, 9)
"""EXIF's numbers for the eight ways to flip and transpose a picture."""


class Pixels(NamedTuple):
    values: np.ndarray
    """[height, width] for grey, or [height, width, 3], in the file's own type of number."""
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None
    """Each pixel's place in the palette, if the file has one."""
    has_more_frames: bool = False


@contextmanager
def reading(what: File | str) -> Iterator[None]:
    """Name a file in any error. Each decoder has errors of its own for a damaged one."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        name = "a picture in the table" if isinstance(what, bytes) else what
        raise InputError(f"Cannot read {name}: {error}") from error


def read_pixels(file: File) -> Pixels:
    """The first frame of a file. Call it, like the other readers here, under `reading`."""
    if is_deep_colour(file):
        return _read_deep_colour(file if isinstance(file, bytes) else file.read_bytes())
    return read_with_pillow(file)


def read_with_pillow(file: File) -> Pixels:
    """The same as `read_pixels`, except that it cuts deep colour down to 8 bits."""
    # Given a path, Pillow would map the file into memory, and scramble some rotated TIFFs.
    with _open(file) as stream, _identify(stream) as opened:
        # A camera's MPO file is a JPEG followed by its previews.
        has_more_frames = getattr(opened, "is_animated", False) and opened.format != "MPO"
        picture = ImageOps.exif_transpose(opened)
    indices = np.asarray(picture) if picture.mode == "P" else None
    if picture.mode in ("L", "F") or picture.mode.startswith("I"):
        return Pixels(np.asarray(picture), None, None, has_more_frames)
    if not picture.has_transparency_data:
        return Pixels(np.asarray(picture.convert("RGB")), None, indices, has_more_frames)
    layers = np.asarray(picture.convert("RGBA"))
    return Pixels(layers[..., :3], layers[..., 3], indices, has_more_frames)


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Keep values that are whole and fit a byte. Stretch others over 0 to 255."""
    if values.dtype == np.uint8:
        return values
    values = values.astype(np.float64)
    low, high = values.min(), values.max()
    if low < 0 or high > 255 or (values % 1).any():
        values = (values - low) * 255 / ((high - low) or 1)
    return values.round().astype(np.uint8)


def stretch_to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Stretch any deeper picture over 0 to 255. Clipping would turn a 12-bit scan white.

    Unlike `to_eight_bits`, it also stretches values that would fit a byte, and it rounds in
    float32. Stores hold results from both, so neither can take the other's place.
    """
    if values.dtype == np.uint8:
        return values
    # The channels lie side by side, so that they share one scale and colours keep their hue.
    flat = Image.fromarray(values.reshape(len(values), -1).astype(np.float32))
    low, high = flat.getextrema()
    scale = 255 / ((high - low) or 1)  # type: ignore[operator]
    stretched = flat.point(lambda value: (value - low) * scale + 0.5)
    return np.asarray(stretched.convert("L")).reshape(values.shape)


def turn(values: np.ndarray, orientation: int) -> np.ndarray:
    """Flip and transpose an array's first two axes, as an EXIF orientation asks."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    return np.ascontiguousarray(values)


def exif_orientation(file: File) -> int:
    """The orientation that a file's header gives. No pixel is decoded."""
    with _open(file) as stream:
        if _is_tiff(stream):
            return _tiff_tags(stream).get(Tag.Orientation, UPRIGHT)
        with _identify(stream) as opened:
            # Without this test, Pillow decodes a whole PNG in search of a tag at its end.
            if "exif" not in opened.info:
                return UPRIGHT
            return opened.getexif().get(Tag.Orientation, UPRIGHT)


def correction(file: File) -> str:
    """How `read_pixels` departs from Pillow's reading of this file, or nothing if it does not.

    Stores hold results that were computed from Pillow's reading. This text joins the file's
    fingerprint, so that they are not reused, and is empty for other files, so that theirs are.
    Changing it moves keys. Only the header is read.
    """
    if is_deep_colour(file):
        return "deep-colour"
    if _is_scrambled_by_mapping(file):
        return "transposed-tiff"
    return ""


def is_deep_colour(file: File) -> bool:
    """Whether a file has several channels of more than 8 bits."""
    with _open(file) as stream:
        if _is_tiff(stream):
            tags = _tiff_tags(stream)
            is_grey_or_rgb = tags.get(Tag.PhotometricInterpretation) in (1, 2)
            has_channels = tags.get(Tag.SamplesPerPixel, 1) > 1
            return is_grey_or_rgb and has_channels and max(tags.get(Tag.BitsPerSample, [1])) > 8
        with suppress(Image.UnidentifiedImageError):
            opened = Image.open(stream, formats=["PNG", "PPM"])
            # What Pillow's decoder is told: a PNG's raw mode, or a PPM's and its value for white.
            stored: Any = opened.tile[0][3] if opened.tile else ""
            is_deep = ";16" in stored if isinstance(stored, str) else stored[-1] > 255
            return len(opened.getbands()) > 1 and is_deep
    return False


def _is_scrambled_by_mapping(file: File) -> bool:
    """Whether Pillow, given the path, would scramble this rotated and uncompressed TIFF.

    It maps such a file into memory with its upright size, and not with its stored one.
    """
    if isinstance(file, bytes):
        return False
    with _open(file) as stream:
        if not _is_tiff(stream) or exif_orientation(file) not in (5, 6, 7, 8):
            return False
        with _identify(stream) as opened:
            is_one_raw_block = [tile[0] for tile in opened.tile] == ["raw"]
            is_mapped = opened.mode in ("L", "P", "RGBA", "CMYK", "I;16", "I;16B")
            return is_one_raw_block and is_mapped and opened.width != opened.height


def _open(file: File) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def _identify(stream: BinaryIO) -> ImageFile.ImageFile:
    try:
        return Image.open(stream)
    except Image.UnidentifiedImageError as error:  # Its own message shows the stream's repr.
        raise ValueError("it is damaged, or not a kind of picture that can be read.") from error


def _is_tiff(stream: BinaryIO) -> bool:
    stream.seek(0)
    return stream.read(4) in TiffImagePlugin.PREFIXES


def _tiff_tags(stream: BinaryIO) -> TiffImagePlugin.ImageFileDirectory_v2:
    """The first frame's tags, even of a TIFF whose pixels Pillow cannot read."""
    stream.seek(0)
    header = stream.read(16)
    is_big_tiff = header.startswith(b"II+")
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if is_big_tiff else header[:8])
    stream.seek(tags.next)
    tags.load(stream)
    return tags


def _read_deep_colour(content: bytes) -> Pixels:
    import imagecodecs

    has_more_frames, has_alpha = False, True
    if _is_tiff(stream := io.BytesIO(content)):
        tags = _tiff_tags(stream)
        layers = imagecodecs.tiff_decode(content)
        if tags.get(Tag.PlanarConfiguration) == 2:
            layers = np.moveaxis(layers, 0, -1)
        orientation = tags.get(Tag.Orientation, UPRIGHT)
        has_more_frames = bool(tags.next)
        is_grey = tags[Tag.PhotometricInterpretation] == 1
        # An extra channel may be something else, such as infrared.
        has_alpha = tags.get(Tag.ExtraSamples, [0])[0] != 0
    else:
        with _identify(stream) as opened:
            is_png = opened.format == "PNG"
            layers = imagecodecs.png_decode(content) if is_png else _deep_ppm(opened, content)
            orientation = opened.getexif().get(Tag.Orientation, UPRIGHT)
            has_more_frames = getattr(opened, "is_animated", False)
        is_grey = layers.shape[2] == 2
    layers = turn(layers, orientation)
    values, extra = (layers[..., 0], layers[..., 1:]) if is_grey else np.split(layers, [3], axis=2)
    alpha = extra[..., 0] if has_alpha and extra.size else None
    return Pixels(values, alpha, None, has_more_frames)


def _deep_ppm(opened: Any, content: bytes) -> np.ndarray:
    """Pillow reads the grey format in full, and a colour file is a grey one thrice as wide."""
    (decoder, _, start, (*_, white)), (width, height) = opened.tile[0], opened.size
    kind = 2 if decoder == "ppm_plain" else 5
    grey = b"P%d %d %d %d\n" % (kind, 3 * width, height, white) + content[start:]
    return read_with_pillow(grey).values.astype(np.uint16).reshape(height, width, 3)
