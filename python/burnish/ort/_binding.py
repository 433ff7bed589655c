"""IOBinding: inputs and outputs that stay from run to run, also in memory that the caller owns."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from burnish._arrays import Array
from burnish.ort._devices import OrtDevice, require_cpu
from burnish.ort._elements import array_at, numeric_dtype
from burnish.ort._errors import Fail
from burnish.ort._options import RunOptions
from burnish.ort._runner import Runner
from burnish.ort._values import OrtValue, OrtValueVector

if TYPE_CHECKING:
    from burnish.ort._session import Session


def _in_buffer(device: OrtDevice, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    require_cpu(device)
    return OrtValue._holding(array_at(address, shape, numeric_dtype(element_type)))


def _fits(result: Any, value: OrtValue) -> bool:
    held = value._content
    are_tensors = isinstance(result, np.ndarray) and isinstance(held, np.ndarray)
    return are_tensors and held.shape == result.shape and held.dtype == result.dtype


class _Bindings:
    """What the inner class and its wrapper share. They differ in how they name a device."""

    def __init__(self, runner: Runner) -> None:
        self._session = runner
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue] = {}
        self._preallocated: set[str] = set()

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        model = self._session.model
        if name not in model.inputs and name not in model.overridable:
            raise RuntimeError(f'the model has no input "{name}"; its inputs are {list(model.inputs)}')
        self._inputs[name] = ortvalue._get_c_value()

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue._get_c_value()
        self._preallocated.discard(name)
        if ortvalue.has_value():
            self._preallocated.add(name)

    def bind_cpu_input(self, name: str, arr_on_cpu: Array | OrtValue) -> None:
        value = arr_on_cpu if isinstance(arr_on_cpu, OrtValue) else OrtValue.ortvalue_from_numpy(arr_on_cpu)
        self.bind_ortvalue_input(name, value)

    def _run(self, options: RunOptions | None) -> None:
        if not self._outputs:
            raise Fail("no output is bound; call bind_output for each that you need")
        model = self._session.model
        feed = dict.fromkeys(model.inputs) | {name: value._content for name, value in self._inputs.items()}
        results = dict(zip(self._outputs, self._session.run(list(self._outputs), feed, options), strict=True))
        for name in self._preallocated:
            if not _fits(results[name], self._outputs[name]):
                result = OrtValue._holding(results[name], model.outputs[name].type)
                shape = f" of shape {result.shape()}" if result.is_tensor() else ""
                raise Fail(f'output "{name}" is a {result.data_type()}{shape}; bind memory that fits it, or none')
        # As in ONNX Runtime, later runs write into the values that the first one made, which a caller may have kept.
        for name, result in results.items():
            if _fits(result, self._outputs[name]):
                np.copyto(self._outputs[name]._content, result)
            else:
                self._outputs[name] = OrtValue._holding(result, model.outputs[name].type)

    def get_outputs(self) -> OrtValueVector:
        """In the order in which they were bound."""
        return OrtValueVector(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        if not all(value.has_value() for value in self._outputs.values()):
            raise RuntimeError("an output has no value yet; call run_with_iobinding first")
        return [copy.deepcopy(value._content) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._preallocated.clear()

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs


class SessionIOBinding(_Bindings):
    """The inner class, which programs reach as `_iobinding`."""

    def bind_input(self, name: str, array_or_device: Any, /, *buffer: Any) -> None:
        """Takes an array, or a device with the element type, the shape and the address."""
        self.bind_cpu_input(name, _in_buffer(array_or_device, *buffer) if buffer else array_or_device)

    def bind_output(self, name: str, device: OrtDevice, /, *buffer: Any) -> None:
        """Without the element type, the shape and the address, a run allocates it, and on the CPU for any device."""
        self.bind_ortvalue_output(name, _in_buffer(device, *buffer) if buffer else OrtValue._holding(None))


class IOBinding(_Bindings):
    def __init__(self, session: "Session") -> None:
        self._iobinding = SessionIOBinding(session._sess)
        vars(self).update(vars(self._iobinding))  # both hold the same containers

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The row-major memory at `buffer_ptr` must outlive the binding. The type is NumPy's, or ONNX's number."""
        self._iobinding.bind_input(name, OrtDevice.make(device_type, device_id), element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is not None and (element_type is None or shape is None):
            raise ValueError("an output that is bound to buffer_ptr also needs element_type and shape")
        buffer = () if buffer_ptr is None else (element_type, shape, buffer_ptr)
        self._iobinding.bind_output(name, OrtDevice.make(device_type, device_id), *buffer)

    get_outputs_as_ortvaluevector = _Bindings.get_outputs
