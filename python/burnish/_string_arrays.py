"""Arrays by name of which some hold strings. They are handed on as an .npz file, so that one reader serves both."""

import os
import tempfile
import weakref
import zipfile

import numpy as np

from burnish._arrays import Feeds, dense


def holds_strings(value: object) -> bool:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return False
    return array.size > 0 and isinstance(array.flat[0], str)


class StringArrays(os.PathLike[str]):
    """The file lasts as long as this object."""

    def __init__(self, arrays: Feeds) -> None:
        folder = tempfile.TemporaryDirectory(prefix="burnish-")
        weakref.finalize(self, folder.cleanup)
        self._path = os.path.join(folder.name, "arrays.npz")
        with zipfile.ZipFile(self._path, "w") as archive:
            for name, value in arrays.items():
                array = np.asarray(value, object).astype(str) if holds_strings(value) else dense(value, f'"{name}"')
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array)

    def __fspath__(self) -> str:
        return self._path
