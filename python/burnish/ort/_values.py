"""OrtValue: a handle on an array in the CPU's memory, or on a result that is no tensor."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from burnish._arrays import Array
from burnish.ort._devices import OrtDevice, OrtMemoryInfo, require_cpu
from burnish.ort._elements import NUMBERS, array_at, checked_shape, numeric_dtype, type_of


class OrtValue:
    """Both of ONNX Runtime's classes of this name, the inner one and its wrapper. The factory methods make one."""

    def __init__(self, ortvalue: "OrtValue", numpy_obj: Array | None = None) -> None:
        if not isinstance(ortvalue, OrtValue):
            raise ValueError(f"an OrtValue cannot wrap {type(ortvalue).__name__}; use OrtValue.ortvalue_from_numpy")
        self._content: Any = ortvalue._content
        self._declared_type: str = ortvalue._declared_type

    @classmethod
    def _holding(cls, content: Any, declared_type: str = "") -> Self:
        """`content` is what `run` takes or returns: an array, a list or a dictionary; or None for no value."""
        value = cls.__new__(cls)
        value._content, value._declared_type = content, declared_type
        return value

    def _get_c_value(self) -> Self:
        return self

    _ortvalue = property(_get_c_value)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str | OrtDevice = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """Shares the array's memory if that is row-major."""
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue needs a NumPy array, not {type(numpy_obj).__name__}")
        return cls._holding(np.asarray(numpy_obj, numeric_dtype(numpy_obj.dtype).newbyteorder("="), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the array's bits for another type of the same size."""
        dtype = numeric_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"{data.dtype} cannot be read as {dtype}; give a type of the same size")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """A tensor of zeros."""
        require_cpu(device_type if memory_info is None else memory_info.name.lower())
        return cls._holding(np.zeros(checked_shape(shape), numeric_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /, is_bool_tensor: bool = False) -> Self:
        """Shares the memory of another library's tensor, or of a DLPack capsule."""
        if not hasattr(data, "__dlpack__"):
            if type(data).__name__ != "PyCapsule":
                raise TypeError(f"{type(data).__name__} has no __dlpack__; pass a tensor or a DLPack capsule")
            capsule = data
        else:
            capsule = data.__dlpack__()
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0)))
        if not array.flags.c_contiguous:
            raise RuntimeError("the tensor is not row-major, so its memory cannot be shared; make it contiguous")
        # NumPy makes the array read-only, but it may be bound as an output.
        return cls._holding(
            array_at(array.ctypes.data, array.shape, numeric_dtype(bool if is_bool_tensor else array.dtype), array)
        )

    def numpy(self) -> Array:
        """An array over the same memory."""
        if not isinstance(self._content, np.ndarray):
            raise RuntimeError("the OrtValue holds no tensor; get such a result from run or copy_outputs_to_cpu")
        return self._content.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, *, stream: None = None, **requests: Any) -> Any:
        return self.numpy().__dlpack__(**requests)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    to_dlpack = __dlpack__

    def data_ptr(self) -> int:
        array = self.numpy()
        return array.ctypes.data if array.size else 0

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return type_of(self._content.dtype) if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        return NUMBERS[type_of(self.numpy().dtype)]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self.has_value() and self._declared_type.startswith("seq(tensor")

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the elements with as many of the same type."""
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError(f"data must be a NumPy array or an OrtValue, not {type(data).__name__}")
        source, target = np.asarray(data), self.numpy()
        if source.size != target.size or type_of(source.dtype) != type_of(target.dtype):
            raise RuntimeError(
                f"the value has {target.size} of {target.dtype}, not {source.size} of {source.dtype}; make a new one"
            )
        np.copyto(target, source.reshape(target.shape))


class OrtValueVector(list[OrtValue]):
    def push_back(self, value: Any, is_bool_tensor: bool = False, /) -> None:
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value, is_bool_tensor))

    def reserve(self, count: int, /) -> None:
        """A list grows by itself."""

    def shrink_to_fit(self) -> None:
        """A list shrinks by itself."""

    def element_type_at(self, index: int, /) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int, /) -> Any:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Any) -> list[Any]:
        return [to_tensor(value.to_dlpack()) if to_tensor else value.to_dlpack() for value in self]


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    if len(src) != len(dst):
        raise RuntimeError(f"there are {len(src)} sources and {len(dst)} destinations; give as many of each")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
