"""The classes of ONNX Runtime that burnish has no counterpart of. They can be imported, and refuse every use."""

from typing import Any, NoReturn

from burnish.ort import _errors


class _Refusing(type):
    remedy: str

    def __call__(cls, *arguments: Any, **named: Any) -> NoReturn:
        raise _errors.NotImplemented(f"burnish has no {cls.__name__}; {cls.remedy}")

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls  # each factory method refuses as the constructor does


class SparseTensor(metaclass=_Refusing):
    remedy = "feed a dense array"


class LoraAdapter(metaclass=_Refusing):
    remedy = "feed the adapter's tensors as inputs, or merge them into the weights"


class AdapterFormat(metaclass=_Refusing):
    remedy = LoraAdapter.remedy


class ModelCompiler(metaclass=_Refusing):
    remedy = "open the ONNX file itself"


class ModelPackage(metaclass=_Refusing):
    remedy = ModelCompiler.remedy


class ModelPackageContext(metaclass=_Refusing):
    remedy = ModelCompiler.remedy
