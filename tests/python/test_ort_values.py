"""burnish.ort's OrtValue and IOBinding, against ONNX Runtime's."""

import numpy as np
import pytest

from both_runtimes import PAIR, TRIPLE, WEIGHTED, assert_same, configured, identity, plain
from burnish import ort


def value(rt, array=PAIR):
    return rt.OrtValue.ortvalue_from_numpy(array.copy())


@pytest.mark.parametrize(
    ("factory", "arguments", "raises"),
    [
        ("ortvalue_from_numpy", [np.arange(6).reshape(2, 3).T], None),
        ("ortvalue_from_numpy", [np.array(True), "cpu", 0], None),
        ("ortvalue_from_numpy", [[1.0]], "RuntimeError"),
        ("ortvalue_from_numpy", [np.array(["a"])], "RuntimeError"),
        ("ortvalue_from_numpy", [PAIR, "cuda"], "RuntimeError"),
        ("ortvalue_from_numpy", [PAIR, "CPU"], "Exception"),
        ("ortvalue_from_numpy_with_onnx_type", [PAIR, 6], None),
        ("ortvalue_from_numpy_with_onnx_type", [PAIR, 7], "RuntimeError"),
        ("ortvalue_from_shape_and_type", [[2, 0], np.float16], None),
        ("ortvalue_from_shape_and_type", [(0,), 7], None),
        ("ortvalue_from_shape_and_type", [[-2], np.float32], "RuntimeError"),
        ("ortvalue_from_shape_and_type", [[2], "unheard"], "RuntimeError"),
        ("ortvalue_from_shape_and_type", [[2], np.float32, "cuda"], "RuntimeError"),
        ("from_dlpack", [PAIR], None),
        ("from_dlpack", [np.arange(4)[::2]], "RuntimeError"),
        ("from_dlpack", [[1.0]], "TypeError"),
    ],
)
def test_factories(factory, arguments, raises):
    assert_same(lambda rt: getattr(rt.OrtValue, factory)(*arguments), raises)


def test_a_value_shares_its_memory():
    def share(rt):
        array = PAIR.copy()
        one = rt.OrtValue.ortvalue_from_numpy(array)
        other = rt.OrtValue.from_dlpack(one._ortvalue.to_dlpack())
        other.update_inplace(np.float32([[7, 8]]))
        addresses = {array.ctypes.data, one.data_ptr(), np.asarray(other).ctypes.data, np.from_dlpack(one).ctypes.data}
        kinds = one.is_tensor(), one.is_tensor_sequence(), one.is_sparse_tensor(), one.has_value()
        return array, len(addresses), kinds, one.device_name(), one.tensor_size_in_bytes(), one.__dlpack_device__()

    assert_same(share)
    assert_same(lambda rt: value(rt).update_inplace(value(rt, TRIPLE)), "RuntimeError")
    assert_same(lambda rt: value(rt).update_inplace([1, 2]), "TypeError")


def test_devices():
    def describe(rt, *arguments):
        device = rt.OrtDevice.make(*arguments)
        return device.device_type(), device.device_id(), device.device_vendor_id(), device.device_mem_type()

    assert_same(lambda rt: [describe(rt, "cpu", 0), describe(rt, "cuda", 1), describe(rt, "gpu", 2, 0x1002)])


def test_values_as_feeds_and_results():
    assert_same(lambda rt: rt.InferenceSession(WEIGHTED).run(None, {"x": value(rt), "w": value(rt)}))
    assert_same(lambda rt: rt.InferenceSession(WEIGHTED).run_with_ort_values(None, {"x": value(rt)}))
    assert_same(
        lambda rt: rt.InferenceSession(WEIGHTED).run_with_ort_values(["q"], {"x": value(rt)}), "InvalidArgument"
    )
    assert_same(lambda rt: rt.InferenceSession(WEIGHTED).run_with_ort_values(None, {}), "ValueError")


