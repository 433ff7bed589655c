"""Data sets as callers give them, in the forms that the extension takes."""

import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from burnish._arrays import Feeds, Path, dense
from burnish._errors import Error
from burnish._listed_photos import lists_photos, photo_table
from burnish._string_arrays import array_archive, holds_strings

Inputs = Feeds | ArrayLike
Targets = Mapping[str, ArrayLike] | ArrayLike | None
Batch = tuple[Inputs, Targets] | Sequence[Any]
Data = Path | Feeds | Iterable[Batch] | Callable[[], Iterable[Batch]]

_MOST_KEPT_BYTES = 1 << 30


def source_of(data: Data | None, repeats: bool) -> Any:
    """Returns a path, arrays by name, or a function that gives the next batch, and None after each epoch."""
    if isinstance(data, Mapping) and any(map(holds_strings, data.values())):
        return array_archive(data)
    if data is None or isinstance(data, str | os.PathLike | Mapping):
        return data
    if isinstance(data, Sequence) and lists_photos(data):
        return photo_table(data)
    if isinstance(data, Iterator) and repeats:
        data = _Replay(data)
    if not callable(data) and not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise Error(f"data must be a path, arrays by name or an iterable of (feeds, target), not {reprlib.repr(data)}")
    return _epochs(data).__next__


def _epochs(data: Any) -> Iterator[Batch | None]:
    while True:
        yield from map(_checked, data() if callable(data) else data)
        yield None


def _checked(batch: Any) -> tuple[Inputs, Targets]:
    if not isinstance(batch, tuple | list) or len(batch) not in (1, 2):
        raise Error(f'each batch must be a pair such as (x, y) or ({{"x": x}}, y), not {reprlib.repr(batch)}')
    return batch[0], batch[1] if len(batch) == 2 else None


class _Replay:
    """Keeps copies of what an iterator yields, since it cannot start again for a second epoch."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self._kept: list[Batch] = []
        self._size = 0

    def __iter__(self) -> Iterator[Batch]:
        yield from self._kept
        for feeds, target in map(_checked, self._batches):
            self._kept.append((self._copy(feeds, "feeds"), self._copy(target, "target")))
            if self._size > _MOST_KEPT_BYTES:
                raise Error(
                    "an iterator runs only once, and this one yields over 1 GiB, too much to keep for the next epoch; "
                    "pass a function that returns a new one"
                )
            yield self._kept[-1]

    def _copy(self, part: Any, name: str) -> Any:
        if part is None:
            return None
        if isinstance(part, Mapping):
            return {key: self._copy(array, key) for key, array in part.items()}
        copy = dense(part, name)
        self._size += copy.nbytes
        return copy
