"""burnish.ort's sessions and options, against ONNX Runtime's."""

import importlib
import json
import pickle
import queue
import threading
import types
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from both_runtimes import PAIR, TRIPLE, WEIGHTED, WEIGHTED_GRAPH, assert_same, configured, identity, model, parsed
from burnish import ort
from burnish.ort.capi import onnxruntime_pybind11_state as state
from toys import endless_loop

UNREAD = model("(float[N] x, float[N] z) => (float[N] y) { y = Relu(x) }")
GATHER = model("(float[N] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
RESHAPE = model("(float[N] x, int64[1] i) => (float[M] y) { y = Reshape(x, i) }")
OLD = model(WEIGHTED_GRAPH.replace("float[2] w)", "float[2] w, float[2] k)"), opset=8, ir_version=3)


def session(rt, source=WEIGHTED, *calls, **attributes):
    return rt.InferenceSession(source, configured(rt.SessionOptions(), *calls, **attributes))


@pytest.mark.parametrize(
    ("declared", "value", "raises"),
    [
        ("float[N]", [1, 2], None),
        ("float[N]", [], None),
        ("float[]", [np.ones(2), np.ones(2)], None),
        ("float[]", ["1.5", None], None),
        ("int64[]", [1.5, 2], None),
        ("bool[]", [1, 0, 2], None),
        ("float16[]", [1.5], None),
        ("int64[N]", np.ones(2, "q"), None),
        ("float[N]", np.ma.array(PAIR), None),
        ("float[N, M]", np.broadcast_to(PAIR, (3, 2)), None),
        ("float", np.array(2, np.float32), None),
        ("float", np.ones((2, 2), np.float32), None),
        ("float[N]", np.array(2, np.float32), "InvalidArgument"),
        ("float[3]", PAIR, "InvalidArgument"),
        ("float[3]", [1, 2], "InvalidArgument"),
        ("float[N]", np.ones(2), "InvalidArgument"),
        ("float[N]", np.array(["a"]), "InvalidArgument"),
        ("float[N]", PAIR.astype(object), "InvalidArgument"),
        ("float[N]", {1: 2.0}, "InvalidArgument"),
        ("float[N]", None, "Fail"),
        ("float[N]", PAIR.astype(np.complex64), "RuntimeError"),
        ("float[N]", (1, 2), "RuntimeError"),
        ("float[N]", memoryview(PAIR), "RuntimeError"),
        ("float", 1.5, "RuntimeError"),
        ("float", np.float32(1.5), "RuntimeError"),
        ("float[]", [[1, 2], [3]], "RuntimeError"),
        ("float[]", ["a"], "RuntimeError"),
    ],
)
def test_feeds(declared, value, raises):
    assert_same(lambda rt: rt.InferenceSession(identity(declared)).run(None, {"x": value}), raises)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(["bool", "uint8", "int16", "int32", "int64", "uint64", "float16", "float32"]))
def test_any_view_of_an_array_and_its_list_are_taken(data, dtype):
    array = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_side=1, max_side=3)))
    view = array.T[tuple(data.draw(st.slices(size)) for size in array.shape[::-1])]
    source = identity(dtype.replace("float32", "float") + "[]")
    assert_same(lambda rt: [rt.InferenceSession(source).run(None, {"x": x}) for x in (view, view.tolist())])


@pytest.mark.parametrize(
    ("source", "names", "feed", "raises"),
    [
        (WEIGHTED, [], {"x": PAIR}, None),
        (WEIGHTED, ("t", "y", "t"), {"x": PAIR}, None),
        (WEIGHTED, {"t": 0}.keys(), types.MappingProxyType({"x": PAIR}), None),
        (WEIGHTED, [b"t"], {"x": PAIR, "w": PAIR * 5}, None),
        (WEIGHTED, None, {"x": PAIR, "w": None, "other": None}, None),
        (UNREAD, None, {"x": PAIR, "z": TRIPLE}, None),
        (UNREAD, None, {"x": PAIR, "z": None}, None),
        (model("(float[N] x) => (float[7] y) { y = Relu(x) }"), None, {"x": PAIR}, None),
        (UNREAD, None, {"x": PAIR}, "ValueError"),
        (WEIGHTED, None, {"w": PAIR}, "ValueError"),
        (WEIGHTED, "y", {"x": PAIR}, "TypeError"),
        (WEIGHTED, ["y", 1], {"x": PAIR}, "TypeError"),
        (WEIGHTED, None, {"x": PAIR, 1: PAIR}, "TypeError"),
        (WEIGHTED, None, [PAIR], "AttributeError"),
        (WEIGHTED, ["x"], {"x": PAIR}, "InvalidArgument"),
        (WEIGHTED, None, {"x": PAIR, "k": PAIR}, "InvalidArgument"),
        (WEIGHTED, None, {"x": PAIR, "w": PAIR[:1]}, "InvalidArgument"),
        (WEIGHTED, None, {"x": PAIR, "w": [5, 6]}, "RuntimeError"),
        (OLD, None, {"x": PAIR, "w": PAIR}, "InvalidArgument"),
        (WEIGHTED, None, {"x": TRIPLE}, "Fail"),
        (GATHER, None, {"x": PAIR, "i": [9]}, "InvalidArgument"),
        (RESHAPE, None, {"x": PAIR, "i": [9]}, "Fail"),
    ],
    ids=lambda value: "model" if isinstance(value, bytes) else None,
)
def test_runs(source, names, feed, raises):
    assert_same(lambda rt: rt.InferenceSession(source).run(names, feed), raises)


