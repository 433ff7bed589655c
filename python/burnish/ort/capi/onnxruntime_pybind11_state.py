"""The names of ONNX Runtime's extension: most of the package's, the exceptions, and the inner classes."""

# ruff: noqa: F401, F403

from typing import Any

from burnish.ort import *
from burnish.ort._enums import ArenaExtendStrategy
from burnish.ort._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from burnish.ort._install import real_extension as _real_extension
from burnish.ort._options import SessionOptions as get_default_session_options
from burnish.ort._values import OrtValueVector


def __getattr__(name: str) -> Any:
    """The functions with which ONNX Runtime's quantizers pack weights are its own. They run no model."""
    if name.startswith("quantize_") and (extension := _real_extension()):
        return getattr(extension, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
