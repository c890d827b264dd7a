"""Masks whose headers place them in space otherwise than their images'."""

from dataclasses import replace
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK

from tests.trainables.segmentation.data.generated import MASK, WHITE, noise
from trainables.segmentation.data.pixels import decode, fingerprint
from trainables.segmentation.data.sample import MaskFile, Sample
from trainables.settings import InputError

# Oblique, with unequal spacings and an origin of its own.
AFFINE = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.2, 0.1, 0.3) * [0.5, 0.8, 3], [10, -20, 30]
)


def volume(pixels, affine=AFFINE):
    return nibabel.Nifti1Image(pixels.T[..., None], affine)


def sample(folder, mask, suffixes=(".nii.gz", ".nii.gz"), image=None):
    paths = [folder / f"{name}{suffix}" for name, suffix in zip("im", suffixes, strict=True)]
    for path, content in zip(paths, (image or volume(noise(0)), mask), strict=True):
        if ".nii" in path.name:
            nibabel.save(content, path)
        else:
            nibabel.save(content, folder / "between.nii")
            SimpleITK.WriteImage(SimpleITK.ReadImage(folder / "between.nii"), path)
    return Sample(id="a", group="a", image=paths[0], masks=(MaskFile(paths[1]),))


@pytest.mark.parametrize("suffixes", [(".nii.gz", ".nii"), (".mhd", ".mha"), (".nii", ".mhd")])
def test_every_flip_and_order_of_axes_gives_the_same_arrays(tmp_path, suffixes):
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        stored = volume(WHITE).as_reoriented(np.array([axes, signs]).T)
        image, mask = decode(sample(tmp_path, stored, suffixes))
        assert np.array_equal(image, noise(0)) and np.array_equal(mask, MASK), (axes, signs)


def test_a_square_slice_in_two_dimensions_may_be_transposed(tmp_path):
    image = nibabel.Nifti2Image(noise(0)[:, :24].T, np.eye(4))
    mask = nibabel.Nifti2Image(WHITE[:, :24], np.eye(4)[:, [1, 0, 2, 3]])
    assert np.array_equal(decode(sample(tmp_path, mask, image=image))[1], MASK[:, :24])


ELSEWHERE = {
    "shifted": nibabel.affines.from_matvec(np.eye(3), [2, 0, 0]),
    "on the next slice": nibabel.affines.from_matvec(np.eye(3), [0, 0, 1]),
    "larger": np.diag([2, 2, 1, 1]),
    "mirrored about its edge": np.diag([-1, 1, 1, 1]),
}


@pytest.mark.parametrize("where", ELSEWHERE)
def test_a_mask_elsewhere_in_space_is_refused_before_any_key_is_made(tmp_path, where):
    misplaced = sample(tmp_path, volume(WHITE, AFFINE @ ELSEWHERE[where]))
    with pytest.raises(InputError, match=r"m\.nii\.gz does not cover .*i\.nii\.gz.*use_affine"):
        fingerprint([misplaced])
    assert np.array_equal(decode(replace(misplaced, use_affine=False))[1], MASK)


@pytest.mark.parametrize("affine", [None, AFFINE.round(3)])
def test_a_missing_or_rounded_affine_changes_nothing(tmp_path, affine):
    plain = sample(tmp_path, volume(WHITE, affine))
    assert np.array_equal(decode(plain)[1], MASK)
    assert fingerprint([plain]) == fingerprint([replace(plain, use_affine=False)])