@pytest.mark.parametrize(
    ("source", "raises"),
    [
        ("missing.onnx", "NoSuchFile"),
        (Path(__file__), "InvalidProtobuf"),
        (Path(__file__).parent, "InvalidProtobuf"),
        (b"", "InvalidArgument"),
        (b"no model", "InvalidProtobuf"),
        (WEIGHTED[:50], "InvalidProtobuf"),
        (bytearray(WEIGHTED), "TypeError"),
        (model("(float x) => (float y) { y = Unheard(x) }"), "InvalidGraph"),
        (model("(float x) => (float y) { y = Relu(x, x) }"), "InvalidGraph"),
        (model("(float x) => (float y) { y = Relu<unheard = 1>(x) }"), "InvalidGraph"),
        (model("(float x) => (float y) { y = my.Unheard(x) }"), "Fail"),
        (model("(float x) => (float y) { y = Relu(q) }"), "InvalidArgument"),
        (model("(float x) => (float y) { z = Relu(x) }"), "Fail"),
        (model("(float x) => (int64 y) { y = Relu(x) }"), "Fail"),
        (model("(float x) => (float y) { y = Relu(x) }", opset=99), "Fail"),
    ],
    ids=lambda value: None if isinstance(value, str) else "model",
)
def test_models_that_cannot_be_loaded(source, raises):
    assert_same(lambda rt: rt.InferenceSession(source), raises)


def test_a_valid_model_that_burnish_cannot_run_is_named_as_not_implemented():
    source = model("(string[1] x) => (string[1] y) { y = StringConcat(x, x) }", opset=20)
    onnxruntime.InferenceSession(source)
    with pytest.raises(state.NotImplemented, match="StringConcat"):
        ort.InferenceSession(source)


def test_descriptions(tmp_path):
    proto = parsed(WEIGHTED_GRAPH)
    proto.producer_name, proto.domain, proto.doc_string, proto.graph.doc_string = "maker", "org", "this", "that"
    proto.model_version = 7
    onnx.helper.set_model_props(proto, {"names": "ä, b", "empty": ""})
    onnx.save(proto, tmp_path / "m.onnx")

    def describe(rt, source):
        one = rt.InferenceSession(source)
        one.get_inputs()[0].shape.clear()
        fields = "producer_name graph_name domain description graph_description version custom_metadata_map".split()
        about = [getattr(one.get_modelmeta(), field) for field in fields]
        private = [one._model_path, one._model_bytes, one._providers, one._sess.inputs_meta]
        return [one.get_inputs(), one.get_outputs(), one.get_overridable_initializers(), about, private]

    for source in (tmp_path / "m.onnx", OLD, identity("double[?, -1, 3]"), identity("bool[]")):
        assert_same(lambda rt, source=source: describe(rt, source))


@pytest.mark.parametrize("enable_fallback", [1, 0])
@pytest.mark.parametrize(
    ("providers", "options", "raises"),
    [
        ([], None, None),
        (["CUDAExecutionProvider"], [{"device_id": 0}], None),
        ([("CPUExecutionProvider", {"a": 1}), "CPUExecutionProvider"], None, None),
        (["Unheard"], None, "RuntimeError"),
        ("CPUExecutionProvider", None, "RuntimeError"),
        ([3], None, "ValueError"),
        (["CPUExecutionProvider"], [], "ValueError"),
        ([("CPUExecutionProvider", {})], [{}], "ValueError"),
    ],
)
def test_providers(providers, options, raises, enable_fallback):
    def choose(rt):
        one = rt.InferenceSession(WEIGHTED, None, providers, options, enable_fallback=enable_fallback)
        return one.get_providers(), one.get_provider_options(), one.run(None, {"x": PAIR})

    assert_same(choose, None if enable_fallback else raises)
    assert_same(lambda rt: rt.InferenceSession(WEIGHTED).set_providers(providers, options), raises)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions", "InferenceSession", "IOBinding", "OrtValue"])
