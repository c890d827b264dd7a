"""Heavy libraries that are loaded when they are first used, so that a study is checked at once.

What a study imports, such as a problem or a method, takes them from here, and uses them only inside
functions. The types are for annotations, and load nothing.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

_imported = cache(import_module)  # It is asked at every step of a training.


class _Library:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__") and attribute != "__version__":  # Pickle and inspect ask.
            raise AttributeError(attribute)
        return getattr(_imported(self.__name), attribute)


if TYPE_CHECKING:
    import numpy as np
    import torch
    import transformers
    from numpy import ndarray as Array
    from PIL.Image import Image
    from scipy import ndimage
    from torch import Tensor, nn
    from torch.nn import Module, Parameter
else:
    np, torch, nn, transformers = map(_Library, ["numpy", "torch", "torch.nn", "transformers"])
    ndimage = _Library("scipy.ndimage")
    Array = Image = Module = Parameter = Tensor = Any
