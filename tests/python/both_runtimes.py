"""Makes the same call on ONNX Runtime and on burnish.ort, and compares what comes back or what is raised."""

import enum
import warnings

import numpy as np
import onnx.parser
import onnxruntime

from burnish import ort

PAIR, TRIPLE = np.float32([1, 2]), np.float32([1, 2, 3])

onnxruntime.set_default_logger_severity(4)


def parsed(graph, opset=17, ir_version=8):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "my": 1]> g {graph}')


def model(graph, **versions):
    return parsed(graph, **versions).SerializeToString()


def identity(declared="float[N]"):
    return model(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")


# y = (x + w) · k, where a feed may replace w.
WEIGHTED_GRAPH = """(float[N] x, float[2] w) => (float[2] y, float[2] t) <float[2] w = {1, 2}, float[2] k = {3, 4}>
    { t = Add(x, w) y = Mul(t, k) }"""
WEIGHTED = model(WEIGHTED_GRAPH)


def configured(options, *calls, **attributes):
    """Each call is a method's name and its arguments."""
    for name, *arguments in calls:
        getattr(options, name)(*arguments)
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


def plain(value):
    """Something that `==` compares, and that tells a list from a tuple or an array."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype.name, value.shape, repr(value.tolist()), value.flags.writeable
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if type(value).__name__ == "OrtValue":
        return "OrtValue", value.data_type(), value.shape(), value.element_type(), plain(value.numpy())
    if type(value).__name__ == "NodeArg":
        return str(value), value.name, value.type, value.shape
    if isinstance(value, enum.Enum) or hasattr(value, "__members__"):
        return value.name, int(value)
    return value


def outcome(call, module):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = plain(call(module))
        except Exception as error:
            result = "raises", type(error).__name__
    return result, {warning.category for warning in caught}


def assert_same(call, raises=None):
    """`raises` names the exception, so that a mistake in the test, which would fail on both, cannot pass."""
    want = outcome(call, onnxruntime)
    has_raised = isinstance(want[0], tuple) and want[0][:1] == ("raises",)
    assert (want[0][1] if has_raised else None) == raises, f"ONNX Runtime gave {want}"
    got = outcome(call, ort)
    assert got == want, f"burnish gave {got}, and ONNX Runtime {want}"
