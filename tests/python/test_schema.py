"""Our description of ONNX's wire format, and what survives reading and writing it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import descriptor_pb2, text_format
from onnx import TensorProto, helper, numpy_helper

import burnish
from small_graphs import model, node, run_in_onnxruntime

SCHEMA = Path(__file__).parents[2] / "src/onnx/schema.proto"


def fields(messages, prefix=""):
    for message in messages:
        for field in message.field:
            kind = (field.label, field.type, field.type_name.split(".")[2:], field.options.packed)
            yield f"{prefix}{message.name}.{field.name}", (field.number, field.HasField("oneof_index"), *kind)
        # TensorProto.DataType is the type of no field.
        for value in (value for enum in message.enum_type if enum.name != "DataType" for value in enum.value):
            yield f"{prefix}{message.name}.{value.name}", value.number
        yield from fields(message.nested_type, f"{prefix}{message.name}.")


def test_the_schema_is_that_of_the_onnx_package(tmp_path):
    subprocess.run(["protoc", f"-I{SCHEMA.parent}", f"-o{tmp_path / 'set'}", SCHEMA.name], check=True)
    ours = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    theirs = descriptor_pb2.FileDescriptorProto.FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    assert dict(fields(ours.message_type)) == dict(fields(theirs.message_type))


def annotated_model():
    """Nothing to optimize, and something in every field that burnish does not read."""
    call = node("Twice", "x w", domain="local", name="call", doc_string="a node", factor=2.0, tags=["a", "b"])
    call.attribute.append(helper.make_attribute("kind", helper.make_tensor_type_proto(TensorProto.INT8, [1])))
    call.attribute.append(helper.make_attribute("words", helper.make_tensor("s", TensorProto.STRING, [1], [b"hi"])))
    call.metadata_props.add(key="line", value="3")
    body = node("LeakyRelu", "a", "c")
    body.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="factor"))
    opsets = [helper.make_opsetid("", 21)]
    function = helper.make_function("local", "Twice", ["a", "b"], ["c"], [body], opsets, ["factor"], doc_string="f")
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", None, -1, 0], "an input", ["A", "B", "C", "D"])
    unused = helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, [2])
    source = model([call], [x, unused], functions=[function], w=np.ones(2, np.float32))
    source.graph.initializer[0].doc_string = "a tensor"
    source.graph.quantization_annotation.add(tensor_name="w")
    source.producer_name, source.model_version, source.doc_string = "tests", 7, "a model"
    source.metadata_props.add(key="author", value="猫")
    return source


def test_nothing_is_lost_not_even_fields_of_a_later_onnx():
    source = annotated_model()
    graph = source.graph
    for part in (source, graph, graph.node[0], graph.node[0].attribute[0], graph.initializer[0], graph.input[0].type):
        part.MergeFromString(b"\xc0\x3e\x05")  # field 1000 = 5
    assert burnish.optimize(source.SerializeToString()) == source.SerializeToString()


def test_text_is_what_the_onnx_package_reads_and_writes(tmp_path):
    source = annotated_model()
    (tmp_path / "in.txtpb").write_text(text_format.MessageToString(source), encoding="utf-8")
    burnish.optimize(tmp_path / "in.txtpb", tmp_path / "out.textproto")
    assert onnx.load(tmp_path / "out.textproto") == source


@pytest.mark.parametrize("with_length", [True, False])
def test_external_data_saved_in_place_does_not_grow(tmp_path, monkeypatch, with_length):
    x, w = np.ones((1, 32), np.float32), np.eye(32, dtype=np.float32)
    source = model([node("MatMul", "x v", "h"), node("MatMul", "h w")], {"x": x}, {"y": x}, v=2 * w, w=3 * w)
    path = tmp_path / "model.onnx"
    onnx.save(source, path, save_as_external_data=True, location="weights.bin")
    for tensor in source.graph.initializer if not with_length else ():
        del tensor.external_data[2]
    path.write_bytes(source.SerializeToString())
    monkeypatch.chdir("/")
    for _ in range(3):
        burnish.optimize(path, path)
    assert {file.name for file in tmp_path.iterdir()} == {"model.onnx", "weights.bin"}
    assert (tmp_path / "weights.bin").stat().st_size == 2 * w.nbytes
    onnx.checker.check_model(path)
    np.testing.assert_array_equal(run_in_onnxruntime(onnx.load(path), {"x": x})[0], 6 * x)


@pytest.mark.slow
def test_a_model_over_two_gigabytes_is_written_and_loads_without_a_second_copy(tmp_path):
    count, size = 9, 1 << 26
    picks = [node("Gather", f"w{i} at", f"g{i}") for i in range(count)]
    at = np.array([size - 1])
    source = model([*picks, node("Sum", " ".join(f"g{i}" for i in range(count)))], {"at": at}, {"y": np.ones(1, "f")})
    np.ones(size, np.float32).tofile(tmp_path / "ones")
    for i in range(count):
        tensor = source.graph.initializer.add(name=f"w{i}", data_type=1, dims=[size], data_location=1)
        tensor.external_data.add(key="location", value="ones")
    (tmp_path / "in.onnx").write_bytes(source.SerializeToString())
    script = "import burnish, resource; burnish.optimize('in.onnx', 'out.onnx'); print(resource.getrusage(0).ru_maxrss)"
    script = f"import sys; sys.path.insert(0, {str(Path(burnish.__file__).parents[1])!r}); {script}"
    peak = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True).stdout
    assert int(peak) * 1024 < 1.2 * count * size * 4
    last = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer[-1]
    assert numpy_helper.to_array(last, str(tmp_path)).all()
    assert burnish.InferenceSession(tmp_path / "out.onnx").run(None, {"at": at})[0] == count
