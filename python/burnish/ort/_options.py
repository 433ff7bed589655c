"""The options of a session and of a run. docs/reference/onnxruntime.md says which have an effect."""

import copy
import enum
import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from burnish import _core
from burnish._arrays import Array
from burnish.ort._devices import OrtEpDevice
from burnish.ort._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from burnish.ort._errors import Fail
from burnish.ort._providers import require_known
from burnish.ort._values import OrtValue

_LONGEST_KEY = 1024


def _like(default: object, value: Any, name: str) -> object:
    """The value as the type of an option's default."""
    if isinstance(default, bool):
        if value is None or isinstance(value, numbers.Number | np.bool_):
            return bool(value)
    elif isinstance(default, enum.Enum | str):
        if isinstance(value, type(default)):
            return value
    elif isinstance(value, numbers.Integral):
        return int(value)
    raise TypeError(f"{name} must be {type(default).__name__}, not {value!r}")


class _Options:
    """An option is an attribute of the class, whose value there is its default and gives its type."""

    logid = ""
    log_severity_level = -1
    log_verbosity_level = 0

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: object) -> None:
        default = getattr(type(self), name, None)
        if isinstance(default, int | str):
            value = _like(default, value, name)
        elif default is None and not name.startswith("_") and type(self).__module__ == __name__:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        super().__setattr__(name, value)

    def _add_entry(self, key: str, value: str, /) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"a config entry's key and value must be strings, not {key!r} and {value!r}")
        if not 0 < len(key) <= _LONGEST_KEY:
            raise RuntimeError(f"a config entry's key must have from 1 to {_LONGEST_KEY} characters")
        self._entries[key] = value

    def _get_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no config entry {key!r}")
        return self._entries[key]


class RunOptions(_Options):
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        super().__init__()
        self._stop = _core.StopFlag()

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry

    @property
    def terminate(self) -> bool:
        """While it is True, runs with these options fail, also those that have started."""
        return self._stop.is_set()

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.set(bool(_like(False, value, "terminate")))

    def add_active_adapter(self, adapter: object, /) -> None:
        raise TypeError("burnish has no LoraAdapter; feed the adapter's tensors as inputs")


def _add_once(tensors: dict[str, Array], name: str, value: object) -> None:
    if not isinstance(value, OrtValue):
        raise RuntimeError(f'the value for initializer "{name}" is no OrtValue; use OrtValue.ortvalue_from_numpy')
    if name in tensors:
        raise RuntimeError(f'initializer "{name}" has a value already; add each once')
    tensors[name] = value.numpy()


def _require_same_lengths(*lists: Sequence[object]) -> None:
    if len({len(items) for items in lists}) > 1:
        raise RuntimeError(f"the lists have {[len(items) for items in lists]} items; give as many in each")


class SessionOptions(_Options):
    intra_op_num_threads = 0
    inter_op_num_threads = 0
    use_per_session_threads = True
    optimized_model_filepath = ""
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    use_deterministic_compute = False

    def __init__(self) -> None:
        super().__init__()
        self._sizes_by_name: dict[str, int] = {}
        self._sizes_by_denotation: dict[str, int] = {}
        self._initializers: dict[str, Array] = {}
        self._external_initializers: dict[str, Array] = {}
        self._external_files: dict[str, Array] = {}
        self._has_providers = False
        self._is_cancelled = False

    def _snapshot(self) -> Self:
        """What a session keeps, so that later changes do not reach it."""
        other = copy.copy(self)
        vars(other).update({name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)})
        return other

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes_by_name[name] = size.__index__()

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._sizes_by_denotation[denotation.lower()] = size.__index__()

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of that name, if it has one. A session copies the value as it opens."""
        _add_once(self._initializers, name, value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        """Gives the elements of initializers that the model keeps as external data."""
        _require_same_lengths(names, values)
        for name, value in zip(names, values, strict=True):
            _add_once(self._external_initializers, name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of the model's data files, by the names that it has for them."""
        _require_same_lengths(names, buffers, lengths)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[name] = np.frombuffer(buffer, np.uint8)[:length]

    def register_custom_ops_library(self, path: str, /) -> None:
        raise Fail(f"burnish cannot run the operators in {path}; export the model with standard operators only")

    def set_load_cancellation_flag(self, value: bool, /) -> None:
        self._is_cancelled = bool(value)

    def add_provider(self, name: str, options: dict[str, str], /) -> None:
        require_known([name])
        self._has_providers = True

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: dict[str, str], /) -> None:
        self._has_providers = True

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Every policy ends at the CPU where there is nothing else."""
        self._has_providers = True

    def set_provider_selection_policy_delegate(self, choose: object, /) -> None:
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers
