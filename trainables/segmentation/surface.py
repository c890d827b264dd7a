"""How near a predicted outline is to the true one, by MONAI's surface distances."""

from math import hypot
from statistics import fmean

from trainables.interface import Metrics, Split, Trained
from trainables.lazy import Array, ndimage, np

TOLERANCE = 0.01
"""Of surface Dice, as a share of the mask's diagonal, since most pictures give no pixel size."""


def surface_metrics(model: Trained, split: Split) -> Metrics:
    """For `metrics=`: surface Dice in points and HD95 in pixels, on the masks that are not empty.

    `false_negatives` is the percentage of those on which nothing was predicted.
    """
    pairs = ((predicted, truth) for predicted, truth in model.loaded.masks(split) if truth.any())
    rows = [(*surface_dice_and_hd95(*pair), not pair[0].any()) for pair in pairs]
    if not rows:
        return {}
    surface_dice, hd95, missed = map(fmean, zip(*rows, strict=True))
    return {"surface_dice": 100 * surface_dice, "hd95": hd95, "false_negatives": 100 * missed}


def surface_dice_and_hd95(predicted: Array, truth: Array) -> tuple[float, float]:
    """An empty prediction is as far off as any could be. Leaving it out would reward it."""
    from monai.metrics.utils import get_mask_edges, get_surface_distance

    diagonal = hypot(*truth.shape)
    if not predicted.any():
        return 0.0, diagonal
    # MONAI's two metrics would each crop the masks and measure these distances again.
    [box] = ndimage.find_objects((predicted | truth).view(np.uint8))
    found, true = get_mask_edges(predicted[box], truth[box], crop=False)
    both_ways = [np.asarray(get_surface_distance(*ends)) for ends in ((found, true), (true, found))]
    surface_dice = (np.concatenate(both_ways) <= TOLERANCE * diagonal).mean()
    return float(surface_dice), float(max(np.percentile(way, 95) for way in both_ways))
