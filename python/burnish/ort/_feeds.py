"""Converts or refuses the arguments of a run as ONNX Runtime does, whose rules differ from the core's."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from burnish.ort._elements import DTYPES, type_of
from burnish.ort._errors import Fail, InvalidArgument
from burnish.ort._loading import NodeArg, OpenModel
from burnish.ort._values import OrtValue


def listed_names(names: Any) -> list[str] | None:
    """None stands for all outputs."""
    if not names:
        return None
    if isinstance(names, Iterable) and not isinstance(names, str | bytes):
        names = [name.decode() if isinstance(name, bytes) else name for name in names]
        if all(isinstance(name, str) for name in names):
            return list(names)
    raise TypeError(f"output_names must be a list of names or None, not {names!r}")


def check_names(model: OpenModel, names: object) -> None:
    for name in listed_names(names) or ():
        if name not in model.outputs:
            raise InvalidArgument(f'the model has no output "{name}"; its outputs are {list(model.outputs)}')


def require_inputs(model: OpenModel, feed: Mapping[str, Any]) -> None:
    given = list(feed.keys())
    missing = [name for name, value in model.inputs.items() if name not in given and "optional" not in value.type]
    if missing:
        raise ValueError(f"the inputs {missing} are missing; the model needs {list(model.inputs)}, and got {given}")


def _converted(value: object, name: str, declared: NodeArg | None) -> Any:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, OrtValue):
        return value._content
    if declared is not None and declared.type not in DTYPES:
        return value  # no tensor: the core says what it takes
    if isinstance(value, dict):
        raise InvalidArgument(f'input "{name}" is a dictionary, but the model takes a tensor; pass an array')
    if not isinstance(value, list):
        raise RuntimeError(f'input "{name}" is {type(value).__name__}; pass a NumPy array, a list or an OrtValue')
    if declared is None:
        raise RuntimeError(
            f'"{name}" is none of the inputs, which alone may be lists; check its name, or pass an array'
        )
    try:
        return np.array(value, DTYPES[declared.type])
    except (TypeError, ValueError, OverflowError) as error:
        raise RuntimeError(f'the list for input "{name}" is no {declared.type} ({error}); pass an array') from None


def _check(value: object, name: str, model: OpenModel) -> None:
    declared = model.inputs.get(name) or model.overridable.get(name)
    if declared is None:
        raise InvalidArgument(f'the model has no input "{name}"; its inputs are {list(model.inputs)}')
    if declared.type.startswith("map("):
        key = str if declared.type.startswith("map(string") else Integral
        if not isinstance(value, dict) or not all(isinstance(one, key) for one in value):
            raise InvalidArgument(f'input "{name}" takes a {declared.type}; pass one dictionary with such keys')
    if not isinstance(value, np.ndarray):
        return
    if (given := type_of(value.dtype)) != declared.type and declared.type in DTYPES:
        raise InvalidArgument(f'input "{name}" is {given}, but the model takes {declared.type}; convert it')
    shape = declared._shape
    if not shape:
        return
    if len(shape) != value.ndim or any(
        isinstance(size, int) and size != actual for size, actual in zip(shape, value.shape, strict=True)
    ):
        raise InvalidArgument(
            f'input "{name}" has the shape {list(value.shape)}, but the model takes {list(shape)}; reshape or resize it'
        )


def check_feed(model: OpenModel, feed: Mapping[str, Any]) -> None:
    """Raises what is wrong with a converted feed."""
    require_inputs(model, feed)
    for name, value in feed.items():
        if not isinstance(name, str):
            raise TypeError(f"an input's name must be a string, not {name!r}")
        _check(value, name, model)


def converted_feed(model: OpenModel, feed: Mapping[str, Any]) -> dict[str, Any]:
    """What the core takes. It checks the inputs' types and shapes itself, but is laxer about initializers."""
    require_inputs(model, feed)
    result = {name: _converted(one, name, model.inputs.get(name)) for name, one in feed.items() if one is not None}
    for name, declared in model.inputs.items():
        if name in result or declared.type not in DTYPES:
            continue
        if name not in model.unread:
            raise Fail(f'input "{name}" has no value, but the model reads it; give it one')
        sizes = [size if isinstance(size, int) else 1 for size in declared._shape]
        result[name] = np.zeros(sizes, DTYPES[declared.type])
    if not result.keys() <= model.inputs.keys():
        check_feed(model, result)
    return result
