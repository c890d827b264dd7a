"""Find, fingerprint and open a question's image: a file of its own, or a cell of a Parquet file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from trainables.data.files import locate
from trainables.data.records import Cell, embedded_bytes
from trainables.hashing import digest_of_bytes, file_digest
from trainables.lazy import Image
from trainables.settings import InputError


@dataclass(frozen=True)
class ImageRef:
    """An image's name and place. It is small enough to send to workers."""

    id: str
    path: Path
    cell: Cell | None = None
    # An embedded image's `images.correction`, noted while its bytes were at hand.
    correction: str = ""

    def __str__(self) -> str:
        return f"{self.path} (image {self.id})" if self.cell else str(self.path)


def find_image(base: Path, name: str, folders: Sequence[Path] = ()) -> ImageRef:
    """The image of this name in one of `folders`, or in `base`. Its id is its path below `base`."""
    paths = [locate(folder, name) for folder in folders or [base]]
    found = [
        ImageRef((path.relative_to(base) if path.is_relative_to(base) else path).as_posix(), path)
        for path in dict.fromkeys([path for path in paths if path.is_file()] or paths[:1])
    ]
    if len(found) > 1:
        raise InputError(f"The image '{name}' could be {' or '.join(each.id for each in found)}.")
    return found[0]


def embed(content: bytes, path: Path, cell: Cell) -> ImageRef:
    """What stands in a record for an image's bytes, so that those are never all in memory."""
    from trainables.data import images

    with images.reading(f"an image in {path}"):
        return ImageRef(digest_of_bytes(content), path, cell, images.correction(content))


def image_digest(image: ImageRef) -> str:
    """A fingerprint of the bytes, and of how they are read where stores hold a wrong reading."""
    from trainables.data import images

    if image.cell:
        # An embedded image is named after its content.
        digest, correction = image.id.rpartition("/")[2], image.correction
    else:
        with images.reading(f"the image {image}"):
            digest, correction = file_digest(image.path), images.correction(image.path)
    return f"{digest}-{correction}" if correction else digest


def open_image(image: ImageRef) -> Image:
    """Decode an image, upright and in 8-bit RGB."""
    from PIL.Image import fromarray

    from trainables.data import images

    with images.reading(f"the image {image}"):
        values = images.read_pixels(_file(image)).values
    return fromarray(images.stretch_to_eight_bits(values)).convert("RGB")


def _file(image: ImageRef) -> Path | bytes:
    if image.cell is None:
        return image.path
    column, row_group, row = image.cell
    cells = _row_group(image.path, image.path.stat().st_mtime_ns, column, row_group)
    return embedded_bytes(cells[row].as_py()) or b""


@lru_cache(maxsize=4)
def _row_group(path: Path, modified: int, column: str, row_group: int) -> Any:
    """Parquet decodes a whole row group at a time. `modified` retires a rewritten file's entry."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        return file.read_row_group(row_group, columns=[column])[column]
