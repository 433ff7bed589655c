"""The module's functions, and the settings of the process that some of them change."""

from dataclasses import dataclass
from typing import Any

from burnish import _core
from burnish.ort._devices import OrtEpDevice
from burnish.ort._errors import Fail
from burnish.ort._providers import CPU

VERSION = "1.32.0"
"""The release of ONNX Runtime whose API this is."""


@dataclass
class _Settings:
    is_seeded: bool = False
    global_threads: int = 0


settings = _Settings()


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"ORT Build Info: burnish {_core.__version__}, with the API of ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nProviders: {CPU}")


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]


def has_collective_ops() -> bool:
    return False


def set_seed(seed: int, /) -> None:
    """From here on, a model that draws numbers without a `seed` attribute is refused, as its runs would not repeat."""
    settings.is_seeded = True


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """The first number serves the sessions whose `use_per_session_threads` is False."""
    settings.global_threads = intra_op_num_threads


def set_default_logger_severity(severity: int, /) -> None:
    """burnish keeps no log: its warnings are Python's."""
    if severity not in range(5):
        raise RuntimeError(f"the severity must be from 0 to 4, not {severity!r}")


def register_execution_provider_library(registration_name: str, library_path: str, /) -> None:
    raise Fail(f"burnish cannot load the provider in {library_path}; use {CPU!r}")


def unregister_execution_provider_library(registration_name: str, /) -> None:
    raise Fail(f"no provider is registered as {registration_name!r}; burnish loads none")


def _without_effect(*arguments: Any, **named: Any) -> None:
    """Sets up ONNX Runtime's log, telemetry, allocators or CUDA libraries, none of which burnish has."""


set_default_logger_verbosity = set_default_logger_callback = _without_effect
enable_telemetry_events = disable_telemetry_events = _without_effect
create_and_register_allocator = create_and_register_allocator_v2 = _without_effect
preload_dlls = _without_effect
