"""One table of nodes, with the attributes and ranks that ONNX's own cases leave out.

Each runs as in ONNX Runtime, runs alike in float64, and has the gradient that central differences give.
"""

from dataclasses import dataclass

import numpy as np
import pytest

from small_graphs import assert_as_onnxruntime, assert_close, assert_gradients, model, node, one_node, run


@dataclass
class Weight:
    """A float operand that has a gradient."""

    shape: tuple
    low: float = -1
    high: float = 1


def w(*shape):
    return Weight(shape)


def positive(*shape):
    return Weight(shape, 0.2, 0.9)


def case(op_type, *operands, **options):
    return pytest.param(op_type, operands, options, id=op_type)


def f32(*values):
    return np.array(values, np.float32)


UNARY = """Abs Neg Exp Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Relu LeakyRelu Elu Selu Celu Gelu Sigmoid
    HardSigmoid HardSwish Tanh Softsign Softplus Mish Softmax LogSoftmax Transpose Flatten Trilu LpNormalization"""
REDUCTIONS = "Sum Mean Prod Min Max SumSquare L1 L2 LogSum LogSumExp"
IMAGE = w(2, 4, 5, 6)
VOLUME = w(2, 2, 4, 5, 3)
LENGTHS = np.int32([5, 2, 3])
STATE = w(2, 3, 4)

