"""Find, fingerprint and open a question's image: a file of its own, or a cell of a Parquet file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trainables.data.records import embedded_bytes
from trainables.hashing import digest_of_bytes, file_digest
from trainables.settings import InputError

if TYPE_CHECKING:
    from PIL import Image

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif")


class ImageName(NamedTuple):
    """An image as a table names it."""

    folder: Path
    """An image is known by its path below this folder."""
    name: str
    places: tuple[Path, ...] = ()
    """The folders below that to look in, if not the folder itself."""


class Cell(NamedTuple):
    """Where an image's bytes are in a Parquet file."""

    column: str
    row_group: int
    row: int


class Embedded(NamedTuple):
    """Stands in a record for an image's bytes."""

    digest: str
    path: Path
    cell: Cell
    correction: str


@dataclass(frozen=True)
class ImageRef:
    """An image that has been found. It is small enough to send to workers."""

    id: str
    path: Path
    cell: Cell | None = None
    # An embedded image's `images.correction`, noted while its bytes were at hand.
    correction: str = ""

    def __str__(self) -> str:
        return f"{self.path} (image {self.id})" if self.cell else str(self.path)


def find_images(dataset: str, cells: Sequence[tuple[str, ImageName | Embedded]]) -> list[ImageRef]:
    """The image that each cell names. A cell comes with its place in the table, for messages."""
    listing = cache(_listing)
    found: dict[ImageName | str, ImageRef] = {}
    missing: dict[Path, str] = {}
    for place, cell in cells:
        key = _key(cell)
        if key in found:
            continue
        if isinstance(cell, Embedded):
            found[key] = ImageRef(f"{dataset}/{cell.digest}", cell.path, cell.cell, cell.correction)
            continue
        base, name, folders = cell
        if not name:
            raise InputError(f"{place} has no image.")
        candidates = [folder / name.replace("\\", "/") for folder in folders or [base]]
        matches: list[Path] = []
        for typed in dict.fromkeys(candidates):
            alike = listing(typed.parent).get(typed.name.lower(), [])
            matches += [typed] if typed in alike else alike
        if len(matches) > 1:
            names = " or ".join(_path_below(match, base) for match in matches)
            raise InputError(f"{place}: the image '{name}' could be {names}.")
        if not matches:
            missing.setdefault(candidates[0], place)
        path = (matches or candidates)[0]
        found[key] = ImageRef(f"{dataset}/{_path_below(path, base)}", path)
    if missing:
        first = "; ".join(f"{path} ({place})" for path, place in list(missing.items())[:3])
        raise InputError(
            f"Cannot find {len(missing)} of its {len(found)} images, among them {first}. "
            "If they are in another folder, name it with `images`."
        )
    return [found[_key(cell)] for _, cell in cells]


def embed(content: bytes, path: Path, cell: Cell) -> Embedded:
    from trainables.data import images

    with images.reading(f"an image in {path}"):
        return Embedded(digest_of_bytes(content), path, cell, images.correction(content))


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


def open_image(image: ImageRef) -> Image.Image:
    """Decode an image, upright and in 8-bit RGB."""
    from PIL import Image

    from trainables.data import images

    with images.reading(f"the image {image}"):
        values = images.read_pixels(_file(image)).values
    return Image.fromarray(images.stretch_to_eight_bits(values)).convert("RGB")


def _key(cell: ImageName | Embedded) -> ImageName | str:
    """What two cells share if they name the same image."""
    return cell.digest if isinstance(cell, Embedded) else cell


def _path_below(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _listing(folder: Path) -> dict[str, list[Path]]:
    """A folder's files by name, in any letter case and with or without an image's suffix."""
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        if path.is_file():
            files.setdefault(path.name.lower(), []).append(path)
            if path.suffix.lower() in _SUFFIXES:
                files.setdefault(path.stem.lower(), []).append(path)
    return files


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
