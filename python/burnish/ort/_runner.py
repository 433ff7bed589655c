"""The inner session, which ONNX Runtime has in its extension and programs reach as `_sess`."""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from burnish._errors import Error
from burnish.ort import _feeds
from burnish.ort._errors import Fail, InvalidArgument, fault_in_running
from burnish.ort._loading import open_model
from burnish.ort._options import RunOptions, SessionOptions
from burnish.ort._profile import Profile
from burnish.ort._providers import CPU
from burnish.ort._values import OrtValue, OrtValueVector

if TYPE_CHECKING:
    from burnish.ort._binding import SessionIOBinding

Names = Sequence[str] | None
Callback = Callable[[list[Any], Any, str], object]


class Runner:
    def __init__(self, options: SessionOptions, source: str | bytes) -> None:
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self.get_profiling_start_time_ns = self._profile.start_ns if self._profile else 0
        if self._profile:
            with self._profile.timing("session_initialization"):
                self.model = open_model(source, options)
            self._write_profile = weakref.finalize(self, self._profile.write)
        else:
            self.model = open_model(source, options)
        self._session, self._input_count = self.model.session, len(self.model.inputs)
        self.session_options = options._snapshot()
        self.inputs_meta = list(self.model.inputs.values())
        self.outputs_meta = list(self.model.outputs.values())
        self.overridable_initializers = list(self.model.overridable.values())
        self.model_meta = self.model.metadata

    def run(self, names: Names, feed: Mapping[str, Any], options: RunOptions | None = None) -> list[Any]:
        # Small models come here every few microseconds. So a dictionary of arrays goes straight to the core, and only
        # if that refuses is the fault looked for, to give it ONNX Runtime's class.
        if type(feed) is dict and len(feed) == self._input_count:
            for value in feed.values():
                if type(value) is not ndarray:
                    feed = _feeds.converted_feed(self.model, feed)
                    break
        else:
            feed = _feeds.converted_feed(self.model, feed)
        if names is not None and not (type(names) is list and names and type(names[0]) is str):
            names = _feeds.listed_names(names)
        try:
            if options is None and self._profile is None:
                return self._session.run(names, feed)
            results = self._run_watched(names, feed, options)
        except Error as error:
            fault = fault_in_running(error)
        else:
            if results is not None:
                return results
            fault = Fail("the run was stopped, as RunOptions.terminate is set; clear it to run again")
        _feeds.check_feed(self.model, feed)
        _feeds.check_names(self.model, names)
        raise fault

    def _run_watched(self, names: Names, feed: Mapping[str, Any], options: RunOptions | None) -> list[Any] | None:
        """Returns None if it was terminated."""
        if options is None:
            options = RunOptions()
        elif not isinstance(options, RunOptions):
            raise TypeError(f"run_options must be burnish.ort's RunOptions, not {type(options)}")
        if self._profile is None:
            return self._session.run_unless_stopped(names, feed, options._stop)
        with self._profile.timing("model_run"):
            return self._session.run_unless_stopped(names, feed, options._stop)

    def run_async(
        self, names: Names, feed: Mapping[str, Any], callback: Callback, user_data: Any, options: RunOptions | None
    ) -> None:
        names, feed = _feeds.listed_names(names), _feeds.converted_feed(self.model, feed)
        if self.session_options.intra_op_num_threads == 1:
            raise InvalidArgument("run_async needs a thread besides the caller's; set intra_op_num_threads above 1")

        def work() -> None:
            try:
                results, message = self.run(names, feed, options), ""
            except Exception as error:
                results, message = [], str(error) or type(error).__name__
            callback(results, user_data, message)

        threading.Thread(target=work, name="burnish run_async").start()

    def run_with_ort_values(
        self, feed: Mapping[str, OrtValue], names: Names, options: RunOptions | None = None
    ) -> OrtValueVector:
        names = _feeds.listed_names(names) or list(self.model.outputs)
        results = self.run(names, {name: value._get_c_value()._content for name, value in feed.items()}, options)
        types = (self.model.outputs[name].type for name in names)
        return OrtValueVector(map(OrtValue._holding, results, types))

    def run_with_iobinding(self, binding: "SessionIOBinding", options: RunOptions | None = None) -> None:
        try:
            binding._run(options)
        except Error as error:
            raise RuntimeError(str(error)) from None  # ONNX Runtime's class for every fault of such a run

    def end_profiling(self) -> str:
        if self._profile is None:
            return ""
        self._profile = None
        return self._write_profile() or ""

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}
