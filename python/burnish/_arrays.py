"""Arrays and paths as callers give them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish._errors import Error

Array = NDArray[Any]
Feeds = Mapping[str, ArrayLike]
Path = str | os.PathLike[str]
ModelSource = Path | bytes


def dense(value: ArrayLike, name: str) -> Array:
    """Copies what the extension cannot read in place into a row-major, aligned array in this machine's byte order."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{name} is not an array ({error}); pass a NumPy array") from None
    if array.dtype.char not in "?bBhHiIlLqQefd":
        held = type(value).__name__ if array.dtype == object and not array.ndim else array.dtype
        raise Error(f"{name} holds {held}; pass an array of bool, integers, float16, float32 or float64")
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def listed_strings(value: ArrayLike, name: str) -> tuple[tuple[int, ...], list[str]]:
    """The shape and the elements of an input of strings. As in ONNX Runtime, any other object stands for its text."""
    array = np.asarray(value) if isinstance(value, np.ndarray) else np.array(value, object)
    if array.dtype.kind not in "OSUT":
        raise Error(f'input "{name}" is {array.dtype}, but the model takes strings; convert it')
    return array.shape, [
        one.decode(errors="surrogateescape") if isinstance(one, bytes) else str(one) for one in array.ravel().tolist()
    ]
