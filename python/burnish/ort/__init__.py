"""ONNX Runtime's Python API for inference, on burnish. After `install()`, `import onnxruntime` gives this module."""

import importlib as _importlib
import sys as _sys
import types as _types

from burnish.ort import _environment, _install
from burnish.ort._binding import IOBinding, SessionIOBinding
from burnish.ort._devices import OrtArenaCfg, OrtDevice, OrtEpDevice, OrtHardwareDevice, OrtMemoryInfo
from burnish.ort._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtCompileApiFlags,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    OrtSparseFormat,
)
from burnish.ort._environment import (
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_device,
    get_ep_devices,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    register_execution_provider_library,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
    unregister_execution_provider_library,
)
from burnish.ort._install import install
from burnish.ort._loading import ModelMetadata, NodeArg
from burnish.ort._options import RunOptions, SessionOptions
from burnish.ort._providers import get_all_providers, get_available_providers
from burnish.ort._session import InferenceSession
from burnish.ort._unsupported import (
    AdapterFormat,
    LoraAdapter,
    ModelCompiler,
    ModelPackage,
    ModelPackageContext,
    SparseTensor,
)
from burnish.ort._values import OrtValue, copy_tensors

__all__ = [
    "AdapterFormat",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "ModelPackage",
    "ModelPackageContext",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSparseFormat",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]

__version__ = version = _environment.VERSION
package_name = _install.NAME
cuda_version = ""


def __getattr__(name: str) -> _types.ModuleType:
    """Serves `onnxruntime.capi`, and `from onnxruntime import quantization`, for which Python would look in here."""
    if name == "capi":
        return _importlib.import_module(f"{__name__}.capi")
    if name in _install.TOOLS and _sys.modules.get(package_name) is _sys.modules[__name__]:
        try:
            return _importlib.import_module(f"{package_name}.{name}")
        except ModuleNotFoundError as error:
            raise AttributeError(f"{package_name}.{name} is not part of burnish, and needs {error.name}") from error
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
