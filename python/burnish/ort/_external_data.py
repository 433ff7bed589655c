"""External data that comes from a session's options, and not from beside the model."""

import os
from pathlib import Path

import numpy as np

from burnish import _core
from burnish._arrays import Array
from burnish.ort._elements import NUMBERS, type_of
from burnish.ort._errors import Fail
from burnish.ort._options import SessionOptions

FOLDER_KEY = "session.model_external_initializers_file_folder_path"


def _mapped(folder: str, location: str) -> Array:
    path = Path(folder, location).resolve()
    if not path.is_relative_to(Path(folder).resolve()):
        raise Fail(f"the external data '{location}' is not inside {os.path.abspath(folder)}; put a copy of it there")
    if not path.is_file():
        raise Fail(f"the external data {path} is missing; correct {FOLDER_KEY}")
    return np.memmap(path, np.uint8, "r") if path.stat().st_size else np.empty(0, np.uint8)


def _part(file: Array, name: str, entries: dict[str, str]) -> Array:
    offset, length = entries.get("offset", "0"), entries.get("length", "")
    if not offset.isdecimal() or not (length or "0").isdecimal() or int(offset) + int(length or 0) > file.size:
        raise Fail(f'tensor "{name}" lies outside the {file.size} bytes of its external data; give the whole file')
    return file[int(offset) :][: int(length) if length else None]


def load_with_data(source: str | bytes, options: SessionOptions) -> _core.Draft:
    """What the options lack is read from beside the model, if that is a file."""
    given = dict(options._external_initializers)
    files = {os.path.normpath(name): contents for name, contents in options._external_files.items()}
    path = source if isinstance(source, str) else None
    folder = options._entries.get(FOLDER_KEY)

    def supply(name: str, element_type: int, shape: list[int], entries: dict[str, str]) -> Array | None:
        if (array := given.pop(name, None)) is not None:
            if (NUMBERS[type_of(array.dtype)], list(array.shape)) != (element_type, shape):
                raise Fail(f'the value for initializer "{name}" has another type or shape; give it those in the model')
            return array.reshape(-1).view(np.uint8)
        location = os.path.normpath(entries.get("location", ""))
        if location not in files and folder:
            files[location] = _mapped(folder, location)
        return _part(files[location], name, entries) if location in files else None

    if path and not os.path.isfile(path):
        return _core.load_draft(path)  # which says what is wrong
    draft = _core.load_draft_with_data(source if isinstance(source, bytes) else Path(source).read_bytes(), path, supply)
    if given:
        raise Fail(
            f"the model keeps none of {list(given)} as external data; use add_initializer for those that it holds"
        )
    return draft
