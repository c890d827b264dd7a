"""Decode a sample, and fingerprint what decoding it will give.

A mask that could be read in two ways is an error, never a guess.
"""

from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data import images, volumes
from trainables.data.images import UPRIGHT, Pixels, reading, to_eight_bits
from trainables.hashing import digest
from trainables.segmentation.data.sample import MaskFile, RunLengths, Sample, file_digests
from trainables.settings import InputError, Json

# A mask with more grey levels than this has blurred edges; one with fewer holds labels.
MAX_LABELS = 16
# Compression leaves a mask's flat areas within this many grey levels.
NOISE = 16


def load(sample: Sample, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The image as uint8 [size, size, 3] and the mask as bool [size, size]."""
    image, mask = decode(sample)
    return resized(image, size), resized_mask(mask, size)


def resized_mask(mask: np.ndarray, size: int) -> np.ndarray:
    small_mask = np.array(Image.fromarray(mask).resize((size, size), Image.Resampling.NEAREST))
    if mask.any() and not small_mask.any():
        # A target thinner than the new pixels must not turn into "nothing here".
        rows, columns = np.nonzero(mask)
        small_mask[rows * size // mask.shape[0], columns * size // mask.shape[1]] = True
    return small_mask


def resized(image: np.ndarray, size: int) -> np.ndarray:
    small = Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC)
    return np.array(small.convert("RGB"))


def read_image(image: str | Path | Image.Image | np.ndarray) -> np.ndarray:
    """A file, a Pillow image or an array, read as a task's images are."""
    if isinstance(image, Image.Image) and image.mode[0] not in "IF":
        image = image.convert("RGB")
    if isinstance(image, str | Path):
        return to_eight_bits(_read(Path(image)).values)
    return to_eight_bits(np.asarray(image))


def decode(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The image (uint8, grey or RGB) and the mask at their stored size."""
    image = to_eight_bits(_read(sample.image).values)
    union = np.zeros(image.shape[:2], bool)
    for mask in sample.masks:
        region = union
        if isinstance(mask, RunLengths):
            # Compared first, because decoding allocates whatever size the file claims.
            _check_fit(mask.shape, region, mask.path, sample)
            region |= _decode_run_lengths(mask, sample)
            continue
        values = images.turn(_mask_values(_read(mask.path), mask), _mask_orientation(mask, sample))
        if mask.label is None and mask.threshold is None and _is_copy_of(image, values):
            raise InputError(
                f"{mask.path} is not a mask: it shows the same picture as its image, "
                f"{sample.image}. Check where the masks are. If the target really is whatever "
                "is bright in the image, set `threshold`."
            )
        foreground = _foreground(values, mask)
        if mask.corner:
            (top, left), (height, width) = mask.corner, foreground.shape
            region = union[top : top + height, left : left + width]
        _check_fit(foreground.shape, region, mask.path, sample)
        region |= foreground
    return image, union


def read_mask(mask: MaskFile) -> np.ndarray:
    """One mask file's foreground as it is stored. Its image is not read."""
    return _foreground(_mask_values(_read(mask.path), mask), mask)


def fingerprint(samples: Iterable[Sample]) -> str:
    """A hash of the samples' pixels and words, in order. Paths, ids and groups play no part.

    A file counts by its bytes. Stores may hold results from a wrong reading of some files, so
    those files also count by how the reading was corrected. Every other file keeps its keys.
    """
    digests_once, correction_once = cache(file_digests), cache(_correction)

    def of_image(path: Path) -> Json:
        digests, correction = digests_once(path), correction_once(path)
        return [*digests, correction] if correction else digests

    def of_mask(mask: MaskFile | RunLengths, sample: Sample) -> Json:
        if isinstance(mask, RunLengths):
            return asdict(mask) | {"path": False}
        described = asdict(mask) | {"path": digests_once(mask.path)}
        if not mask.is_black:  # Stores know a mask without it.
            del described["is_black"]
        correction = correction_once(mask.path)
        # Most masks in 16-bit colour are black and white, which 8 bits show as well.
        if correction and (not images.is_deep_colour(mask.path) or _needs_full_depth(mask)):
            described["correction"] = correction
        orientation = _mask_orientation(mask, sample)
        if orientation != UPRIGHT:
            described["orientation"] = orientation
        return described

    return digest(
        [
            {
                "image": of_image(sample.image),
                "masks": [of_mask(mask, sample) for mask in sample.masks],
                "words": [sample.name, sample.definition, dict(sample.prompts)],
            }
            for sample in samples
        ]
    )


def exif_orientation(path: Path) -> int:
    """The `images.turn` that a picture's EXIF tag asks for."""
    with reading(path):
        orientation = UPRIGHT if volumes.is_volume(path) else images.exif_orientation(path)
    return orientation if orientation in range(2, 9) else UPRIGHT


def _correction(path: Path) -> str:
    with reading(path):
        return images.correction(path)


def _mask_orientation(mask: MaskFile, sample: Sample) -> int:
    """The `images.turn` that lays a mask on its image, by an EXIF tag or their places in space."""
    if sample.is_unturned and exif_orientation(mask.path) == UPRIGHT != exif_orientation(
        sample.image
    ):
        return exif_orientation(sample.image)
    if not (sample.use_affine and volumes.is_volume(mask.path) and volumes.is_volume(sample.image)):
        return UPRIGHT
    with reading(sample.image):
        image_place = volumes.placement(sample.image)
    with reading(mask.path):
        mask_place = volumes.placement(mask.path)
    if image_place is None or mask_place is None:
        return UPRIGHT
    orientation = volumes.orientation_onto(mask_place, image_place)
    if orientation is None:
        raise InputError(
            f"The mask {mask.path} does not cover its image {sample.image} in space. By their "
            f"headers, the mask has {mask_place}, and the image {image_place}. Resample the mask "
            "onto the image. If only a header is wrong and the arrays match as they are stored, "
            "set `use_affine: false`."
        )
    return orientation


def _needs_full_depth(mask: MaskFile) -> bool:
    """Whether a mask in deep colour has another foreground in Pillow's 8-bit reading of it."""
    foreground = read_mask(mask)
    try:
        with reading(mask.path):
            shallow = images.read_with_pillow(mask.path)
        return not np.array_equal(_foreground(_mask_values(shallow, mask), mask), foreground)
    except InputError:
        return True


def _check_fit(shape: tuple[int, ...], region: np.ndarray, path: Path, sample: Sample) -> None:
    if shape != region.shape:
        message = (
            f"The mask in {path} is {'x'.join(map(str, shape[::-1]))}, but has to cover "
            f"{region.shape[1]}x{region.shape[0]} pixels of {sample.image}."
        )
        if shape[::-1] == region.shape:
            message += (
                " One is turned, perhaps by an EXIF tag that the other lacks: see `drawn_on`."
            )
        raise InputError(message)


def _read(path: Path) -> Pixels:
    """A picture or a volume's slice, which must be a single frame of finite values."""
    with reading(path):
        if volumes.is_volume(path):
            pixels = Pixels(volumes.read_slice(path))
        else:
            pixels = images.read_pixels(path)
        if pixels.has_more_frames:
            raise ValueError("it has several frames, and only 2-D pictures are read.")
        is_finite = np.isfinite(pixels.values).all()
    if not is_finite:
        raise InputError(f"{path} holds values that are not finite.")
    return pixels


def _mask_values(pixels: Pixels, mask: MaskFile) -> np.ndarray:
    """What was drawn: [height, width], or [height, width, 3] if it is in colour."""
    values, alpha = pixels.values, pixels.alpha
    if pixels.indices is not None:
        # A grey palette holds the values themselves, and may be reversed. A coloured one only
        # paints the labels, and a black one was never filled in.
        painted = mask.label is not None and not _is_grey(values)
        if painted or (alpha is None and not values.any()):
            return pixels.indices
    if alpha is not None and alpha.min() != alpha.max():
        # A deeper file may use only a part of its range.
        opaque = alpha > (127 if alpha.dtype == np.uint8 else alpha.max() / 2)
        values = values * (opaque[..., None] if values.ndim == 3 else opaque)
        if not values.any():
            return alpha
    return values[..., 0] if values.ndim == 3 and _is_grey(values) else values


def _is_grey(colours: np.ndarray) -> bool:
    return bool((colours[..., 1:] == colours[..., :1]).all())


def _is_copy_of(image: np.ndarray, mask_values: np.ndarray) -> bool:
    """Whether a mask has many shades, and is far nearer to its image than to black and white."""
    if mask_values.shape[:2] != image.shape[:2]:
        return False
    grey_mask = Image.fromarray(to_eight_bits(mask_values)).convert("L")
    if np.count_nonzero(grey_mask.histogram()) <= MAX_LABELS:
        return False
    # Black counts for nothing: it may be most of a scan, and of its true mask too.
    lit = np.asarray(grey_mask) >= NOISE
    shades = np.asarray(grey_mask)[lit].astype(int)
    from_image = np.abs(shades - np.asarray(Image.fromarray(image).convert("L"))[lit]).sum()
    from_black_and_white = np.minimum(shades, 255 - shades).sum()
    return bool(2 * from_image < from_black_and_white)


def _is_black_and_white(brightness: np.ndarray) -> bool:
    """Whether the shades are those that blur or compression makes of a black and white mask."""
    if brightness.max() > 255:
        return False
    # They make few mid-tones. Many mean a grey label, or not a mask at all.
    white = np.count_nonzero(brightness >= 192)
    mid_tones = np.count_nonzero(brightness >= 64) - white
    # They also leave both sides flat away from the edges, where a scan has texture.
    counts = np.bincount(brightness.clip(0).astype(np.uint8).ravel(), minlength=256)
    flat = sum(np.convolve(side, np.ones(NOISE)).max() for side in (counts[:128], counts[128:]))
    return bool(white > mid_tones and flat > 0.4 * brightness.size)


def _foreground(values: np.ndarray, mask: MaskFile) -> np.ndarray:
    return _marked(values, mask) != mask.is_black


def _marked(values: np.ndarray, mask: MaskFile) -> np.ndarray:
    """The marked pixels: by the threshold, by the label, or as the only thing that was drawn."""
    brightness = values.max(axis=2) if values.ndim == 3 else values
    if mask.threshold is not None:
        return brightness > mask.threshold
    if values.ndim == 3:
        levels = np.unique(values @ np.array([1 << 32, 1 << 16, 1]))  # One number for each colour.
        shown = f"{len(levels)} colours"
    else:
        levels = np.unique(values)
        shown = "the values " + ", ".join(f"{level:g}" for level in levels[:8])
        if len(levels) > 8:
            shown += ", ..."
    if mask.label is not None:
        if values.ndim == 3 or not set(levels) <= {0, *mask.known_labels}:
            raise InputError(
                f"{mask.path} holds {shown}, but the set's labels are {list(mask.known_labels)}."
            )
        return values == mask.label
    lossy = mask.path.suffix.lower() in (".jpg", ".jpeg")
    if (lossy or len(levels) > MAX_LABELS) and levels.any():
        if brightness.dtype == np.uint16 and brightness.max() > 255:
            brightness = brightness // 256
        if _is_black_and_white(brightness):
            return brightness > 127
    elif np.count_nonzero(levels) <= 1:
        return brightness != 0
    doubt = " It may be a picture and not a mask." if len(levels) > MAX_LABELS else ""
    raise InputError(
        f"{mask.path} holds {shown}, so its foreground is unclear.{doubt} Set `labels` to name "
        "each value, or `threshold` to take all values above one."
    )


def _decode_run_lengths(mask: RunLengths, sample: Sample) -> np.ndarray:
    from pycocotools import mask as coco

    damaged = f"The run lengths of {sample.id} in {mask.path} do not add up to its size."
    try:
        pixels = coco.decode({"size": list(mask.shape), "counts": mask.counts})
    except ValueError as error:
        raise InputError(damaged) from error
    # The decoder accepts runs that stop short, and leaves the rest of the mask undefined.
    if coco.encode(pixels)["counts"].decode() != mask.counts:
        raise InputError(damaged)
    return pixels > 0