def test_vectors_of_values():
    def run(rt):
        feeds, fetches = (rt.capi._pybind_state.OrtValueVector() for _ in range(2))
        feeds.push_back((x := value(rt))._ortvalue)
        devices = [rt.OrtDevice.make("cpu", 0)._get_c_device()]
        rt.InferenceSession(WEIGHTED).run_with_ortvaluevector(rt.RunOptions(), ["x"], feeds, ["y"], fetches, devices)
        return x, [one.numpy() for one in fetches]

    assert_same(run)


def test_a_value_may_hold_what_is_no_tensor():
    one = ort.OrtValue._holding([{"a": 0.5}], "seq(map(string,tensor(float)))")
    assert (one.has_value(), one.is_tensor(), one.data_type()) == (True, False, "seq(map(string,tensor(float)))")
    with pytest.raises(RuntimeError, match="no tensor"):
        one.numpy()


ROOM = np.zeros(3, np.float32)
X, Y = ("bind_cpu_input", "x", PAIR), ("bind_output", "y")


def in_room(element_type, shape, address=ROOM.ctypes.data):
    return "bind_output", "y", "cpu", 0, element_type, shape, address


@pytest.mark.parametrize(
    ("calls", "raises"),
    [
        ([X, ("bind_output", "t"), Y, ("bind_output", "t", "cuda")], None),
        ([("bind_input", "x", "cpu", 0, np.float32, [2], TRIPLE.ctypes.data + 4), in_room(1, [2])], None),
        ([("bind_cpu_input", "x", TRIPLE[::2]), Y, ("synchronize_inputs",)], None),
        ([X], "RuntimeError"),
        ([Y], "RuntimeError"),
        ([X, Y, ("clear_binding_inputs",)], "RuntimeError"),
        ([X, Y, ("clear_binding_outputs",)], "RuntimeError"),
        ([X, ("bind_output", "q")], "RuntimeError"),
        ([X, Y, ("bind_cpu_input", "q", PAIR)], "RuntimeError"),
        ([("bind_cpu_input", "x", [1, 2]), Y], "RuntimeError"),
        ([("bind_cpu_input", "x", np.ones(2)), Y], "RuntimeError"),
        ([X, in_room(np.float32, [3])], "RuntimeError"),
        ([X, in_room(np.float32, [1, 2])], "RuntimeError"),
        ([X, in_room(np.int32, [2])], "RuntimeError"),
        ([X, in_room(np.float32, [2], 0)], "RuntimeError"),
        ([X, in_room(None, None)], "ValueError"),
    ],
)
def test_bindings(calls, raises):
    def run(rt):
        ROOM[:] = 0
        session = rt.InferenceSession(WEIGHTED)
        session.run_with_iobinding(binding := configured(session.io_binding(), *calls))
        return plain([binding.copy_outputs_to_cpu(), list(binding.get_outputs()), ROOM])

    assert_same(run, raises)


def test_a_binding_reads_and_writes_the_same_memory_at_each_run():
    def run(rt):
        session, x, y = rt.InferenceSession(WEIGHTED), value(rt), value(rt)
        calls = ("bind_ortvalue_input", "x", x), ("bind_ortvalue_output", "y", y), ("bind_output", "t")
        session.run_with_iobinding(binding := configured(session.io_binding(), *calls))
        kept, copies = binding.get_outputs()[1], [array.copy() for array in binding.copy_outputs_to_cpu()]
        x.update_inplace(y)
        session.run_with_iobinding(binding)
        return plain([y, kept, copies])

    assert_same(run)


def test_an_empty_tensor_needs_no_address():
    def run(rt):
        session = rt.InferenceSession(identity())
        binding = configured(session.io_binding(), ("bind_input", "x", "cpu", 0, np.float32, [0], 0), Y)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    assert_same(run)


def test_a_binding_belongs_to_its_session():
    assert_same(
        lambda rt: rt.InferenceSession(WEIGHTED).run_with_iobinding(rt.InferenceSession(WEIGHTED).io_binding()),
        "ValueError",
    )
