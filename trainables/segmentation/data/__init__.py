"""Segmentation data sets, read as they are downloaded.

A study describes a set with a `Source`. `read_task` lists its samples (`presets` for the public
layouts, `own` for a user's folders or CSV) and splits them without decoding anything.
`check_masks` decodes a few before a sweep starts, `fingerprint` stands for a split in the store's
keys, and `load` turns one sample into arrays.
"""
