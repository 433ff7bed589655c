"""The three spellings of an element type: NumPy's, ONNX's number, and the text in "tensor(float)"."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from burnish._arrays import Array

_ROWS = [
    (1, "float", "float32"),
    (2, "uint8", "uint8"),
    (3, "int8", "int8"),
    (4, "uint16", "uint16"),
    (5, "int16", "int16"),
    (6, "int32", "int32"),
    (7, "int64", "int64"),
    (8, "string", "object"),
    (9, "bool", "bool"),
    (10, "float16", "float16"),
    (11, "double", "float64"),
    (12, "uint32", "uint32"),
    (13, "uint64", "uint64"),
]
_BY_NUMBER = {number: np.dtype(name) for number, _, name in _ROWS}
DTYPES = {f"tensor({text})": np.dtype(name) for _, text, name in _ROWS}
NUMBERS = {f"tensor({text})": number for number, text, _ in _ROWS}
_TEXTS = {dtype: text for text, dtype in DTYPES.items()}
STRINGS = "tensor(string)"


def type_of(dtype: np.dtype[Any]) -> str:
    """Such as "tensor(float)"."""
    text = STRINGS if dtype.kind in "OSU" else _TEXTS.get(dtype) or _TEXTS.get(dtype.newbyteorder("="))
    if text is None:
        raise RuntimeError(f"a tensor cannot hold {dtype}; use bool, integers, float16, float32 or float64")
    return text


def numeric_dtype(element_type: Any) -> np.dtype[Any]:
    """From ONNX's number, or from anything that names a type to NumPy."""
    try:
        dtype = _BY_NUMBER[element_type] if isinstance(element_type, int) else np.dtype(element_type)
        if type_of(dtype) != STRINGS:
            return dtype
    except (KeyError, TypeError):
        pass
    raise RuntimeError(f"the element type must be bool, an integer, float16, float32 or float64, not {element_type!r}")


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if any(size < 0 for size in shape):
        raise RuntimeError(f"the shape {list(shape)} has a negative size; give the actual sizes")
    return tuple(map(int, shape))


def array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any], owner: object = None) -> Array:
    """A writable array over memory that belongs to the caller, or to `owner`."""
    sizes = checked_shape(shape)
    if math.prod(sizes) == 0:
        return np.empty(sizes, dtype)
    if not address:
        raise RuntimeError(f"the address of a tensor of shape {list(sizes)} is null; give that of its memory")
    interface = {"version": 3, "data": (int(address), False), "shape": sizes, "typestr": dtype.str}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
