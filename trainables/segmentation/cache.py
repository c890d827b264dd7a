"""One split of one task as workers read it: arrays that they map into memory, and prompts.

Images and masks are decoded and resized once. The five tiers of prompts (PA-EWC's Table 1) are
worded at the same time, from what can be measured in each image and its mask.
"""

import colorsys
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainables.lazy import ndimage
from trainables.training.prompted import TIERS, Tier

COUNTS = ("one", "two", "three", "four", "many")
ROWS, COLUMNS = ("top", "", "bottom"), ("left", "", "right")
HUES = {0.04: "red", 0.11: "orange", 0.19: "yellow", 0.45: "green", 0.7: "blue", 0.92: "purple"}
"""The name of each hue, by the value at which it ends."""


class Pair(NamedTuple):
    """An image and its mask at the model's size, with the words for the target."""

    image: np.ndarray
    mask: np.ndarray
    name: str
    definition: str
    own_prompts: Mapping[str, str]
    """Prompts that came with the data, by tier. They take the place of the measured ones."""


class CachedSplit(NamedTuple):
    images: np.ndarray
    masks: np.ndarray
    prompts: Mapping[Tier, list[str]]


def write_split(folder: Path, pairs: Iterable[Pair], count: int, size: int) -> int:
    """Write `count` pairs into a folder, and return how many of the masks have foreground."""
    create = np.lib.format.open_memmap
    images = create(folder / "images.npy", "w+", np.uint8, (count, size, size, 3))
    masks = create(folder / "masks.npy", "w+", bool, (count, size, size))
    prompts: dict[Tier, list[str]] = {tier: [] for tier in TIERS}
    for row, pair in enumerate(pairs):
        images[row], masks[row] = pair.image, pair.mask
        for tier, text in prompts_for(pair.name, pair.definition, pair.image, pair.mask).items():
            prompts[tier].append(pair.own_prompts.get(tier, text))
    images.flush()
    masks.flush()
    (folder / "prompts.json").write_text(json.dumps(prompts))
    return int(masks.any(axis=(1, 2)).sum())


@lru_cache(maxsize=64)  # A folder is named by its content, so an entry cannot go stale.
def read_split(folder: Path) -> CachedSplit:
    return CachedSplit(
        np.load(folder / "images.npy", mmap_mode="r"),
        np.load(folder / "masks.npy", mmap_mode="r"),
        json.loads((folder / "prompts.json").read_text()),
    )


class PackedMasks:
    """Masks at their own sizes, kept at a bit a pixel, since a radiograph's has millions."""

    def __init__(self, folder: Path) -> None:
        self.bits = np.load(folder / "bits.npy", mmap_mode="r")
        self.places = np.load(folder / "places.npy")

    def __getitem__(self, row: int) -> np.ndarray:
        start, end, height, width = self.places[row]
        pixels = np.unpackbits(self.bits[start:end], count=height * width)
        return pixels.view(bool).reshape(height, width)

    @staticmethod
    def write(folder: Path, masks: Iterable[np.ndarray]) -> None:
        packed, places, end = [], [], 0
        for mask in masks:
            packed.append(np.packbits(mask))
            start, end = end, end + len(packed[-1])
            places.append((start, end, *mask.shape))
        np.save(folder / "bits.npy", np.concatenate(packed))
        np.save(folder / "places.npy", places)


read_masks = lru_cache(maxsize=64)(PackedMasks)


def prompts_for(name: str, definition: str, image: np.ndarray, mask: np.ndarray) -> dict[Tier, str]:
    meaning = f" which is {definition}" if definition else ""
    if mask.any():
        visual = f"{count(mask)} {size(mask)} {colour(image, mask)} {shape(mask)} {name}"
        place = f" located in {location(mask)}"
        spatial = name + place
    else:
        visual = spatial = f"no {name}"
        place = ""
    return {
        "basic": name,
        "visual": visual,
        "spatial": spatial,
        "medical": name + meaning,
        "comprehensive": visual + meaning + place,
    }


def count(mask: np.ndarray) -> str:
    """How many connected parts there are, apart from specks under a twentieth of the largest."""
    areas = np.bincount(ndimage.label(mask, structure=np.ones((3, 3)))[0].ravel())[1:]
    return COUNTS[min(int((areas >= areas.max() / 20).sum()), len(COUNTS)) - 1]


def size(mask: np.ndarray) -> str:
    if mask.mean() < 0.05:
        return "small"
    return "medium" if mask.mean() < 0.2 else "large"


def shape(mask: np.ndarray) -> str:
    """Round, oval or irregular, judged against the ellipse with the mask's second moments."""
    points = np.argwhere(mask)
    # A pixel is a unit square, not a point: 1/12 is its own variance.
    minor, major = np.sqrt(np.linalg.eigvalsh(np.cov(points.T, ddof=0) + np.eye(2) / 12))
    if len(points) < 0.9 * 4 * np.pi * minor * major:
        return "irregular"
    return "round" if major < 1.4 * minor else "oval"


def colour(image: np.ndarray, mask: np.ndarray) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*image[mask].mean(0) / 255)
    if saturation < 0.12 or value < 0.15:
        if value < 0.33:
            return "dark"
        return "gray" if value < 0.67 else "bright"
    name = next((name for below, name in HUES.items() if hue < below), "red")
    if name in ("red", "orange") and value < 0.6:
        return "brown"
    return "pink" if name == "red" and saturation < 0.55 else name


def location(mask: np.ndarray) -> str:
    """The ninth of the image that holds the mask's centre."""
    row, column = ((np.argwhere(mask).mean(0) + 0.5) * 3 / mask.shape).astype(int)
    return f"{ROWS[row]} {COLUMNS[column]}".strip() or "center"
