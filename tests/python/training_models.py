"""Small models for the tests of training."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def model_of(nodes, inputs, outputs, weights=None, opset=17, ir_version=8, dtype=np.float32):
    """`inputs` and `outputs` map a name to a shape, or to (NumPy type, shape). Lists of floats take `dtype`."""

    def declare(name, declared):
        kind, shape = declared if isinstance(declared, tuple) else (dtype, declared)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)

    def store(name, values):
        array = np.asarray(values)
        return numpy_helper.from_array(array.astype(dtype) if array.dtype.kind == "f" else array, name)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(*entry) for entry in inputs.items()],
        [declare(*entry) for entry in outputs.items()],
        [store(*entry) for entry in (weights or {}).items()],
    )
    if ir_version < 4:
        graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    return model.SerializeToString()


def stored(model):
    """The initializers of a model's bytes or file."""
    proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}


def floats(values):
    return np.asarray(values, np.float32)


# The mean over samples of the sum of output times target, so that the target is the gradient.
TARGET_IS_GRADIENT = model_of(
    [
        node("Mul", ["y", "t"], ["product"]),
        node("ReduceMean", ["product"], ["mean"], axes=[0]),
        node("ReduceSum", ["mean"], ["loss"], keepdims=0),
    ],
    {"y": None, "t": None},
    {"loss": []},
)


def offsets(**weights):
    """y = x + the weights, each flattened, side by side."""
    size = sum(np.size(weight) for weight in weights.values())
    nodes = [node("Reshape", [name, "flat"], [f"{name}_flat"]) for name in weights]
    nodes += [node("Concat", [f"{name}_flat" for name in weights], ["all"], axis=0), node("Add", ["x", "all"], ["y"])]
    return model_of(nodes, {"x": ["N", size]}, {"y": ["N", size]}, {**weights, "flat": [-1]})


def push(trainer, gradients):
    """One step of an `offsets` model under TARGET_IS_GRADIENT. Each row is one sample's gradient."""
    gradients = np.atleast_2d(floats(gradients))
    return trainer.step({"x": np.zeros_like(gradients)}, gradients)


def small_cnn(seed=0, batch="N", dropout=0.0, **options):
    """Conv, batch norm, ReLU, pooling and a Gemm: [batch, 2, 6, 6] to 3 classes."""
    random = np.random.default_rng(seed)
    weights = {
        "conv.weight": random.normal(0, 0.4, (4, 2, 3, 3)),
        "bn.weight": random.uniform(0.5, 1.5, 4),
        "bn.bias": random.normal(0, 0.2, 4),
        "bn.running_mean": random.normal(0, 0.2, 4),
        "bn.running_var": random.uniform(0.5, 1.5, 4),
        "fc.weight": random.normal(0, 0.5, (3, 4)),
        "fc.bias": random.normal(0, 0.1, 3),
    }
    nodes = [
        node("Conv", ["x", "conv.weight"], ["conv"], pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["conv", "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var"], ["bn"]),
        node("Relu", ["bn"], ["relu"]),
        node("GlobalAveragePool", ["relu"], ["pooled"]),
        node("Flatten", ["pooled"], ["features"]),
    ]
    if dropout:
        ratio = helper.make_tensor("ratio", TensorProto.FLOAT, [], [dropout])
        nodes += [node("Constant", [], ["ratio"], value=ratio), node("Dropout", ["features", "ratio"], ["kept"])]
    nodes.append(node("Gemm", ["kept" if dropout else "features", "fc.weight", "fc.bias"], ["y"], transB=1))
    return model_of(nodes, {"x": [batch, 2, 6, 6]}, {"y": [batch, 3]}, weights, **options)


def images(seed, count=4, dtype=np.float32):
    """Feeds and labels for `small_cnn`."""
    random = np.random.default_rng(1000 + seed)
    return {"x": random.normal(size=(count, 2, 6, 6)).astype(dtype)}, random.integers(0, 3, count)


def assert_same(got, want, tolerance=0.0):
    """For two dicts of arrays."""
    assert got.keys() == want.keys()
    for name, array in want.items():
        np.testing.assert_allclose(got[name], array, rtol=tolerance, atol=tolerance, err_msg=name)
