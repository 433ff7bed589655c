"""InferenceSession. Its private attributes have ONNX Runtime's names, because packages read them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from burnish.ort import _providers
from burnish.ort._binding import IOBinding
from burnish.ort._devices import OrtDevice, OrtEpDevice, OrtMemoryInfo, require_cpu
from burnish.ort._loading import ModelMetadata, NodeArg
from burnish.ort._options import RunOptions, SessionOptions
from burnish.ort._providers import CPU, ProviderOptions, Providers
from burnish.ort._runner import Callback, Names, Runner
from burnish.ort._values import OrtValue, OrtValueVector


def _check_providers(providers: Providers | None, options: ProviderOptions | None) -> None:
    names, _ = _providers.check_and_normalize_provider_args(providers, options, [CPU])
    _providers.require_known(names)


class Session:
    """What an open model can do. It is safe from many threads at once, and after a fork."""

    _sess: Runner

    def _bind_session(self, runner: Runner) -> None:
        self._sess = runner
        self._sess_options = runner.session_options
        self._inputs_meta = runner.inputs_meta
        self._outputs_meta = runner.outputs_meta
        self._overridable_initializers = runner.overridable_initializers
        self._model_meta = runner.model_meta
        self._providers = runner.get_providers()
        self._provider_options = runner.get_provider_options()
        self._profiling_start_time_ns = runner.get_profiling_start_time_ns

    def run(
        self, output_names: Names, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all for None. A feed is an array, a list or an OrtValue."""
        return self._sess.run(output_names, input_feed, run_options)

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callback,
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs the model, and calls `callback(results, user_data, error)`; no error is ""."""
        self._sess.run_async(output_names, input_feed, callback, user_data, run_options)

    def run_with_ort_values(
        self, output_names: Names, input_dict_ort_values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        return list(self._sess.run_with_ort_values(input_dict_ort_values, output_names, run_options))

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """Writes into the values that `fetches` holds, or else fills it."""
        for device in fetch_devices:
            require_cpu(device)
        results = self._sess.run_with_ort_values(dict(zip(feed_names, feeds, strict=True)), fetch_names, run_options)
        for value, result in zip(fetches, results, strict=False):
            value.update_inplace(result)
        fetches.extend(results[len(fetches) :])

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self._sess:
            raise ValueError("the IOBinding belongs to another session; make one with this session's io_binding()")
        self._sess.run_with_iobinding(iobinding._iobinding, run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that the model also lists as inputs, and that a feed may replace for one run."""
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Checks them. Every choice ends at the CPU, so the model need not be loaded again."""
        _check_providers(providers, provider_options)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._outputs_meta]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def end_profiling(self) -> str:
        """Writes the trace and returns its path, or returns "" if nothing is being recorded."""
        return self._sess.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_tuning_results(self) -> list[object]:
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        """Only tunes other providers."""

    def set_ep_dynamic_options(self, options: dict[str, str]) -> None:
        """Only tunes other providers."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Only other providers capture graphs."""


class InferenceSession(Session):
    """Runs a model from a path or from bytes on burnish, with the arguments of ONNX Runtime's class."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"the model must be a path or bytes, not {type(path_or_bytes).__name__}")
        if sess_options and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be burnish.ort's SessionOptions, not {type(sess_options)}")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options_initial = sess_options
        self._fallback_providers = [CPU]
        self._enable_fallback = int(kwargs.get("enable_fallback", 1)) == 1
        try:
            _check_providers(providers, provider_options)
        except (ValueError, RuntimeError) as error:
            if not self._enable_fallback:
                raise
            print(f"EP Error: {error}. Falling back to {self._fallback_providers}.")
            self._enable_fallback = False
        self._bind_session(Runner(sess_options or SessionOptions(), source))
