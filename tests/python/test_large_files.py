"""Weights that stay in their files until they are needed, and what happens when those files change."""

import os
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import burnish
from small_graphs import model, node
from toys import command, command_json

RNG = np.random.default_rng(0)
WIDTH = 160
A, B = (RNG.standard_normal((WIDTH, WIDTH), np.float32) for _ in range(2))
X = RNG.standard_normal((3, WIDTH), np.float32)
# A model of up to 64 MB is read whole.
BALLAST = 65 << 20
CHANGED = "has changed since the model was loaded"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def move_out(tensor, location, length=None):
    """Appends the tensor's bytes, or a hole of that length, at an odd offset."""
    with open(location, "ab") as file:
        file.write(b"\0" * (1 + file.tell() % 2))
        offset, length = file.tell(), length or len(tensor.raw_data)
        file.write(tensor.raw_data)
        file.truncate(offset + length)
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.ClearField("raw_data")


def write(source, form="external", ballast=BALLAST, read_only=True):
    """Gives the model a tensor that nothing reads, to make it large."""
    held = [attribute.t for item in source.graph.node for attribute in item.attribute if attribute.HasField("t")]
    for i, tensor in enumerate([*source.graph.initializer, *held] if form != "single" else []):
        move_out(tensor, f"weights{i}" if form == "files" else "weights")
    unread = source.graph.initializer.add(name="ballast", data_type=TensorProto.UINT8, dims=[ballast])
    if form == "single":
        unread.raw_data = bytes(ballast)
    else:
        move_out(unread, "ballast", ballast)
    Path("model.onnx").write_bytes(source.SerializeToString())
    os.chmod("model.onnx", 0o444 if form == "single" and read_only else 0o644)
    os.utime("model.onnx" if form == "single" else "weights0" if form == "files" else "weights", (1e9, 1e9))
    return "model.onnx"


def rows(name, dtype=TensorProto.FLOAT, shape=("rows", WIDTH)):
    return helper.make_tensor_value_info(name, dtype, shape)


def two_products():
    return model([node("MatMul", "x a", "p"), node("Gemm", "x b", "q", transB=1)], [rows("x")], "p q", a=A, b=B)


def check(session, name, x=X):
    want = x.astype(np.float64) @ (A if name == "p" else B.T)
    np.testing.assert_allclose(session.run([name], {"x": x})[0], want, atol=1e-3)


@pytest.mark.parametrize("form", ["external", "files", "single"])
def test_weights_of_every_kind(form):
    half, filters = A.astype(np.float16), RNG.standard_normal((WIDTH, WIDTH, 1, 1), np.float32)
    bits = B.view(np.uint32) >> 16
    nibbles = RNG.integers(-8, 8, (WIDTH, 1001))
    nodes = [
        node("Gather", "table ids", "x"),
        node("Gemm", "x table", "tied", transB=1),
        node("Cast", "half", "wide", to=TensorProto.FLOAT),
        node("MatMul", "x wide", "halves"),
        node("Constant", "", "half_table", value=numpy_helper.from_array(np.tile(half, (2, 1)))),
        node("Cast", "half_table", "wide_table", to=TensorProto.FLOAT),
        node("Gather", "wide_table ids", "looked_up"),
        node("Cast", "brain", "brain32", to=TensorProto.FLOAT),
        node("Gather", "brain32 ids", "brains"),
        node("DequantizeLinear", "nibbles one", "levels"),
        node("MatMul", "x levels", "quantized"),
        node("Unsqueeze", "x axes", "image"),
        node("Conv", "image filters", "convolved"),
        node("Identity", "table", "whole"),
    ]
    outputs = "tied halves looked_up brains quantized convolved whole"
    half = np.tile(half, (1, 2))
    stored = {"table": A, "half": half, "filters": filters, "axes": [2, 3], "one": np.float32(1)}
    source = model(nodes, [rows("ids", TensorProto.INT64, ["count"])], outputs, **stored)
    brain = np.tile(bits.astype(np.uint16), (2, 1))
    packed = (nibbles.ravel()[::2] & 15 | (nibbles.ravel()[1::2] & 15) << 4).astype(np.uint8)
    source.graph.initializer.add(
        name="brain", data_type=TensorProto.BFLOAT16, dims=brain.shape, raw_data=brain.tobytes()
    )
    source.graph.initializer.add(
        name="nibbles", data_type=TensorProto.INT4, dims=nibbles.shape, raw_data=packed.tobytes()
    )
    session = burnish.InferenceSession(write(source, form), threads=2)
    for count in (5, 1, 40, 5):
        ids = RNG.integers(-WIDTH, WIDTH, count)
        x = A[ids].astype(np.float64)
        convolved = (x @ filters[..., 0, 0].T)[..., None, None]
        wanted = [x @ A.T, x @ half, half[ids, :WIDTH], (bits << 16).view(np.float32)[ids], x @ nibbles, convolved, A]
        for got, want in zip(session.run(None, {"ids": ids}), wanted, strict=True):
            np.testing.assert_allclose(got, want, atol=2e-3)
    with pytest.raises(burnish.Error, match="out of range"):
        session.run(["tied"], {"ids": np.array([0, WIDTH])})


