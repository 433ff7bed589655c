"""Arrays by name of which some hold strings. They are handed on as an .npz file."""

import zipfile

import numpy as np

from burnish._arrays import Feeds, dense
from burnish._temporary import TemporaryPath


def holds_strings(value: object) -> bool:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return False
    return array.size > 0 and isinstance(array.flat[0], str)


def array_archive(arrays: Feeds) -> TemporaryPath:
    path = TemporaryPath("arrays.npz")
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            array = np.asarray(value, object).astype(str) if holds_strings(value) else dense(value, f'"{name}"')
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
    return path
