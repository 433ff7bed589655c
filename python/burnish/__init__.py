"""Fine-tune, optimize and run ONNX models."""

import importlib as _importlib
import types as _types

from burnish._core import __version__
from burnish._edits import fuse_batch_norm, optimize
from burnish._errors import Error, ModelError
from burnish._optimizers import SGD, AdamW, Const
from burnish._recipe import evaluate, quantize, train
from burnish._schedules import CosineDecay, ExponentialDecay, PolynomialDecay, StepDecay
from burnish._session import InferenceSession
from burnish._trainer import Trainer

__all__ = [
    "SGD",
    "AdamW",
    "Const",
    "CosineDecay",
    "Error",
    "ExponentialDecay",
    "InferenceSession",
    "ModelError",
    "PolynomialDecay",
    "StepDecay",
    "Trainer",
    "__version__",
    "evaluate",
    "fuse_batch_norm",
    "optimize",
    "quantize",
    "train",
]


def __getattr__(name: str) -> _types.ModuleType:
    """Loads these on first use: `backend` alone needs the onnx package, and few programs need `ort`."""
    if name in ("backend", "ort"):
        return _importlib.import_module(f"burnish.{name}")
    raise AttributeError(f"module 'burnish' has no attribute {name!r}")
