"""Tiny pictures for the tests. They are not square or symmetric, so that a turn or flip shows."""

import numpy as np
from PIL import Image

from trainables.segmentation.data.source import Source
from trainables.segmentation.data.task import read_task

MASK = np.zeros((24, 32), bool)
MASK[8:16, 0:16] = True
WHITE = MASK.astype(np.uint8) * 255
LABELS = MASK.astype(np.uint8)
LABELS[0:2, 20:], LABELS[20:, 25:] = 2, 3


def noise(name):
    return np.random.default_rng(list(str(name).encode())).integers(0, 256, MASK.shape, np.uint8)


def save(path, pixels=None, **options):
    """Write pixels, or else an image that no other path has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(path) if pixels is None else pixels
    if path.name.endswith(".nii.gz"):
        import nibabel

        nibabel.save(nibabel.Nifti1Image(pixels.T.astype(np.float32), np.eye(4)), path)
    elif path.suffix == ".mhd":
        path.write_text(
            f"ObjectType = Image\nNDims = 3\nDimSize = {pixels.shape[1]} {pixels.shape[0]} 1\n"
            f"ElementType = MET_UCHAR\nElementDataFile = {path.stem}.raw\n"
        )
        path.with_suffix(".raw").write_bytes(pixels.tobytes())
    else:
        picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
        picture.save(path, **options)
    return path


def save_pairs(root, count=10, image="images/{}.png", mask="masks/{}.png", pixels=WHITE, first=0):
    for number in range(first, first + count):
        save(root / image.format(number))
        save(root / mask.format(number), pixels)


def read(data_root, seed=0, **settings):
    return read_task(Source(**settings), data_root, seed)


def everything(task):
    return [sample for samples in task.splits.values() for sample in samples]


def sizes(task):
    return [len(task.splits[split]) for split in ("train", "val", "test")]


def ids(task):
    return {split: [sample.id for sample in samples] for split, samples in task.splits.items()}


def groups_are_whole(task):
    groups = [{sample.group for sample in samples} for samples in task.splits.values()]
    return sum(map(len, groups)) == len(set().union(*groups))