def test_a_class_has_the_members_of_onnxruntimes(name):
    theirs = {member for member in dir(getattr(onnxruntime, name)) if not member.startswith("_")}
    missing = theirs - set(dir(getattr(ort, name)))
    assert {
        member for member in missing if not any(part in member for part in ("sparse", "ep_context", "assign"))
    } == set()


def test_defaults_enumerations_and_exceptions():
    for name in ("SessionOptions", "RunOptions"):
        fields = [field for field, kind in vars(getattr(onnxruntime, name)).items() if isinstance(kind, property)]
        assert_same(lambda rt, name=name, fields=fields: [getattr(getattr(rt, name)(), field) for field in fields])
    for name in dir(onnxruntime):
        if hasattr(getattr(onnxruntime, name), "__members__") and not name.startswith("ModelPackage"):
            assert_same(lambda rt, name=name: {key: int(one) for key, one in getattr(rt, name).__members__.items()})
    for name, value in vars(importlib.import_module("onnxruntime.capi._pybind_state")).items():
        if isinstance(value, type) and issubclass(value, Exception):
            assert type(pickle.loads(pickle.dumps(getattr(state, name)("cause")))).__name__ == name
    assert_same(lambda rt: (rt.__version__, rt.get_device(), rt.get_all_providers(), str(rt.ExecutionMode(1))))


def value(rt, array):
    return rt.OrtValue.ortvalue_from_numpy(array)


@pytest.mark.parametrize(
    ("calls", "attributes", "raises"),
    [
        ([], {"intra_op_num_threads": -1, "enable_mem_pattern": 0, "logid": "a"}, None),
        ([("add_session_config_entry", "session.intra_op.allow_spinning", "0")], {}, None),
        (
            [("add_initializer", "k", PAIR), ("add_initializer", "w", 3 * PAIR), ("add_initializer", "no", PAIR)],
            {},
            None,
        ),
        ([("add_free_dimension_override_by_name", "N", 2)], {}, None),
        ([("add_free_dimension_override_by_name", "N", 1)], {}, "InvalidArgument"),
        ([], {"intra_op_num_threads": 2.0}, "TypeError"),
        ([], {"graph_optimization_level": 1}, "TypeError"),
        ([], {"unheard": 1}, "AttributeError"),
        ([("get_session_config_entry", "a")], {}, "RuntimeError"),
        ([("add_session_config_entry", "a", 1)], {}, "TypeError"),
        ([("add_initializer", "k", PAIR)] * 2, {}, "RuntimeError"),
        ([("register_custom_ops_library", "missing.so")], {}, "Fail"),
        ([("add_session_config_entry", "session.load_model_format", "ORT")], {}, "Fail"),
        ([("add_session_config_entry", "session.disable_cpu_ep_fallback", "1")], {}, "Fail"),
        ([("set_load_cancellation_flag", True)], {}, "ModelLoadCanceled"),
    ],
)
def test_options(calls, attributes, raises):
    def run(rt):
        wrapped = [[value(rt, one) if isinstance(one, np.ndarray) else one for one in call] for call in calls]
        one = session(rt, WEIGHTED, *wrapped, **attributes)
        return one.get_inputs(), one.get_outputs(), one.run(None, {"x": PAIR})

    assert_same(run, raises)


