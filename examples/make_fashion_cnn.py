"""Writes fashion_cnn.onnx, the small untrained network that `make demo` trains. Needs the onnx package."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LABELS = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]
# Each block is a 3x3 convolution, a batch norm and a ReLU: its channels, and whether pooling follows.
BLOCKS = [(16, True), (32, True), (64, False)]
SIDE = 28


def build() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []

    def add(operator: str, name: str, x: str, stored: dict[str, np.ndarray], **attributes: object) -> str:
        weights.extend(numpy_helper.from_array(v.astype(np.float32), f"{name}.{k}") for k, v in stored.items())
        node = helper.make_node(operator, [x, *(f"{name}.{key}" for key in stored)], [name], name=name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        nodes.append(node)
        return name

    x, channels, side = "image", 1, SIDE
    for block, (wider, pools) in enumerate(BLOCKS, 1):
        kernel = random.normal(0, (9 * channels) ** -0.5, (wider, channels, 3, 3))
        x = add("Conv", f"conv{block}", x, {"weight": kernel}, kernel_shape=[3, 3], pads=[1] * 4)
        ones, zeros = np.ones(wider), np.zeros(wider)
        x = add("BatchNormalization", f"norm{block}", x, {"weight": ones, "bias": zeros, "mean": zeros, "var": ones})
        x = add("Relu", f"relu{block}", x, {})
        channels = wider
        if pools:
            x = add("MaxPool", f"pool{block}", x, {}, kernel_shape=[2, 2], strides=[2, 2])
            side //= 2
    x = add("Flatten", "features", x, {})
    head = {"weight": random.normal(0, 0.01, (len(LABELS), channels * side * side)), "bias": np.zeros(len(LABELS))}
    x = add("Gemm", "scores", x, head, transB=1)

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 1, SIDE, SIDE])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", len(LABELS)])
    graph = helper.make_graph(nodes, "fashion_cnn", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    preprocess = {"normalize": "signed", "bgr": False}
    helper.set_model_props(model, {"burnish.labels": json.dumps(LABELS), "burnish.preprocess": json.dumps(preprocess)})
    return model


if __name__ == "__main__":
    onnx.save(build(), Path(__file__).with_name("fashion_cnn.onnx"))
