"""ONNX Runtime's exceptions, and which of them it raises for each of burnish's faults."""

import os
import re

from burnish._errors import Error


class Fail(Error):
    """A fault that has no class of its own, such as shapes that do not fit an operator."""


class InvalidArgument(Error):
    """A name, a type, a shape or an index that the model does not take."""


class NoSuchFile(Error):
    """The model's file is missing."""


class InvalidProtobuf(Error):
    """The file or the bytes are no ONNX model."""


class InvalidGraph(Error):
    """A node breaks its operator's definition."""


class NotImplemented(Error):
    """A valid model, or a part of the API, that burnish cannot run."""


class ModelLoadCanceled(Error):
    """`SessionOptions.set_load_cancellation_flag` stopped the loading."""


def _never_raised(name: str) -> type[Error]:
    return type(name, (Error,), {"__doc__": "Never raised; programs name it in `except`.", "__module__": __name__})


DeviceReset = _never_raised("DeviceReset")
EngineError = _never_raised("EngineError")
EPFail = _never_raised("EPFail")
ModelLoaded = _never_raised("ModelLoaded")
ModelRequiresCompilation = _never_raised("ModelRequiresCompilation")
NoModel = _never_raised("NoModel")
NotFound = _never_raised("NotFound")
RuntimeException = _never_raised("RuntimeException")

# The core tells its faults apart only by their messages. The first pattern that is found decides, and else it is Fail.
_Patterns = list[tuple[str, type[Error]]]
_VALID_OPERATORS = r"ai\.onnx\.|com\.microsoft\.|String|RegexFullMatch|TfIdfVectorizer|ImageDecoder"
_READING: _Patterns = [
    (r': tensor "|more memory', Fail),
    (r"it holds no graph|it is empty", InvalidArgument),
    (r"no opset_import", Fail),
    (r"", InvalidProtobuf),
]
_OPENING: _Patterns = [
    (r"the newest known is", Fail),
    (rf"\n +operator (?!{_VALID_OPERATORS})\w+\.", Fail),
    (rf"\n +operator (?!{_VALID_OPERATORS})|is malformed|\n +[^\n]*(attribute|\d+ inputs)", InvalidGraph),
    (r"parts that burnish cannot run", NotImplemented),
    (r"an output of the graph needs", Fail),
    (r"which is no input, initializer or output", InvalidArgument),
]
_RUNNING: _Patterns = [(r"index -?\d+ is out of range", InvalidArgument)]


def _classified(error: Error, patterns: _Patterns) -> Error:
    message = str(error)
    return next((kind for pattern, kind in patterns if re.search(pattern, message)), Fail)(message)


def fault_in_reading(error: Error, source: str | bytes) -> Error:
    if isinstance(error, Fail):
        return error
    if isinstance(source, str) and not os.path.exists(source):
        return NoSuchFile(str(error))
    return _classified(error, _READING)


def fault_in_opening(error: Error) -> Error:
    return _classified(error, _OPENING)


def fault_in_running(error: Error) -> Error:
    return _classified(error, _RUNNING)
