"""Another path to the names of ONNX Runtime's extension."""

# ruff: noqa: F401, F403

from burnish.ort.capi.onnxruntime_pybind11_state import *
from burnish.ort.capi.onnxruntime_pybind11_state import __getattr__
