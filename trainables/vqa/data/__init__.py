"""Data sets of visual questions, read as they are downloaded.

A study describes a set with a `Source`. `read_dataset` turns its files into `records` (`published`
for the public layouts, `own_table` for a user's), and those into splits of `Item`s. `select` picks
a task's items with `Filter`s. No image is decoded until `open_image`.
"""
