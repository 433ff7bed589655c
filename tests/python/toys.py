"""Tiny models and data for testing what users touch, and a way to call the command."""

import json
import subprocess
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import burnish

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(burnish.__file__).parents[2] / "bin" / "burnish"
COLORS = {"blue": (30, 40, 220), "green": (40, 210, 50), "red": (220, 30, 40)}
SIDE = 16


def declare(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def model_of(nodes, inputs, outputs, **weights):
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "toy", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def classifier():
    """Conv, batch norm, pool and a head of four classes, for colour images."""
    random = np.random.default_rng(0)
    shapes = {"conv.weight": (8, 3, 3, 3), "fc.weight": (4, 8), "fc.bias": 4, "bn.bias": 8, "bn.mean": 8}
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {name: random.uniform(0.5, 1.5, 8).astype(np.float32) for name in ("bn.weight", "bn.var")}
    nodes = [
        helper.make_node("Conv", ["x", "conv.weight"], ["a"], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["a", "bn.weight", "bn.bias", "bn.mean", "bn.var"], ["b"]),
        helper.make_node("Relu", ["b"], ["c"]),
        helper.make_node("GlobalAveragePool", ["c"], ["d"]),
        helper.make_node("Flatten", ["d"], ["e"]),
        helper.make_node("Gemm", ["e", "fc.weight", "fc.bias"], ["y"], transB=1),
    ]
    return model_of(nodes, [declare("x", ["batch", 3, SIDE, SIDE])], [declare("y", ["batch", 4])], **weights)


def line(w=1.0):
    """y = w·x."""
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    return model_of([node], [declare("x", ["n", 1])], [declare("y", ["n", 1])], w=np.float32([[w]]))


def difference(first="a", second="b"):
    inputs = [declare(first, ["n"]), declare(second, ["n"])]
    return model_of([helper.make_node("Sub", [first, second], ["y"])], inputs, [declare("y", ["n"])])


def endless_loop():
    body = helper.make_graph(
        [helper.make_node("Identity", ["going"], ["goes_on"]), helper.make_node("Sin", ["old"], ["new"])],
        "body",
        [declare("trip", [], TensorProto.INT64), declare("going", [], TensorProto.BOOL), declare("old", [1])],
        [declare("goes_on", [], TensorProto.BOOL), declare("new", [1])],
    )
    loop = helper.make_node("Loop", ["", "yes", "x"], ["y"], body=body)
    return model_of([loop], [declare("x", [1])], [declare("y", [1])], yes=True)


def write_photos(folder, colors=COLORS, each=16):
    """A folder for each class, with noisy images of its colour."""
    random = np.random.default_rng(0)
    for name, color in colors.items():
        (folder / name).mkdir(parents=True)
        for index in range(each):
            pixels = random.normal(color, 20, (20, 24, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")


def fill_workplace(folder):
    """The files that the examples in the docs speak of."""
    (folder / "model.onnx").write_bytes(classifier())
    write_photos(folder / "photos")
    Image.new("RGB", (40, 30), COLORS["red"]).save(folder / "new.jpg")
    np.save(folder / "x.npy", np.random.default_rng(0).random((2, 3, SIDE, SIDE), np.float32))


def command(*words, status=0, **options):
    result = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == status, result.stderr
    return result


def command_json(*words, **options):
    return json.loads(command(*words, "--json", **options).stdout)
