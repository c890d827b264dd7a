"""Look at a few of a data set's masks before a sweep starts.

Every plan runs these checks, even if the store holds all of its results, so they decode a bounded
number of files. The preparations decode all.
"""

import filecmp
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from trainables.data import images
from trainables.data.names import first_few
from trainables.data.splitting import SPLITS, shuffled
from trainables.segmentation.data import pixels
from trainables.segmentation.data.sample import MaskFile, Sample, files_of
from trainables.segmentation.data.source import READ_BY, Source
from trainables.settings import InputError

SUSPECTS = 8
"""How many of a task's samples are decoded, in search of a picture given as a mask."""
MIN_COUNTED, MAX_COUNTED, MAX_COUNTED_PIXELS = 30, 300, 20_000_000
"""How many test masks are decoded, to count the empty ones. The least also looks for inversion."""

_COMPRESSED = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".gz")


def check_masks(samples: Sequence[Sample], source: Source) -> list[str]:
    """Refuse masks that are pictures or could be misread, and return warnings about the rest."""
    pairs = {
        (sample.image, mask.path): sample
        for sample in samples
        for mask in sample.masks
        if isinstance(mask, MaskFile)
    }
    copies = {pair for pair in pairs if _same_pixel_bytes(*pair)}
    # A picture compresses far worse than a mask does, so one stands out among thousands.
    suspects = sorted(pairs, key=lambda pair: (pair in copies, _relative_size(*pair)), reverse=True)
    for pair in suspects[:SUSPECTS]:
        pixels.decode(pairs[pair])

    if source.preset in READ_BY["foreground"] and not (source.foreground or source.labels):
        _check_not_inverted(samples)
    if source.preset in READ_BY["drawn_on"] and not source.drawn_on:
        _check_not_turned(pairs)
    if source.threshold is not None and copies:
        names = first_few({mask.name for _, mask in copies})
        return [f"Masks that are copies of their images: {names}."]
    for image, mask in sorted(copies):
        # A blank slice equals its blank mask, and gives nothing away.
        if pixels.decode(pairs[image, mask])[1].any():
            raise InputError(
                f"{mask} is a copy of its image, {image}. Check where the images are. If the "
                "target really is whatever is bright in the image, set `threshold`."
            )
    return []


def _check_not_inverted(samples: Sequence[Sample]) -> None:
    """A target seldom surrounds its picture. A set's own splits may each be drawn differently."""
    for split in (None, *SPLITS):
        own = [sample for sample in samples if sample.official_split == split]
        marked, framed = 0, []
        for sample in _in_seeded_order(own)[:MIN_COUNTED]:
            for path, mask in _mask_files(sample):
                edge = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
                marked += bool(mask.any())
                if edge.mean() > 0.5:
                    framed.append(path)
        if 2 * len(framed) > marked:
            raise InputError(
                f"Masks such as {framed[0]} look like a black object on white. Set `foreground: "
                "black` if the target is the black part, or `foreground: white` if it is the rest."
            )


def _check_not_turned(pairs: Iterable[tuple[Path, Path]]) -> None:
    """Some drawing tools obey an image's EXIF tag and some do not. A mask does not say which."""
    for image, mask in pairs:
        orientation = pixels.exif_orientation(image)
        if orientation == images.UPRIGHT or pixels.exif_orientation(mask) != images.UPRIGHT:
            continue
        # After a quarter turn an oblong mask fits in only one way, which decoding checks.
        with images.reading(image), Image.open(image) as opened:
            if orientation > 4 and opened.width != opened.height:
                continue
        raise InputError(
            f"An EXIF tag turns {image}, but not its mask. Set `drawn_on: shown` if the masks were "
            "drawn on the images as a viewer shows them, or else `drawn_on: stored`."
        )


def empty_mask_notes(test: Sequence[Sample]) -> list[str]:
    """A note on what predicting nothing scores on a test split, if that is more than 0."""
    counted = empty = decoded_pixels = 0
    for sample in _in_seeded_order(test)[:MAX_COUNTED]:
        if counted >= MIN_COUNTED and decoded_pixels > MAX_COUNTED_PIXELS:
            break
        counted += 1
        masks = [mask for _, mask in _mask_files(sample)]
        decoded_pixels += sum(mask.size for mask in masks)
        # Run lengths are listed only if they have an area.
        if len(masks) == len(sample.masks) and not any(mask.any() for mask in masks):
            empty += 1
    if not empty:
        return []
    if counted == len(test):
        share, dice = f"{empty} of the {counted} test masks", f"{100 * empty / counted:.1f}"
    else:
        share = f"{empty} of {counted} masks drawn from the {len(test):,} test masks"
        dice = f"about {100 * empty / counted:.0f}"
    return [
        f"{share} are empty, so a blank prediction scores {dice} Dice. Beside dice, scores.csv has "
        "dice_non_empty for the other masks, and false_alarms, the share of the empty ones on "
        "which something was predicted."
    ]


def _in_seeded_order(samples: Sequence[Sample]) -> list[Sample]:
    by_id = {sample.id: sample for sample in samples}
    return [by_id[name] for name in shuffled(by_id, 0, "empty")]


def _mask_files(sample: Sample) -> Iterator[tuple[Path, np.ndarray]]:
    for mask in sample.masks:
        if isinstance(mask, MaskFile):
            yield mask.path, pixels.read_mask(mask)


def _same_pixel_bytes(image: Path, mask: Path) -> bool:
    with images.reading(mask):
        return filecmp.cmp(files_of(image)[-1], files_of(mask)[-1], shallow=False)


def _relative_size(image: Path, mask: Path) -> float:
    """The mask's compressed size, as a share of its image's size."""
    image, mask = files_of(image)[-1], files_of(mask)[-1]
    with images.reading(mask):
        size = mask.stat().st_size
        if mask.suffix.lower() not in _COMPRESSED:
            size = len(zlib.compress(mask.read_bytes(), 1))
    return size / max(image.stat().st_size, 1)
