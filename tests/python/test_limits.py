"""Past each limit of docs/reference/limits.md, the command names it, within caps on memory and CPU time."""

import gzip
import resource
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import burnish
from image_files import tiff
from small_graphs import function, model, node, run
from test_data import idx
from toys import classifier, command, line

MEMORY = 96 << 20
X = {"x": np.ones((1, 1, 2, 2), np.float32)}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X["x"])


def refusal(*words):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    return command(*words, "--threads", 1, status=1, preexec_fn=set_caps).stderr


def calls(depth, each, last_name=""):
    """Functions that each call the next one `each` times."""
    names = ["a", *["middle"] * (each - 1), "b"]
    functions = [
        function(f"F{i}", [node(f"F{i + 1}", names[j], names[j + 1], domain="own") for j in range(each)])
        for i in range(1, depth)
    ]
    last = function(f"F{depth}", [node("Neg", "a", "b", name=last_name)])
    return model([node("F1", "x", domain="own")], X, functions=[*functions, last])


def branches(depth):
    """As text, since the onnx package cannot nest so deep."""
    body = 'node { op_type: "Neg" input: "x" output: "y" } output { name: "y" }'
    for i in range(depth):
        taken = f'attribute {{ name: "then_branch" type: GRAPH g {{ {body} }} }}'
        body = f'node {{ op_type: "If" input: "yes" output: "y{i}" {taken} }} output {{ name: "y{i}" }}'
    head = 'input { name: "x" } initializer { name: "yes" data_type: 9 int32_data: 1 }'
    Path("deep.prototxt").write_text(f"ir_version: 8 opset_import {{ version: 17 }} graph {{ {head} {body} }}")
    return "deep.prototxt"


def sparse(size):
    values, indices = numpy_helper.from_array(np.float32([5])), numpy_helper.from_array(np.int64([1]))
    return model([node("Constant", "", sparse_value=helper.make_sparse_tensor(values, indices, [size]))], X)


def with_filters(shape):
    nodes = [node("Reshape", "x ones", "volume"), node("ConstantOfShape", "shape", "w")]
    pads = [size - 1 for size in shape[2:]] + [0] * len(shape[2:])
    ones = [4] + [1] * (len(shape) - 1)
    return model([*nodes, node("Conv", "volume w", pads=pads)], X, shape=shape, ones=ones)


MODELS = {
    "the limit is 32": model([node("Reshape", "x shape")], X, shape=[4] + [1] * 32),
    "2^40 elements": model([node("Expand", "x shape")], X, shape=[2**31, 2**31, 2, 2]),
    "cannot get 4096 MB": model([node("Expand", "x shape")], X, shape=[2**14, 2**14, 2, 2]),
    "1 GB in all": sparse(2**28 + 1),
    "more than 64 deep": calls(65, 1),
    "more than 1000000 nodes with": calls(40, 2),
    "more than 1000000 nodes": calls(14, 2, "long" * 50_000),
    "65536 positions": with_filters([1, 1, 4000, 4000, 1, 1]),
    "a table of": model([node("Resize", "x - - sizes")], X, sizes=[1, 1, 2, 2**28]),
    "cannot get 2048 MB": model([node("Resize", "x - - sizes")], X, sizes=[1, 1, 2, 2**26]),
    "region is too large": model([node("RoiAlign", "x box image")], X, box=np.float32([[0, 0, 1e4, 1e4]]), image=[0]),
}


@pytest.mark.parametrize("cause", MODELS)
def test_a_model_past_a_limit(cause):
    onnx.save(MODELS[cause], "model.onnx")
    assert cause in refusal("run", "model.onnx", "x.npy")


def test_subgraphs_past_the_limit():
    assert "too deep" in refusal("run", branches(40), "x.npy")


def test_models_at_the_limits_run():
    np.testing.assert_array_equal(burnish.InferenceSession(branches(30)).run(None, X)[0], -X["x"])
    np.testing.assert_array_equal(run(calls(64, 1), X)[0], -X["x"])
    np.testing.assert_array_equal(run(sparse(3), X)[0], [0, 5, 0])
    assert run(model([node("Reshape", "x shape")], X, shape=[4] + [1] * 31), X)[0].ndim == 32


def test_an_image_of_too_many_pixels():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 16385, 16384, 8, 2, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT") + chunk(b"IEND"))
    Path("model.onnx").write_bytes(classifier())
    assert "268 million" in refusal("run", "model.onnx", "huge.png", "--normalize", "unit")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"P6 16385 16384 255 ", "268 million"),
        (b"P6 16384 16384 255 ", "cut off"),
        (b"GIF89a\xff\xff\xff\xff" + bytes(20), "268 million"),
        (b"GIF89a\x00\x20\x00\x20" + bytes(20), "memory"),
        (tiff(np.zeros((1, 1, 1), np.uint8), 1, tags={256: [16385], 257: [16384], 278: [16384]}), "268 million"),
        (tiff(np.zeros((1, 1, 1), np.uint8), 1, tile=16, tags={322: [65520], 323: [65520]}), "268 million"),
    ],
    ids=range(6),
)
def test_small_files_that_claim_huge_images(content, cause):
    Path("huge").write_bytes(content)
    Path("model.onnx").write_bytes(classifier())
    assert cause in refusal("run", "model.onnx", "huge", "--normalize", "unit")


def test_arrays_that_unpack_to_too_much():
    third = np.zeros((MEMORY // 3 // 4, 1), np.float32)
    np.savez_compressed("data.npz", x=third, target=third)
    Path("line.onnx").write_bytes(line())
    assert "over half of the 96 MB" in refusal("eval", "line.onnx", "data.npz")


def test_idx_images_that_unpack_to_too_much():
    Path("digits").mkdir()
    Path("digits/t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(np.zeros((50, 1024, 1024), bool)), 1))
    Path("digits/t10k-labels-idx1-ubyte").write_bytes(idx(np.zeros(50)))
    Path("model.onnx").write_bytes(classifier())
    assert "over half of the 96 MB" in refusal("eval", "model.onnx", "digits", "--normalize", "unit")
