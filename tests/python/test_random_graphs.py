"""Random graphs of images, against a float64 reference in NumPy that is built beside each node."""

import math

import numpy as np
import onnx
import pytest

import burnish
from small_graphs import assert_close, assert_gradients, model, node, run, run_in_onnxruntime


def windows(x, kernel, strides, dilations, pads, fill):
    """[N, C, rows, columns, kernel rows, kernel columns]"""
    padded = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=fill)
    span = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(padded, span, (2, 3))
    return view[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def softmax(x, axes):
    powers = np.exp(x - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


class RandomGraph:
    """Every value has four axes. Each `add_` method appends a few nodes that read `x`, and returns the result."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick([7, 9, 11, 13, 17, 18, 21])
        self.nodes, self.formulas, self.stored, self.weights = [], {}, {}, {}
        shape = (self.pick([1, 2]), self.pick([1, 3, 4, 8, 18]), *self.random.integers(3, 10, 2))
        self.feeds = {"x": self.random.normal(size=shape).astype(np.float32)}
        self.values = {"x": self.feeds["x"].astype(np.float64)}
        self.images = ["x"]
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("add_")] + [self.add_conv] * 3
        self.images.append(self.add_conv("x"))
        for _ in range(self.random.integers(3, 12)):
            self.images.append(self.pick(kinds)(self.pick(self.images[-3:] + self.images[-1:] * 3)))
        self.outputs = list(dict.fromkeys([self.images[-1], self.pick(self.images[1:])]))

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape(self, name):
        return self.values[name].shape

    def constant(self, array):
        name = f"c{len(self.stored)}"
        self.stored[name] = self.values[name] = np.asarray(array)
        return name

    def weight(self, *shape, scale=1.0):
        same = [name for name, array in self.weights.items() if array.shape == shape]
        if same and self.random.random() < 0.3:
            return self.pick(same)
        name = self.constant((self.random.normal(size=shape) * scale).astype(np.float32))
        self.weights[name] = self.stored[name]
        return name

    def emit(self, op_type, inputs, formula, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(node(op_type, " ".join(inputs), name, **attributes))
        self.formulas[name] = (inputs, formula)
        self.values[name] = formula(*(self.values.get(item) for item in inputs))
        return name

    def emit_with_lists(self, op_type, x, formula, since, lists, **attributes):
        """The lists are attributes before opset `since`, and inputs from then on."""
        if self.opset < since:
            return self.emit(op_type, [x], formula, **lists, **attributes)
        return self.emit(op_type, [x, *map(self.constant, lists.values())], lambda a, *_: formula(a), **attributes)

    def reference(self, weights):
        values = self.values | weights
        for name, (inputs, formula) in self.formulas.items():
            values[name] = formula(*(values.get(item) for item in inputs))
        return values[self.outputs[0]]

    def model(self):
        outputs = {name: self.values[name].astype(np.float32) for name in self.outputs}
        return model(self.nodes, self.feeds, outputs, self.opset, **self.stored)

    def window(self, x, dilated):
        dilations = [self.pick([1, 1, 2]) if dilated else 1 for _ in range(2)]
        kernel = [
            min(self.pick([1, 2, 3, 3]), (n - 1) // d + 1) for n, d in zip(self.shape(x)[2:], dilations, strict=True)
        ]
        pads = [int(self.random.integers(size)) for size in kernel * 2]
        return kernel, [self.pick([1, 1, 2]) for _ in range(2)], dilations, pads

    def add_conv(self, x):
        channels = self.shape(x)[1]
        groups = self.pick([1, 1, channels, math.gcd(channels, 2)])
        filters = groups * self.pick([1, 2] if groups > 2 else [1, 3, 8, 17])
        kernel, strides, dilations, pads = self.window(x, dilated=True)

        def conv(a, w, b=None):
            taps = windows(a, kernel, strides, dilations, pads, 0)
            taps = taps.reshape(len(a), groups, -1, *taps.shape[2:])
            y = np.einsum("ngirckl,goikl->ngorc", taps, w.reshape(groups, -1, *w.shape[1:]))
            return y.reshape(len(a), filters, *y.shape[3:]) + (0 if b is None else b[:, None, None])

        w = self.weight(filters, channels // groups, *kernel, scale=(channels // groups * math.prod(kernel)) ** -0.5)
        inputs = [x, w, self.weight(filters)][: self.pick([2, 3])]
        return self.emit("Conv", inputs, conv, group=groups, strides=strides, dilations=dilations, pads=pads)

    def add_pool(self, x):
        kernel, strides, _, pads = self.window(x, dilated=False)
        op_type, combine, fill, extra = self.pick(
            [
                ("MaxPool", np.max, -np.inf, {}),
                ("AveragePool", np.nanmean, np.nan, {}),
                ("AveragePool", np.mean, 0, {"count_include_pad": 1}),
            ]
        )

        def pool(a):
            return combine(windows(a, kernel, strides, [1, 1], pads, fill), (4, 5))

        return self.emit(op_type, [x], pool, kernel_shape=kernel, strides=strides, pads=pads, **extra)

    def add_batch_norm(self, x):
        def normalize(a, *vectors):
            scale, bias, mean, variance = (vector[:, None, None].astype(np.float64) for vector in vectors)
            return (a - mean) / np.sqrt(variance + 0.01) * scale + bias

        x = self.add_conv(x) if self.random.random() < 0.6 else x
        channels = self.shape(x)[1]
        statistics = [self.constant(self.random.uniform(0.3, 2, channels).astype(np.float32)) for _ in range(2)]
        inputs = [x, self.weight(channels), self.weight(channels), *statistics]
        return self.emit("BatchNormalization", inputs, normalize, epsilon=0.01)

    def add_activation(self, x):
        op_type, formula = self.pick(
            [
                ("Relu", lambda a: np.maximum(a, 0)),
                ("LeakyRelu", lambda a: np.maximum(a, 0.01 * a)),
                ("Sigmoid", lambda a: 0.5 + 0.5 * np.tanh(a / 2)),
                ("Tanh", np.tanh),
                ("Softplus", lambda a: np.logaddexp(a, 0)),
                ("HardSigmoid", lambda a: np.clip(0.2 * a + 0.5, 0, 1)),
                ("Identity", lambda a: a),
                ("Dropout", lambda a: a),
            ]
        )
        y = self.emit(op_type, [x], formula)
        return self.emit("Mul", [x, y], np.multiply) if self.random.random() < 0.25 else y

    def add_clip(self, x):
        bounds = {"min": np.float32(-0.75), "max": np.float32(1.25)}
        return self.emit_with_lists("Clip", x, lambda a: np.clip(a, -0.75, 1.25), 11, bounds)

    def add_arithmetic(self, x):
        shape = self.shape(x)
        fitting = [y for y in self.images if all(a in (b, 1) for a, b in zip(self.shape(y), shape, strict=True))]
        broadcast = self.pick([(shape[1], 1, 1), (1, shape[1], 1, 1), (shape[3],), (1,), shape[1:]])
        other = self.pick(fitting) if self.random.random() < 0.5 else self.weight(*broadcast)
        op_type, formula = self.pick([("Add", np.add), ("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply)])
        return self.emit(op_type, self.pick([[x, other], [other, x]]), formula)

    def add_concat(self, x):
        axis = self.pick([1, 1, 2, 3])
        others = [
            y for y in self.images if np.array_equal(np.delete(self.shape(y), axis), np.delete(self.shape(x), axis))
        ]
        return self.emit("Concat", [x, self.pick(others)], lambda *parts: np.concatenate(parts, axis), axis=axis)

    def add_transpose(self, x):
        order = [0, *map(int, self.random.permutation([1, 2, 3]))]
        return self.emit("Transpose", [x], lambda a: a.transpose(order), perm=order)

    def add_reshape(self, x):
        batch, *sizes = self.shape(x)
        target = [batch, *map(int, self.random.permutation(sizes))]
        return self.emit("Reshape", [x, self.constant([0, -1, *target[2:]])], lambda a, _: a.reshape(target))

    def add_slice(self, x):
        axis = self.pick([1, 2, 3])
        start = int(self.random.integers(self.shape(x)[axis] // 2 + 1)) % self.shape(x)[axis]
        lists = {"starts": [start], "ends": [2**31], "axes": [axis]}
        return self.emit_with_lists("Slice", x, lambda a: np.delete(a, range(start), axis), 10, lists)

    def add_pad(self, x):
        mode = self.pick(["constant", "edge"])
        before, after = ([0, 0, *map(int, self.random.integers(3, size=2))] for _ in range(2))
        amounts = list(zip(before, after, strict=True))
        return self.emit_with_lists(
            "Pad", x, lambda a: np.pad(a, amounts, mode), 11, {"pads": before + after}, mode=mode
        )

    def add_reduction(self, x):
        axes = self.pick([[2, 3], [1], [3], [1, 2]])
        op_type, formula = self.pick([("ReduceMean", np.mean), ("ReduceMax", np.max)])
        y = self.emit_with_lists(op_type, x, lambda a: formula(a, tuple(axes), keepdims=True), 18, {"axes": axes})
        return self.emit("Sub", [x, y], np.subtract) if op_type == "ReduceMean" and self.random.random() < 0.5 else y

    def add_softmax(self, x):
        axis = self.pick([1, 2, 3])
        axes = (axis,) if self.opset >= 13 else tuple(range(axis, 4))
        return self.emit("Softmax", [x], lambda a: softmax(a, axes), axis=axis)

    def add_linear(self, x):
        width = self.shape(x)[3]
        y = self.emit("MatMul", [x, self.weight(width, self.pick([1, 5, width]), scale=width**-0.5)], np.matmul)
        return self.emit("Add", [y, self.weight(self.shape(y)[3])], np.add)

    def add_attention(self, x):
        keys = self.emit("Transpose", [x], lambda a: a.swapaxes(2, 3), perm=[0, 1, 3, 2])
        scores = self.emit("MatMul", [x, keys], np.matmul)
        scaled = self.emit("Div", [scores, self.constant(np.float32(8))], np.divide)
        weights = self.emit("Softmax", [scaled], lambda a: softmax(a, 3), axis=3)
        return self.emit("MatMul", [weights, self.add_linear(x)], np.matmul)

    def add_layer_norm(self, x):
        mean = self.emit_with_lists("ReduceMean", x, lambda a: a.mean(3, keepdims=True), 18, {"axes": [3]})
        centered = self.emit("Sub", [x, mean], np.subtract)
        squares = self.emit("Pow", [centered, self.constant(np.float32(2))], np.power)
        variance = self.emit_with_lists("ReduceMean", squares, lambda a: a.mean(3, keepdims=True), 18, {"axes": [3]})
        deviation = self.emit("Sqrt", [self.emit("Add", [variance, self.constant(np.float32(0.125))], np.add)], np.sqrt)
        normal = self.emit("Div", [centered, deviation], np.divide)
        return self.emit("Mul", [normal, self.weight(self.shape(x)[3])], np.multiply)

    def add_upsampling(self, x):
        def doubled(a, *_):
            return a.repeat(2, 2).repeat(2, 3)

        scales = np.float32([1, 1, 2, 2])
        if self.opset < 11:
            return self.emit_with_lists("Upsample", x, doubled, 9, {"scales": scales})
        return self.emit("Resize", [x, self.constant(np.float32([])), self.constant(scales)], doubled)


def check(seed):
    graph = RandomGraph(seed)
    source = graph.model()
    optimized = onnx.load_from_string(burnish.optimize(source.SerializeToString()))
    onnx.checker.check_model(optimized)
    for results in (run(source, graph.feeds), run(optimized, graph.feeds), run_in_onnxruntime(optimized, graph.feeds)):
        for name, got in zip(graph.outputs, results, strict=True):
            assert_close(got, graph.values[name].astype(np.float32), 5e-4, least_scale=0.1)  # terms near 1 may cancel
    assert_gradients(source, graph.feeds, graph.weights, graph.reference, graph.random)


@pytest.mark.parametrize("seed", range(100))
def test_running_optimizing_and_gradients_agree_with_the_reference(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 3000))
def test_many_more_graphs(seed):
    check(seed)
