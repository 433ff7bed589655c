"""The module in which ONNX Runtime defines its Python classes."""

# ruff: noqa: F401, F403

from burnish.ort import *
from burnish.ort._devices import get_ort_device_type
from burnish.ort._providers import check_and_normalize_provider_args
from burnish.ort._session import Session
from burnish.ort.capi import _pybind_state as C