def overwrite(path):
    os.chmod(path, 0o644)
    with open(path, "r+b") as file:
        file.write(b"\x3f" * min(os.path.getsize(path), 1 << 20))


def overwrite_and_keep_the_time(path):
    overwrite(path)
    os.utime(path, (1e9, 1e9))


def replace(path):
    Path("other").write_bytes(b"other")
    os.replace("other", path)


HARMLESS = [replace, os.remove, lambda path: os.rename(path, "moved"), lambda path: os.chmod(path, 0o400)]
HARMFUL = [overwrite, overwrite_and_keep_the_time, lambda path: os.truncate(path, 10)]


@pytest.mark.parametrize("change", HARMLESS)
def test_a_data_file_may_be_replaced_or_removed(change):
    session = burnish.InferenceSession(write(two_products()))
    change("weights")
    check(session, "p")


@pytest.mark.parametrize("change", HARMFUL)
def test_a_data_file_that_is_written_to_fails_only_what_needs_it(change):
    session = burnish.InferenceSession(write(two_products()))
    check(session, "p")
    change("weights")
    check(session, "p", X[:2])
    with pytest.raises(burnish.ModelError, match=CHANGED):
        check(session, "q")
    with pytest.raises(burnish.ModelError, match=CHANGED):
        pickle.dumps(session)


@pytest.mark.parametrize(("form", "ballast"), [("single", BALLAST), ("external", 1)])
def test_a_single_file_or_a_small_model_may_be_written_to_before_the_first_run(form, ballast):
    session = burnish.InferenceSession(write(two_products(), form, ballast))
    overwrite("model.onnx" if form == "single" else "weights")
    check(session, "p")
    check(pickle.loads(pickle.dumps(session)), "q")


def test_a_session_outlives_the_export_of_another_model_over_its_single_file():
    session = burnish.InferenceSession(write(two_products(), "single", read_only=False))
    check(session, "p")
    onnx.save(model([node("Neg", "x")], [rows("x")]), "model.onnx")
    check(pickle.loads(pickle.dumps(session)), "p")


def test_a_read_only_file_is_read_again_for_what_was_let_go_of():
    session = burnish.InferenceSession(write(two_products(), "single"))
    check(session, "p")
    copy = pickle.loads(pickle.dumps(burnish.InferenceSession("model.onnx")))
    other = burnish.InferenceSession("model.onnx")
    check(other, "p")
    check(pickle.loads(pickle.dumps(other)), "p")
    overwrite("model.onnx")
    for name in "pq":
        check(session, name, X[:1])
        check(copy, name)
    with pytest.raises(burnish.ModelError, match=CHANGED):
        pickle.dumps(session)


def test_a_trainer_needs_the_files_no_more():
    source = model([node("MatMul", "x a", "p"), node("MatMul", "p b")], [rows("x")], [rows("y")], a=A, b=B)
    trainer = burnish.Trainer(write(source), loss="mse", freeze=["a"])
    overwrite("weights")
    trainer.step({"x": X}, X)
    trainer.save("trained.onnx")
    stored = {tensor.name: tensor for tensor in onnx.load("trained.onnx").graph.initializer}
    np.testing.assert_array_equal(numpy_helper.to_array(stored["a"]), A)


def test_writing_over_the_source_spares_its_sessions():
    session = burnish.InferenceSession(write(two_products()))
    command("optimize", "model.onnx", "-o", "model.onnx")
    check(session, "q")
    check(burnish.InferenceSession("model.onnx"), "q")


def test_more_data_files_than_descriptors():
    count, eye = 40, np.eye(WIDTH, dtype=np.float32)
    nodes = [node("MatMul", f"x{i} w{i}", f"x{i + 1}") for i in range(count)]
    stored = {f"w{i}": np.roll(eye, 1, 1) for i in range(count)}
    write(model(nodes, [rows("x0")], f"x{count}", **stored), "files")
    np.save("x.npy", X)

    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))

    command("run", "model.onnx", "x.npy", "-o", "y.npz", preexec_fn=few_descriptors)
    np.testing.assert_array_equal(np.load("y.npz")[f"x{count}"], np.roll(X, count, 1))


