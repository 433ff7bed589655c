"""Fine-tune, optimize and run ONNX models."""

import importlib
from types import ModuleType

from burnish._core import __version__
from burnish._errors import Error, ModelError
from burnish._session import InferenceSession

__all__ = ["Error", "InferenceSession", "ModelError", "__version__"]


def __getattr__(name: str) -> ModuleType:
    """Loads `burnish.backend` on first use, because it alone needs the onnx package."""
    if name == "backend":
        return importlib.import_module("burnish.backend")
    raise AttributeError(f"module 'burnish' has no attribute {name!r}")
