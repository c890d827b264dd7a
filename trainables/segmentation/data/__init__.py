"""Segmentation data sets, read as they are downloaded.

A study describes a set with a `Source`. `read_task` lists its samples (`presets` for the public
layouts, `own` for a user's folders or CSV) and splits them without decoding anything.
`check_masks` decodes a few before a sweep starts, `fingerprint` stands for a split in the store's
keys, and `load` turns one sample into arrays.
"""

from trainables.segmentation.data.checks import check_masks, empty_mask_notes
from trainables.segmentation.data.pixels import decode, fingerprint, load
from trainables.segmentation.data.sample import Sample
from trainables.segmentation.data.source import Source
from trainables.segmentation.data.task import TaskData, read_task

__all__ = [
    "Sample",
    "Source",
    "TaskData",
    "check_masks",
    "decode",
    "empty_mask_notes",
    "fingerprint",
    "load",
    "read_task",
]
