"""Pictures for the generated tasks.

They differ as the real sets do: in colour or grey, in whether the target is lighter or darker than
what surrounds it, in its size and place, and in whether the prompt alone says which part is meant.
"""

import numpy as np

from trainables.lazy import ndimage
from trainables.segmentation.cache import Pair, prompts_for
from trainables.training.prompted import Tier

SHRINK = 0.7
"""The scale of a scene that may lie anywhere, which leaves it room to move."""


class Canvas:
    """A square picture and its own random generator. Coordinates run from 0 to 1."""

    def __init__(self, size: int, seed: int, anywhere: bool = False) -> None:
        self.random = np.random.default_rng(seed)
        self.y, self.x = (np.indices((size, size)) + 0.5) / size
        if anywhere:
            x, y = self.random.uniform(0.25, 0.75, 2)
            self.x, self.y = (self.x - x) / SHRINK + 0.5, (self.y - y) / SHRINK + 0.5
        self.image = np.zeros((size, size, 3))

    def blob(self, x: float, y: float, wide: float, high: float, roam: float) -> np.ndarray:
        """An ellipse with a wavy edge, up to `roam` away from (x, y)."""
        dx, dy = self.random.uniform(-roam, roam, 2)
        wide, high = self.random.uniform(0.8, 1.2, 2) * (wide, high)
        across, down = (self.x - x - dx) / wide, (self.y - y - dy) / high
        wave = np.sin(3 * np.arctan2(down, across) + self.random.uniform(0, 2 * np.pi))
        return np.hypot(across, down) < 1 + 0.1 * wave

    def paint(self, colour: float | tuple[float, ...], where: np.ndarray | None = None) -> None:
        """Fill a region, or the whole picture, with a slightly random shade of a colour."""
        self.image[... if where is None else where] = np.add(colour, self.random.normal(0, 0.03))

    def pair(self, mask: np.ndarray, name: str, definition: str, speckle: float) -> Pair:
        """The finished picture, blurred and speckled, with its mask."""
        image = ndimage.gaussian_filter(self.image, (0.5, 0.5, 0))
        image *= self.random.normal(1, speckle, (*mask.shape, 1))
        return Pair((image.clip(0, 1) * 255).astype(np.uint8), mask, name, definition, {})


def polyp(canvas: Canvas) -> Pair:
    canvas.paint((0.65, 0.3, 0.25))
    canvas.paint((0.2, 0.08, 0.05), canvas.blob(0.5, 0.5, 0.2, 0.2, roam=0.35))
    mask = canvas.blob(0.5, 0.5, 0.2, 0.2, roam=0.28)
    canvas.paint((0.9, 0.55, 0.5), mask)
    return canvas.pair(mask, "polyp", "a small lump in colon", speckle=0.08)


def mole(canvas: Canvas) -> Pair:
    canvas.paint((0.88, 0.65, 0.58))
    mask = canvas.blob(0.5, 0.5, 0.3, 0.26, roam=0.12)
    canvas.paint((0.5, 0.3, 0.2), mask)
    return canvas.pair(mask, "skin lesion", "an abnormal tissue growth", speckle=0.06)


def xray(canvas: Canvas) -> Pair:
    canvas.paint(0.72)
    # The patient's right is on the picture's left.
    lungs = {"right": canvas.blob(0.27, 0.48, 0.17, 0.33, roam=0.04)}
    lungs["left"] = canvas.blob(0.73, 0.48, 0.17, 0.33, roam=0.04)
    canvas.paint(0.3, lungs["right"] | lungs["left"])
    side = str(canvas.random.choice(list(lungs)))
    return canvas.pair(lungs[side], f"{side} lung", "an organ of breathing", speckle=0.06)


def tumor(canvas: Canvas) -> Pair:
    canvas.paint(0.45)
    canvas.paint(0.7, canvas.y < canvas.random.uniform(0.1, 0.3))
    mask = canvas.blob(0.5, 0.52, 0.2, 0.14, roam=0.24)
    canvas.paint(0.12, mask)
    return canvas.pair(mask, "breast tumor", "a benign or malignant lump", speckle=0.25)


def heart(canvas: Canvas) -> Pair:
    canvas.paint(0.3, np.abs(canvas.x - 0.5) < 0.1 + 0.6 * canvas.y)
    cavity = canvas.blob(0.5, 0.55, 0.15, 0.24, roam=0.06)
    wall = ndimage.binary_dilation(cavity, iterations=max(1, len(cavity) // 8)) & ~cavity
    canvas.paint(0.75, wall)
    canvas.paint(0.08, cavity)
    return canvas.pair(wall, "myocardium", "the muscle tissue of the heart", speckle=0.25)


def any_shapes(canvas: Canvas) -> Pair:
    """For pretraining: up to three shapes of any colour, size and place, on uneven ground."""
    random, size = canvas.random, len(canvas.x)
    channels = random.choice([1, 3])
    canvas.paint(tuple(random.random(channels)))
    shapes = random.integers(1, 4)
    for _ in range(shapes):
        wide, high = random.uniform(0.08, 0.35, 2)
        mask = canvas.blob(0.5, 0.5, wide, high, roam=0.3)
        if random.random() < 0.15:
            mask &= ~ndimage.binary_erosion(mask, iterations=max(1, size // 12))
        canvas.paint(tuple(random.random(channels)), mask)
    ground = ndimage.gaussian_filter(
        random.normal(size=mask.shape), random.uniform(0.03, 0.3) * size
    )
    canvas.image += random.uniform(0, 0.12) * ((ground - ground.mean()) / ground.std())[..., None]
    absent = np.bool_(random.random() < 0.05)
    pair = canvas.pair(mask & ~absent, "object", "", speckle=random.uniform(0, 0.2))
    prompts = prompts_for(pair.name, "", pair.image, pair.mask)
    tiers: list[Tier] = ["visual", "spatial", "comprehensive"]
    # The name alone says which shape is meant only where there is one.
    if shapes == 1 and not absent:
        tiers.append("basic")
    tier = tiers[random.integers(len(tiers))]
    return pair._replace(own_prompts={"comprehensive": prompts[tier]})
