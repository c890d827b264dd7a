"""A metric added to a segmentation sweep. After keep=final, it costs no training.

python -m orchestrator.sweep keep=final metrics=examples/iou.py:iou
"""

import numpy as np


def iou(model, split):
    pairs = model.loaded.masks(split)  # Predicted and true, at the size at which Dice is scored
    counts = (((found & true).sum(), (found | true).sum()) for found, true in pairs)
    return 100 * np.mean([both / either if either else 1 for both, either in counts])
