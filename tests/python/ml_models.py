"""Models of ai.onnx.ml, and the comparison of what they give with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from burnish import ort

ML = "ai.onnx.ml"

onnxruntime.set_default_logger_severity(4)


def ml_node(op_type, inputs="x", outputs="y", **attributes):
    return helper.make_node(op_type, inputs.split(), outputs.split(), domain=ML, **attributes)


def declared(name, value):
    if isinstance(value, onnx.TypeProto):
        return helper.make_value_info(name, value)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)


def ml_model(nodes, inputs, opset=3, outputs=None, stored=()):
    """`inputs` are arrays or types. The outputs are by default the last node's, and have no declared types."""
    results = [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output]
    graph = helper.make_graph(nodes, "ml", [declared(*entry) for entry in inputs.items()], results, stored)
    imports = [helper.make_opsetid(ML, opset), helper.make_opsetid("", 21)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()


def session_of(source, runtime=ort, threads=1):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(source, options)


def apply(op_type, x, outputs="y", opset=3, **attributes):
    source = ml_model([ml_node(op_type, outputs=outputs, **attributes)], {"x": x}, opset)
    return session_of(source).run(None, {"x": x})


def assert_alike(got, want, tolerance=2e-5):
    """Of the same types, with dictionaries in the same order."""
    assert type(got) is type(want)
    if isinstance(want, list) and want and isinstance(want[0], dict):
        assert [list(row) for row in got] == [list(row) for row in want]
        assert_alike(*(np.array([list(row.values()) for row in rows]) for rows in (got, want)), tolerance)
    elif isinstance(want, list):
        for one, other in zip(got, want, strict=True):
            assert_alike(one, other, tolerance)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance)
        else:
            assert got.tolist() == want.tolist()


def assert_as_onnxruntime(source, *all_feeds, tolerance=2e-5):
    ours, theirs = session_of(source), session_of(source, onnxruntime)
    for kind in ("get_inputs", "get_outputs"):
        assert [one.type for one in getattr(ours, kind)() if one.type.startswith(("map", "seq"))] == [
            one.type for one in getattr(theirs, kind)() if one.type.startswith(("map", "seq"))
        ]
    for feeds in all_feeds:
        assert_alike(ours.run(None, feeds), theirs.run(None, feeds), tolerance)


def assert_node(op_type, x, outputs="y", opset=3, tolerance=2e-5, **attributes):
    source = ml_model([ml_node(op_type, outputs=outputs, **attributes)], {"x": x}, opset)
    assert_as_onnxruntime(source, {"x": x}, tolerance=tolerance)