@pytest.mark.parametrize("call", [("denotation", "data_batch"), ("name", "N")])
def test_an_overridden_size_shows_in_the_inputs_and_outputs(call):
    proto = parsed("(float[N, M] x) => (float[N, M] y) { y = Relu(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    call = (f"add_free_dimension_override_by_{call[0]}", call[1], 3)
    assert_same(lambda rt: [(one := session(rt, proto.SerializeToString(), call)).get_inputs(), one.get_outputs()])


def test_external_data_from_the_options(tmp_path):
    proto = parsed("(float[2] x) => (float[2] y) { t = Add(x, w) y = Mul(t, k) }")
    proto.graph.initializer.extend(
        [onnx.numpy_helper.from_array(PAIR * 2, "w"), onnx.numpy_helper.from_array(-PAIR, "k")]
    )
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    source, data = (tmp_path / "m.onnx").read_bytes(), (tmp_path / "data").read_bytes()

    def run(rt, source, *calls):
        return session(rt, source, *calls).run(None, {"x": PAIR})

    def given(rt, **named):
        return "add_external_initializers", list(named), [value(rt, array) for array in named.values()]

    folder = ("add_session_config_entry", "session.model_external_initializers_file_folder_path", str(tmp_path))
    in_memory = "add_external_initializers_from_files_in_memory"
    assert_same(lambda rt: run(rt, source, folder))
    assert_same(lambda rt: run(rt, source, (in_memory, ["data"], [data], [len(data)])))
    assert_same(lambda rt: run(rt, source, given(rt, w=PAIR, k=PAIR)))
    assert_same(lambda rt: run(rt, tmp_path / "m.onnx", given(rt, k=PAIR)))
    assert_same(lambda rt: run(rt, source, given(rt, w=PAIR, k=TRIPLE)), "Fail")
    assert_same(lambda rt: run(rt, WEIGHTED, given(rt, k=PAIR)), "Fail")
    with pytest.raises(state.Fail, match="outside the 9 bytes"):
        run(ort, source, (in_memory, ["data"], [data], [9]))
    with pytest.raises(state.Fail, match="is missing"):
        run(ort, source, (*folder[:2], str(tmp_path / "elsewhere")))
    with pytest.raises(state.Fail, match="load the model from its path"):
        run(ort, source)


def test_the_optimized_model_gives_the_same_results(tmp_path):
    def write_and_run(rt):
        path = str(tmp_path / f"{rt.__name__}.onnx")
        session(rt, WEIGHTED, optimized_model_filepath=path)
        return onnxruntime.InferenceSession(path).run(None, {"x": PAIR})

    assert_same(write_and_run)
    with pytest.raises(state.Fail, match="ORT format"):
        session(ort, optimized_model_filepath=str(tmp_path / "m.ort"))


def test_profiling(tmp_path):
    def profile(rt):
        one = session(rt, enable_profiling=True, profile_file_prefix=str(tmp_path / rt.__name__))
        for _ in range(3):
            one.run(None, {"x": PAIR})
        events = json.loads(Path(one.end_profiling()).read_text())
        return [sorted(event) for event in events if event["name"] in ("model_run", "session_initialization")]

    assert_same(profile)
    assert_same(lambda rt: session(rt).end_profiling())


def test_terminate():
    def run(rt, terminate):
        options = configured(rt.RunOptions(), terminate=True)
        options.terminate = terminate
        return session(rt).run(None, {"x": PAIR}, options)

    assert_same(lambda rt: run(rt, False))
    assert_same(lambda rt: run(rt, True), "Fail")
    assert_same(lambda rt: session(rt).run(None, {"x": PAIR}, 3), "TypeError")


def test_another_thread_terminates_a_run_that_has_started():
    def run(rt):
        one, options = rt.InferenceSession(endless_loop()), rt.RunOptions()
        threading.Timer(0.05, setattr, (options, "terminate", True)).start()
        return one.run(None, {"x": PAIR[:1]}, options)

    assert_same(run, "Fail")


def test_run_async():
    def run(rt, x, threads=2):
        one, answers = session(rt, intra_op_num_threads=threads), queue.Queue()
        one.run_async(["y"], {"x": x}, lambda results, data, error: answers.put((results, data, bool(error))), 7)
        return answers.get(timeout=60), keep.append(one)

    keep = []  # ONNX Runtime must not lose a session while its callback runs
    assert_same(lambda rt: run(rt, PAIR))
    assert_same(lambda rt: run(rt, TRIPLE))
    assert_same(lambda rt: run(rt, PAIR, threads=1), "InvalidArgument")


def test_a_subclass_may_change_the_options_and_wrap_run():
    def run(rt):
        class Doubling(rt.InferenceSession):
            def __init__(self, source):
                super().__init__(source, options := configured(rt.SessionOptions(), intra_op_num_threads=1))
                options.intra_op_num_threads = 5

            def run(self, *arguments, **named):
                return [2 * result for result in super().run(*arguments, **named)]

        one = Doubling(WEIGHTED)
        return one.run(output_names=None, input_feed={"x": PAIR}), one.get_session_options().intra_op_num_threads

    assert_same(run)


def test_what_would_change_a_result_is_refused(monkeypatch):
    with pytest.raises(state.NotImplemented, match="dense"):
        ort.SparseTensor.sparse_coo_from_numpy([2], PAIR, [0, 1], None)
    with pytest.raises(state.NotImplemented, match="LoraAdapter"):
        ort.LoraAdapter()
    monkeypatch.setattr(ort._environment.settings, "is_seeded", False)
    ort.set_seed(1)
    ort.InferenceSession(model("(float x) => (float y) { y = RandomNormalLike<seed = 1.0>(x) }"))
    with pytest.raises(state.NotImplemented, match="set_seed"):
        ort.InferenceSession(model("(float x) => (float y) { y = RandomNormalLike(x) }"))
