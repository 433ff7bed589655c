"""A list of (path, label) as data. It is handed on as a table."""

import json
import os
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from burnish._errors import Error
from burnish._temporary import TemporaryPath


def lists_photos(data: object) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else None
    return isinstance(first, list | tuple) and len(first) > 0 and isinstance(first[0], str | os.PathLike)


def photo_table(pairs: Sequence[Any]) -> TemporaryPath:
    path = TemporaryPath("list.jsonl")
    with open(path, "w", encoding="ascii") as file:
        file.writelines(json.dumps(row) + "\n" for row in _rows(pairs))
    return path


def _split(pair: Any) -> tuple[str, Any]:
    if not isinstance(pair, list | tuple) or len(pair) != 2 or not isinstance(pair[0], str | os.PathLike):
        raise Error(f"each sample must be a path and its label, not {reprlib.repr(pair)}")
    return os.path.abspath(pair[0]), _plain(pair[1])


def _plain(label: Any) -> Any:
    if isinstance(label, list | tuple):
        return [_plain(item) for item in label]
    return label.tolist() if hasattr(label, "tolist") else label  # of NumPy or PyTorch


def _rows(pairs: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """The first label says whether there is one for each photo or a list; any float makes them all numbers."""
    samples = [_split(pair) for pair in pairs]
    are_lists = isinstance(samples[0][1], list)
    cells = [label if isinstance(label, list) else [label] for _, label in samples]
    are_numbers = {type(item) for cell in cells for item in cell} - {int} == {float}
    for (path, label), cell in zip(samples, cells, strict=True):
        fits = len(cell) == len(cells[0]) if are_numbers else all(isinstance(item, str | int) for item in cell)
        if not fits or isinstance(label, list) != are_lists:
            raise Error(
                "the labels must be alike: each one class's name or index, a list of those, or as many numbers as "
                f"the first; {path} has {reprlib.repr(label)}"
            )
        if are_numbers:
            yield {"image": path} | {f"value_{i}" if are_lists else "value": item for i, item in enumerate(cell)}
        else:
            # In a list, a name is never taken apart at its spaces or commas, and an index is never a quantity.
            yield {"image": path, "label": [item if isinstance(item, str) else int(item) for item in cell]}
