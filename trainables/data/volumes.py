"""One slice in a NIfTI or MetaImage file: its values, and where its header places it in space."""

import gzip
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainables.data.images import ORIENTATIONS, UPRIGHT, turn

_NIFTI_HEADER_BYTES = 540  # Version 2's. Version 1's is shorter.


class Placement(NamedTuple):
    """Where a slice lies in space."""

    shape: tuple[int, int]
    """(height, width), as `read_slice` gives them."""
    affine: np.ndarray
    """From (row, column, distance from the slice, 1) to NIfTI's RAS coordinates."""

    def corners(self) -> np.ndarray:
        """The centres of the corner pixels, as [2, 2, 4] in the slice's own coordinates."""
        rows, columns = (0, self.shape[0] - 1), (0, self.shape[1] - 1)
        return np.array([[(row, column, 0, 1) for column in columns] for row in rows])

    def __str__(self) -> str:
        ends = self.corners()[[0, 1], [0, 1]] @ self.affine.T
        # Adding 0 turns -0 into 0.
        first, last = (", ".join(f"{value + 0:.4g}" for value in end[:3]) for end in ends)
        return f"{self.shape[1]}x{self.shape[0]} pixels from ({first}) to ({last})"


def is_volume(path: Path) -> bool:
    return _is_nifti(path) or path.suffix.lower() in (".mhd", ".mha")


def read_slice(path: Path) -> np.ndarray:
    """The values as [height, width], as stored: the file's first axis runs along the rows."""
    if _is_nifti(path):
        import nibabel

        volume = np.asarray(nibabel.load(path).dataobj).T  # type: ignore[attr-defined]
    else:
        import SimpleITK

        volume = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path)))
    if volume.squeeze().ndim != 2:
        raise ValueError(f"its shape is {volume.shape}, and only 2-D pictures are read.")
    return np.ascontiguousarray(volume.squeeze())


def placement(path: Path) -> Placement | None:
    """Where the header places the slice, or None if it does not say. No pixel is decoded."""
    geometry = _nifti_geometry(path) if _is_nifti(path) else _metaimage_geometry(path)
    if geometry is None:
        return None
    sizes, affine = geometry
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    if len(axes) != 2 or axes[1] > 2:
        return None
    column_axis, row_axis = axes
    through_axis = 3 - column_axis - row_axis
    affine = affine[:, [row_axis, column_axis, through_axis, 3]]
    if not affine[:3, 2].any():  # A 2-D file may give its slice no thickness.
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    if not np.isfinite(affine).all() or np.linalg.det(affine) == 0:
        return None
    return Placement((sizes[row_axis], sizes[column_axis]), affine)


def orientation_onto(moving: Placement, fixed: Placement) -> int | None:
    """The `turn` that lays one slice on another to within half a pixel, or None if none does."""
    if moving.shape == fixed.shape and np.array_equal(moving.affine, fixed.affine):
        return UPRIGHT
    corners = moving.corners() @ np.linalg.solve(fixed.affine, moving.affine).T
    for orientation in ORIENTATIONS:
        if np.abs(turn(corners, orientation) - fixed.corners()).max() <= 0.501:
            return orientation
    return None


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _nifti_geometry(path: Path) -> tuple[tuple[int, ...], np.ndarray] | None:
    # Every plan reads these headers, and `nibabel.load` takes many times as long.
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        return _parse_nifti(file.read(_NIFTI_HEADER_BYTES))


@lru_cache(maxsize=64)  # A mask's header is often its image's.
def _parse_nifti(block: bytes) -> tuple[tuple[int, ...], np.ndarray] | None:
    from nibabel import Nifti1Header, Nifti2Header

    header_class = Nifti2Header if Nifti2Header.may_contain_header(block) else Nifti1Header
    header = header_class(block[: header_class.sizeof_hdr])
    if not (header["sform_code"] or header["qform_code"]):
        return None
    return header.get_data_shape(), header.get_best_affine()


def _metaimage_geometry(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
    """A header that gives no place lies at the origin with pixels of 1, as in ITK's viewers."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dimensions = reader.GetDimension()
    steps = np.reshape(reader.GetDirection(), (dimensions, dimensions)) * reader.GetSpacing()
    spatial = min(dimensions, 3)
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    affine[:2] *= -1  # ITK's first two axes point left and back, and NIfTI's right and forward.
    return reader.GetSize(), affine
