"""Data that goes to the extension as a file, so that one reader serves it and the command."""

import os
import tempfile
import weakref


class TemporaryPath(os.PathLike[str]):
    """A file of this name in a folder of its own, which lasts as long as this object."""

    def __init__(self, name: str) -> None:
        folder = tempfile.TemporaryDirectory(prefix="burnish-")
        weakref.finalize(self, folder.cleanup)
        self._path = os.path.join(folder.name, name)

    def __fspath__(self) -> str:
        return self._path