CASES = [
    *(case(name, w(3, 5)) for name in UNARY.split()),
    *(case(name, positive(3, 5)) for name in ("Sqrt", "Log", "Reciprocal")),
    *(case(name, w(2, 1, 4), positive(3, 1)) for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Mean")),
    *(case("Reduce" + name, positive(2, 3, 4), [0, -1], keepdims=0) for name in REDUCTIONS.split()),
    case("Pow", positive(2, 3), w(3)),
    case("Mod", w(2, 3), positive(3), fmod=1),
    case("PRelu", IMAGE, w(4, 1, 1)),
    case("LeakyRelu", w(9), alpha=-0.5),
    case("Shrink", w(9), bias=0.2),
    case("Clip", w(9), np.float32(-0.3), np.float32(0.4)),
    case("Where", np.array([True, False, True]), w(2, 3), w(2, 1)),
    case("Softmax", IMAGE, axis=1),
    case("CumSum", w(3, 4), np.int64(0), exclusive=1, reverse=1),
    case("TopK", w(5, 3), [2], axis=0, largest=0, outputs="y indices"),
    # Convolution and pooling.
    case("Conv", w(2, 4, 9), w(6, 2, 3), w(6), group=2, strides=[2], pads=[2, 0], dilations=[2]),
    case("Conv", IMAGE, w(8, 1, 3, 2), group=4, auto_pad="SAME_LOWER", strides=[2, 1]),
    case("Conv", VOLUME, w(4, 1, 2, 3, 2), w(4), group=2, strides=[2, 1, 1], pads=[1, 0, 1, 0, 1, 1]),
    case("ConvTranspose", w(2, 4, 5), w(4, 3, 3), w(6), group=2, strides=[2], pads=[1, 0], output_padding=[1]),
    case("ConvTranspose", IMAGE, w(4, 3, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]),
    case("ConvTranspose", IMAGE, w(4, 1, 4, 3), group=4, strides=[2, 2], auto_pad="SAME_UPPER"),
    case("ConvTranspose", IMAGE, w(4, 2, 3, 3), strides=[2, 2], output_shape=[10, 12]),
    case("ConvTranspose", VOLUME, w(2, 3, 2, 2, 3), w(3), strides=[2, 1, 2], dilations=[2, 1, 1], pads=[1, 0, 0] * 2),
    case("MaxPool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1, outputs="y indices"),
    case("MaxPool", VOLUME, kernel_shape=[2, 2, 2], dilations=[2, 1, 1], storage_order=1, outputs="y indices"),
    case("AveragePool", VOLUME, kernel_shape=[3, 2, 2], strides=[2, 2, 1], pads=[1, 1, 0, 1, 0, 1]),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1),
    case("MaxPool", w(1, 2, 1, 6), kernel_shape=[2, 2], strides=[2, 2]),
    case("LpPool", IMAGE, kernel_shape=[2, 3], p=3, strides=[2, 2], pads=[0, 1, 0, 1]),
    case("GlobalAveragePool", VOLUME),
    case("GlobalMaxPool", w(2, 3, 7)),
    case("GlobalLpPool", IMAGE),
    # Normalization.
    case("BatchNormalization", w(3, 2, 4), w(2), w(2), f32(0.1, -0.2), f32(0.5, 2)),
    case("InstanceNormalization", IMAGE, w(4), w(4)),
    case("GroupNormalization", IMAGE, w(4), w(4), num_groups=2),
    case("InstanceNormalization", w(2, 9, 7), w(9), w(9)),
    case("GroupNormalization", w(2, 12, 3, 2), w(12), w(12), num_groups=3),
    case("LayerNormalization", IMAGE, w(5, 6), w(5, 6), axis=2, outputs="y mean deviation"),
    case("RMSNormalization", w(2, 3, 8), w(8), opset=23),
    case("MeanVarianceNormalization", IMAGE),
    case("LRN", IMAGE, size=3, alpha=0.5),
    # Products.
    case("MatMul", w(2, 1, 3, 4), w(5, 4, 2)),
    case("MatMul", w(4), w(2, 4, 3)),
    case("MatMul", w(2, 3, 4), w(4)),
    case("Gemm", w(4, 3), w(5, 4), w(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Einsum", w(2, 3, 4, 5), w(2, 6, 4, 5), equation="bqhd, bkhd -> bhqk"),
    case("Einsum", w(2, 3), w(3, 4), w(4, 2), equation="ij,jk,ki"),
    case("Einsum", w(2, 1, 3, 4), w(1, 5, 4, 2), equation="...ij,...jk->...ki"),
    case("Einsum", w(3, 2, 3), w(4), equation="iji,k->kij"),
    case("Attention", w(2, 4, 3, 8), w(2, 2, 5, 8), w(2, 2, 5, 4), w(3, 5), opset=23),
    case("Attention", w(2, 5, 8), w(2, 5, 8), w(2, 5, 8), opset=23, q_num_heads=2, kv_num_heads=2, is_causal=1),
    case("RotaryEmbedding", w(1, 2, 3, 6), w(4, 2), w(4, 2), [[3, 0, 1]], opset=23, rotary_embedding_dim=4),
    # Recurrent layers.
    case("RNN", w(5, 3, 2), w(1, 4, 2), w(1, 4, 4), hidden_size=4, direction="reverse", activations=["Softsign"]),
    case("GRU", w(5, 3, 2), w(1, 12, 2), w(1, 12, 4), w(1, 24), hidden_size=4, clip=0.7),
    case(
        "GRU", w(5, 3, 2), w(2, 12, 2), w(2, 12, 4), w(2, 24), LENGTHS, STATE,
        hidden_size=4, direction="bidirectional", linear_before_reset=1, outputs="y h",
    ),
    case(
        "LSTM", w(5, 3, 2), w(2, 16, 2), w(2, 16, 4), w(2, 32), LENGTHS, STATE, STATE, w(2, 12),
        hidden_size=4, direction="bidirectional", outputs="y h c",
    ),
    case(
        "LSTM", w(1, 3, 2), w(1, 16, 2), w(1, 16, 4), None, None, w(1, 3, 4), w(1, 3, 4),
        hidden_size=4, input_forget=1, activations=["HardSigmoid", "Tanh", "ScaledTanh"],
        activation_alpha=[0.3, 2.0], activation_beta=[0.4, 0.5], outputs="y h c",
    ),
    case("GRU", w(4, 1, 2), w(2, 12, 2), w(2, 12, 4), w(2, 24), hidden_size=4, direction="bidirectional"),
    case("LSTM", w(1, 2, 2), w(2, 16, 2), w(2, 16, 4), hidden_size=4, direction="bidirectional", outputs="y h c"),
    case(
        "RNN", w(5, 3, 2), w(2, 4, 2), w(2, 4, 4),
        hidden_size=4, direction="bidirectional", activations=["Softsign", "Tanh"],
    ),
    case(
        "RNN", w(5, 3, 2), w(2, 4, 2), w(2, 4, 4),
        hidden_size=4, direction="bidirectional", activations=["Elu", "Elu"], activation_alpha=[0.3, 2.0],
    ),
    # Movement and indexing.
    case("Slice", IMAGE, [-1, 1], [-100, 2**63 - 1], [3, 2], [-2, 3]),
    case("Concat", w(2, 3), w(2, 0), w(2, 1), axis=-1),
    case("Split", w(7, 2), num_outputs=3, outputs="y second third"),
    case("Expand", w(3, 1), [2, 1, 4]),
    case("Tile", w(2, 3), [2, 3]),
    case("DepthToSpace", w(2, 8, 2, 3), blocksize=2, mode="CRD"),
    case("SpaceToDepth", w(2, 3, 4, 6), blocksize=2),
    *(case("Pad", IMAGE, [0, 0, 2, 1, 0, 0, 1, 3], mode=mode) for mode in ("reflect", "edge", "wrap")),
    case("Pad", w(3, 4), [1, -1, -2, 2], np.float32(3)),
    case("Gather", w(3, 4), [[0, -1], [3, 3]], axis=1),
    case("GatherElements", w(3, 4), [[0, -1], [2, 2]], axis=1),
    case("GatherND", w(2, 3, 4), [[[0], [-1]], [[1], [1]]], batch_dims=1),
    case("ScatterElements", w(3, 4), [[0, -1], [1, 0]], w(2, 2)),
    *(case("ScatterND", w(3, 4), [[0], [2], [0]], w(3, 4), reduction=how) for how in ("add", "mul", "max")),
    case("ReverseSequence", w(3, 5, 2), LENGTHS.astype(np.int64), batch_axis=0, time_axis=1),
    case("Compress", w(2, 4), [True, False, True, True], axis=1),
    case("Unique", w(2, 4)),
    # Withdrawn from the first opsets.
    *(case(name, w(3, 5), opset=7, alpha=0.5, beta=1.5) for name in ("Affine", "ScaledTanh", "ParametricSoftplus")),
    case("Scale", w(3, 5), opset=7, scale=3.0),
    case("ImageScaler", IMAGE, opset=7, scale=2.0, bias=[1.0, 2.0, 3.0, 4.0]),
    case("Crop", IMAGE, opset=7, border=[1, 2, 0, 1]),
    case("Crop", IMAGE, opset=7, border=[1, 2, 0, 0], scale=[2, 3]),
    case("DynamicSlice", IMAGE, [1], [-1], [2], opset=9),
    case("MeanVarianceNormalization", IMAGE, opset=7),
    case("MeanVarianceNormalization", IMAGE, opset=7, across_channels=1, normalize_variance=0),
    # Resizing and losses.
    case("Resize", IMAGE, None, f32(1, 1, 2, 3), coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    case("Resize", IMAGE, None, f32(1, 1, 0.6, 1.7)),
    case("Resize", IMAGE, None, None, [2, 4, 9, 4], mode="linear", coordinate_transformation_mode="align_corners"),
    case("Resize", IMAGE, None, f32(1, 2, 2, 1), mode="linear"),
    case("Resize", VOLUME, None, f32(1, 1, 2, 2, 2), mode="linear"),
    case("Resize", IMAGE, None, None, [2, 4, 2, 3], mode="cubic", antialias=1, exclude_outside=1),
    case("Resize", IMAGE, f32(1, 1, 0.6, 1.5), opset=10),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    case("SoftmaxCrossEntropyLoss", w(2, 3, 2), [[0, -1], [2, 1]], f32(1, 2, 3), ignore_index=-1),
    case("NegativeLogLikelihoodLoss", w(3, 4), [0, 3, 3], reduction="none"),
]  # fmt: skip


def drawn(operands, dtype):
    random = np.random.default_rng(0)

    def draw(operand):
        if isinstance(operand, Weight):
            return random.uniform(operand.low, operand.high, operand.shape).astype(np.float32).astype(dtype)
        return operand.astype(dtype) if getattr(operand, "dtype", None) == np.float32 else operand

    return [draw(operand) for operand in operands]


@pytest.mark.parametrize(("op_type", "operands", "options"), CASES)
def test_result(op_type, operands, options):
    single = one_node(op_type, *drawn(operands, np.float32), **options)
    assert_as_onnxruntime(*single)
    double = run(*one_node(op_type, *drawn(operands, np.float64), **options))[0]
    assert_close(double, run(*single)[0].astype(np.float64))


@pytest.mark.parametrize(("op_type", "operands", "options"), CASES)
def test_gradient(op_type, operands, options):
    arrays = drawn(operands, np.float32)
    weights = {f"x{i}": arrays[i] for i, operand in enumerate(operands) if isinstance(operand, Weight)}

    def forward(values):
        given = [values.get(f"x{i}", array) for i, array in enumerate(drawn(operands, np.float64))]
        return run(*one_node(op_type, *given, **options))[0].reshape(1, -1)

    # Every operand is stored, so the model needs another input: one sample of zeros, added to the result.
    single, _ = one_node(op_type, *arrays, **options)
    feeds = {"zeros": np.zeros_like(forward({}), np.float32)}
    nodes = [*single.graph.node, node("Flatten", "y", "row", axis=0), node("Add", "row zeros", "sum")]
    stored = {f"x{i}": array for i, array in enumerate(arrays) if array is not None}
    source = model(nodes, feeds, {"sum": feeds["zeros"]}, single.opset_import[0].version, **stored)
    assert_gradients(source, feeds, weights, forward, np.random.default_rng(1))


@pytest.mark.parametrize(("channels", "groups"), [(12, 1), (12, 4), (4, 2), (9, 2)])
def test_a_group_norm_as_pytorch_writes_it(channels, groups):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=(2, channels, 4, 5)).astype(np.float32)}
    nodes = [
        node("Reshape", "x split", "rows"),
        node("InstanceNormalization", "rows ones shifts", "normalized"),
        node("Reshape", "normalized whole", "image"),
        node("Mul", "image scale", "y"),
    ]
    stored = {
        "split": np.int64([0, groups, -1]),
        "whole": np.int64(feeds["x"].shape),
        "ones": np.ones(groups, np.float32),
        "shifts": np.arange(groups, dtype=np.float32),
        "scale": rng.normal(size=(channels, 1, 1)).astype(np.float32),
    }
    assert_as_onnxruntime(model(nodes, feeds, {"y": feeds["x"]}, 17, **stored), feeds)
