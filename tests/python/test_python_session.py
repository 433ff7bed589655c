"""InferenceSession as Python sees it: arrays in every layout, errors, threads, forks and signals."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import burnish
import toys

TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split()


def identity(dtype, shape):
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    values = [[toys.declare(name, shape, element)] for name in "xy"]
    return burnish.InferenceSession(toys.model_of([onnx.helper.make_node("Identity", ["x"], ["y"])], *values))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_comes_back_in_memory_of_its_own(dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    (y,) = identity(dtype, shape).run(None, {"x": x})
    np.testing.assert_array_equal(y, x, strict=True)
    assert y.flags.writeable and not np.shares_memory(x, y)


def layouts():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    return {
        "column-major": np.asfortranarray(x),
        "strided": np.repeat(x, 2, axis=1)[:, ::2],
        "reversed": x[::-1, ::-1],
        "broadcast": np.broadcast_to(x[0], (2, 3)),
        "big-endian": x.astype(">f4"),
        "read-only": np.frombuffer(x.tobytes(), np.float32).reshape(2, 3),
        "unaligned": np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(2, 3),
        "list of rows": list(x),
    }


@pytest.mark.parametrize("layout", layouts())
def test_every_layout_is_read_as_numpy_reads_it(layout):
    x = layouts()[layout]
    np.testing.assert_array_equal(identity("float32", [2, 3]).run(None, {"x": x})[0], x)


def test_a_numpy_scalar_is_an_array_of_no_axes():
    np.testing.assert_array_equal(identity("int64", []).run(["y"], {"x": np.int64(7)})[0], np.array(7), strict=True)


def test_changing_an_output_changes_no_later_result():
    node = onnx.helper.make_node("Identity", ["w"], ["y"])
    session = burnish.InferenceSession(toys.model_of([node], [], [toys.declare("y", [2])], w=np.float32([1, 2])))
    session.run(None, {})[0][:] = 0
    assert session.run(None, {})[0].tolist() == [1, 2]


def test_inputs_and_outputs_are_described_as_onnx_runtime_does():
    ours, theirs = burnish.InferenceSession(toys.classifier()), onnxruntime.InferenceSession(toys.classifier())
    described = [[(v.name, v.type, v.shape) for v in s.get_inputs() + s.get_outputs()] for s in (ours, theirs)]
    assert described[0] == described[1]


def test_a_model_is_a_path_or_bytes(tmp_path):
    path = tmp_path / "模型 \udcff.onnx"
    path.write_bytes(toys.line(3))
    for source in (path, str(path), toys.line(3), bytearray(toys.line(3)), memoryview(toys.line(3))):
        assert burnish.InferenceSession(source).run(None, {"x": np.float32([[2]])})[0] == 6


@pytest.mark.parametrize("source", ["absent.onnx", b"", b"not a model", toys.classifier()[:500]])
def test_a_model_that_cannot_be_loaded_is_a_model_error(source):
    with pytest.raises(burnish.ModelError):
        burnish.InferenceSession(source)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": None}, "path"),
        ({"model": "a\0b"}, "path"),
        ({"model": onnx.ModelProto()}, "SerializeToString"),
        ({"threads": "2"}, "threads"),
        ({"threads": -1}, "threads"),
        ({"threads": 1 << 40}, "threads"),
        ({"device": "abacus"}, "abacus"),
        ({"precision": "f8"}, "bf16"),
    ],
)
def test_bad_arguments_are_errors(arguments, cause):
    with pytest.raises(burnish.Error, match=cause):
        burnish.InferenceSession(**{"model": toys.line()} | arguments)


X = np.float32([[1]])


@pytest.mark.parametrize(
    ("names", "feeds", "cause"),
    [
        (None, {}, '"x"'),
        (None, {"x": X, "z": X}, '"z"'),
        (None, {"x": X[0]}, "shape"),
        (None, {"x": X.astype(np.float64)}, "float64"),
        (None, {"x": X.astype(np.complex64)}, "complex64"),
        (None, {"x": np.array([["a"]])}, '"x" holds'),
        (None, {"x": None}, "NoneType"),
        (None, {"x": [[1], [1, 2]]}, "not an array"),
        (None, {1: X}, "name"),
        (None, [X], "dictionary"),
        (["z"], {"x": X}, '"z"'),
        (7, {"x": X}, "output_names"),
    ],
)
def test_bad_feeds_are_errors(names, feeds, cause):
    with pytest.raises(burnish.Error, match=cause):
        burnish.InferenceSession(toys.line()).run(names, feeds)


@pytest.fixture
def case():
    """A session, inputs of several shapes, and ONNX Runtime's outputs for them."""
    inputs = [np.random.default_rng(n).random((n, 3, toys.SIDE, toys.SIDE), np.float32) for n in range(1, 9)]
    judge = onnxruntime.InferenceSession(toys.classifier())
    return burnish.InferenceSession(toys.classifier(), threads=2), [(x, judge.run(None, {"x": x})[0]) for x in inputs]


def check(session, pairs):
    for x, wanted in pairs:
        np.testing.assert_allclose(session.run(None, {"x": x})[0], wanted, atol=1e-5)


def test_many_threads_share_a_session(case):
    session, pairs = case
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda start: check(session, pairs[start:] + pairs * 10), range(8)))


def test_a_session_works_after_a_fork_while_another_thread_runs_it(case):
    session, pairs = case
    check(session, pairs[:2])
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(check, session, pairs[:4] * 300)
        for _ in range(3):
            child = multiprocessing.get_context("fork").Process(target=check, args=case, daemon=True)
            child.start()
            child.join(60)
            assert child.exitcode == 0
        busy.result()


def test_a_signal_handler_stops_an_endless_loop():
    session = burnish.InferenceSession(toys.endless_loop())
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.run(None, {"x": np.float32([1])})
    finally:
        signal.signal(signal.SIGALRM, before)
    assert burnish.InferenceSession(toys.line(2)).run(None, {"x": X})[0] == 2


def test_the_backend_runs_a_bare_node():
    (y,) = burnish.backend.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), [np.float32([-1, 2])])
    assert y.tolist() == [0, 2]
