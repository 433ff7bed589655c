"""Devices, and the descriptions of their memory. Any can be named, but only the CPU holds values."""

from dataclasses import dataclass, field
from typing import Any, Self

from burnish.ort._enums import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtHardwareDeviceType,
    OrtMemType,
)

_TYPES = {"cpu": 0, "cuda": 1, "gpu": 1, "webgpu": 1, "cann": 3, "npu": 3, "dml": 4}
_VENDORS = {"cuda": OrtDeviceVendorId.NVIDIA, "dml": OrtDeviceVendorId.MICROSOFT, "cann": OrtDeviceVendorId.HUAWEI}


def get_ort_device_type(device_type: str) -> int:
    if device_type not in _TYPES:
        raise Exception(f"there is no device type {device_type!r}; use 'cpu'")  # ONNX Runtime's class for this
    return _TYPES[device_type]


class OrtDevice:
    """Both of ONNX Runtime's classes of this name: made by `make`, or from (type, memory type, [vendor,] id)."""

    def __init__(self, device_type: "int | OrtDevice", mem_type: int = 0, *ids: int) -> None:
        if isinstance(device_type, OrtDevice):
            vars(self).update(vars(device_type))
            return
        self._type, self._mem_type = device_type, mem_type
        self._vendor, self._id = (0, 0, *ids)[-2:]

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        vendor = vendor_id if vendor_id >= 0 else _VENDORS.get(ort_device_name, 0)
        return cls(get_ort_device_type(ort_device_name), 0, int(vendor), device_id)

    def _get_c_device(self) -> Self:
        return self

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return self._type

    def device_vendor_id(self) -> int:
        return self._vendor

    def device_mem_type(self) -> int:
        return self._mem_type

    vendor_id, mem_type = device_vendor_id, device_mem_type
    default_memory = cpu = staticmethod(lambda: 0)
    cuda = gpu = webgpu = staticmethod(lambda: 1)
    fpga = staticmethod(lambda: 2)
    cann = npu = staticmethod(lambda: 3)
    dml = staticmethod(lambda: 4)


def require_cpu(device: str | OrtDevice) -> None:
    if (get_ort_device_type(device) if isinstance(device, str) else device.device_type()) != _TYPES["cpu"]:
        raise RuntimeError("burnish keeps values only in the CPU's memory; use the device 'cpu'")


@dataclass
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0


class OrtArenaCfg:
    """Tunes ONNX Runtime's allocator, and so does nothing here."""

    def __init__(self, *settings: Any) -> None:
        self.settings = settings


@dataclass
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass
class OrtEpDevice:
    ep_name: str = "CPUExecutionProvider"
    ep_vendor: str = "burnish"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo | None:
        return OrtMemoryInfo() if memory_type == OrtDeviceMemoryType.DEFAULT else None