def test_inspect_needs_no_room_for_the_weights():
    mask = np.triu(np.full((WIDTH, WIDTH), -np.inf, np.float32), 1)
    nodes = [
        node("Gather", "table ids", "x"),
        node("MatMul", "x onnx::MatMul_1", "scores"),
        node("Add", "scores mask", "masked"),
        node("MatMul", "masked huge"),
    ]
    stored = {"table": A, "onnx::MatMul_1": A.T.copy(), "mask": mask}
    source = model(nodes, [rows("ids", TensorProto.INT64, [WIDTH])], **stored)
    write(source)
    move_out(source.graph.initializer.add(name="huge", data_type=1, dims=[WIDTH, 1 << 20]), "huge", 4 * WIDTH << 20)
    Path("model.onnx").write_bytes(source.SerializeToString())

    def little_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    found = command_json("inspect", "model.onnx", preexec_fn=little_memory)
    assert [weight["name"] for weight in found["weights"]] == ["table", "huge"]
    assert [fixed["name"] for fixed in found["fixed"]] == ["mask"]
    assert "the weights need more" in command("bench", "model.onnx", status=1, preexec_fn=little_memory).stderr


@pytest.mark.parametrize("seed", range(8))
def test_large_and_small_parts_of_a_file_keep_their_order_and_contents(seed):
    rng = np.random.default_rng(seed)
    nodes, stored, want = [], {}, np.zeros(1, np.float32)
    for i in range(12):
        values = rng.standard_normal((rng.choice([1, 16_383, 16_384, 30_000]), 1), np.float32)
        if rng.random() < 0.5:
            stored[f"c{i}"] = values
        else:
            nodes.append(node("Constant", "", f"c{i}", value=numpy_helper.from_array(values)))
        want = np.concatenate([want, values[:, 0]])
    nodes.append(node("Concat", " ".join(["x", *(f"c{i}" for i in range(12))]), axis=0))
    source = model(nodes, [rows("x", shape=[1, 1])], **stored)
    onnx.save(source, "model.onnx")
    session = burnish.InferenceSession("model.onnx")
    np.testing.assert_array_equal(session.run(None, {"x": np.zeros((1, 1), np.float32)})[0][:, 0], want)
    assert onnx.load_from_string(session.__getstate__()["_session"][0]) == source


@pytest.mark.parametrize("stored_as", ["FLOAT", "FLOAT16", "BFLOAT16", "INT4"])
def test_a_large_table_is_read_by_rows(stored_as):
    """The table is a hole in its file, but for its first rows and its last."""
    kind, width, known = getattr(TensorProto, stored_as), 33, 2000
    row_pair = {"FLOAT": 8, "FLOAT16": 4, "BFLOAT16": 4, "INT4": 1}[stored_as] * width
    count = 2 * (BALLAST // row_pair)
    values = RNG.integers(-8, 8, (2, known, width))
    nodes = [node("Cast", "table", "wide", to=TensorProto.INT8 if stored_as == "INT4" else TensorProto.FLOAT)]
    source = model([*nodes, node("Gather", "wide ids")], [rows("ids", TensorProto.INT64, ["count"])])
    move_out(
        source.graph.initializer.add(name="table", data_type=kind, dims=[count, width]),
        "weights",
        count // 2 * row_pair,
    )
    with open("weights", "r+b") as file:
        for first, part in zip((0, count - known), values, strict=True):
            file.seek(1 + first // 2 * row_pair)
            file.write(numpy_helper.from_array(part.astype(helper.tensor_dtype_to_np_dtype(kind))).raw_data)
    Path("model.onnx").write_bytes(source.SerializeToString())
    session = burnish.InferenceSession("model.onnx")

    def look_up(seed):
        ids = np.random.default_rng(seed).integers(-known, known, 2 + seed)
        np.testing.assert_array_equal(session.run(None, {"ids": ids})[0], np.concatenate(values)[ids])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(look_up, range(12)))
    with pytest.raises(burnish.Error, match="out of range"):
        session.run(None, {"ids": np.array([0, count])})
    os.truncate("weights", 10)
    look_up(3)
    with pytest.raises(burnish.Error, match=CHANGED):
        session.run(None, {"ids": np.array([0, count // 2])})
