"""The types of heavy libraries, for annotations only: importing these loads none of them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy import ndarray as Array
    from PIL.Image import Image
    from torch import Tensor
    from torch.nn import Module, Parameter
else:
    Array = Image = Module = Parameter = Tensor = Any

__all__ = ["Array", "Image", "Module", "Parameter", "Tensor"]
