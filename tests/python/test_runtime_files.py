"""Whole files from ONNX Runtime's optimizers and quantizers: they run, train, and pass `optimize` and `quantize`."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnxruntime.quantization import quantize_dynamic

import burnish
from microsoft_cases import INT4, fixed, levels, scales
from small_graphs import assert_close, model, node, one_node, run, run_in_onnxruntime
from toy_encoders import POSITIONS, TABLE, WIDTH, embeddings, run_alone, tickets, tokenizer, write_table
from toys import command, declare
from tuning import clusters, drawn, metadata, outputs, stored, train

MICROSOFT = {"domain": "com.microsoft"}
TOKENS = {"input_ids": np.int64([[2, 9, 20, 3], [2, 17, 3, 0]])}
TOKENS |= {"attention_mask": np.int64(TOKENS["input_ids"] > 0), "token_type_ids": 0 * TOKENS["input_ids"]}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def operators(path):
    return {item.op_type for item in onnx.load(path).graph.node}


def assert_alike(path, other, feeds, tolerance=1e-4):
    """The first file in burnish, and the other in ONNX Runtime."""
    assert_close(run(onnx.load(path), feeds)[0], run_in_onnxruntime(onnx.load(other), feeds)[0], tolerance)


def write_fused_encoder(opset):
    """One layer of BERT, as the transformer optimizer leaves it. Returns the names of its weights."""
    tables = {TABLE: embeddings(), "embeddings.position_embeddings.weight": drawn(POSITIONS, WIDTH, seed=1) / 4}
    matrices = {"types": (2, WIDTH), "qkv": (WIDTH, 3 * WIDTH), "up": (WIDTH, 32), "down": (32, WIDTH)}
    vectors = {"qkv_bias": (3 * WIDTH,), "up_bias": (32,), "down_bias": (WIDTH,)}
    vectors |= {f"shift{i}": (WIDTH,) for i in range(3)}
    weights = tables | {name: drawn(*shape, seed=i) / 2 for i, (name, shape) in enumerate((matrices | vectors).items())}
    weights |= {f"scale{i}": 1 + drawn(WIDTH, seed=20 + i) / 4 for i in range(3)}
    lookups = f"ids kinds {' '.join(tables)} types scale0 shift0 mask"
    nodes = [
        *(node("Cast", *names, to=TensorProto.INT32) for names in zip(TOKENS, ("ids", "mask", "kinds"), strict=True)),
        node("EmbedLayerNormalization", lookups, "x lengths", epsilon=1e-5, **MICROSOFT),
        node("Attention", "x qkv qkv_bias lengths", "mixed", num_heads=2, **MICROSOFT),
        node("SkipLayerNormalization", "mixed x scale1 shift1", "h", epsilon=1e-5, **MICROSOFT),
        node("MatMul", "h up", "wide"),
        node("BiasGelu", "wide up_bias", "active", **MICROSOFT),
        node("MatMul", "active down", "narrow"),
        node("SkipLayerNormalization", "narrow h scale2 shift2 down_bias", "last_hidden_state", **MICROSOFT),
    ]
    for item in nodes:
        item.name = item.output[0]
    inputs = [declare(name, ["batch", "length"], TensorProto.INT64) for name in TOKENS]
    source = model(nodes, inputs, [declare("last_hidden_state", ["batch", "length", WIDTH])], opset, **weights)
    onnx.save(source, "fused.onnx")
    Path("tokenizer.json").write_text(tokenizer())
    write_table("tickets.csv", tickets(), ["text", "topic"])
    return set(weights)


def write_quantized_encoder():
    weights = write_fused_encoder(13)
    quantize_dynamic("fused.onnx", "int8.onnx", reduce_range=True, extra_options={"DefaultTensorType": 1})
    assert {"QAttention", "QEmbedLayerNormalization"} <= operators("int8.onnx")
    return weights


def text_accuracy():
    rows, labels = tickets(15, seed=1), json.loads(metadata()["burnish.labels"])
    scores = run_alone([text for text, _ in rows])
    return np.mean([labels[one.argmax()] == topic for one, (_, topic) in zip(scores, rows, strict=True)])


@pytest.mark.parametrize("opset", [11, 17])
def test_every_weight_of_a_fused_encoder_learns(opset):
    weights = write_fused_encoder(opset)
    assert set(burnish.Trainer("fused.onnx", loss="mse", threads=1).weights()) == weights
    train("fused.onnx", "tickets.csv", lr=0.01, optimizer="adamw")
    assert text_accuracy() > 0.9
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= operators("out.onnx")


def test_a_fused_encoder_is_optimized_and_quantized():
    write_fused_encoder(11)
    command("optimize", "fused.onnx", "-o", "optimized.onnx")
    assert_alike("optimized.onnx", "fused.onnx", TOKENS)
    command("quantize", "fused.onnx", "tickets.csv", "-o", "small.onnx")
    assert "DequantizeLinear" in operators("small.onnx") or "MatMulInteger" in operators("small.onnx")
    assert_alike("small.onnx", "fused.onnx", TOKENS, 0.1)


def test_a_fused_and_quantized_encoder_runs_and_trains():
    write_quantized_encoder()
    assert_alike("int8.onnx", "int8.onnx", TOKENS, 0.01)
    train("int8.onnx", "tickets.csv", lr=0.01, optimizer="adamw")
    assert text_accuracy() > 0.9
    assert not [name for name in operators("out.onnx") if name.startswith("Q")]


@pytest.mark.parametrize(
    ("zero", "options", "step", "activation"),
    [
        (np.int16(0), {}, 1e-3, set()),
        (np.int16(-32768), {}, 1e-3, {"Relu"}),
        (np.uint16(0), {}, 6 / 255, {"Relu"}),
        (np.uint16(0), {}, 6 / 65535, {"Clip"}),
        (np.int8(-128), {}, 6 / 255, {"Clip"}),
        (np.zeros((), INT4), {}, 1, set()),
        (None, {}, 0.05, {"Relu"}),
        (None, {"output_dtype": TensorProto.INT8}, 0.05, set()),
    ],
)
def test_training_puts_back_only_the_activation_that_the_levels_stood_for(zero, options, step, activation):
    tensors = {"first": drawn(4, 8), "last": drawn(8, 3, seed=1), "step": np.float32(step)}
    tensors |= {} if zero is None else {"zero": zero}
    grid = "step" if zero is None else "step zero"
    nodes = [node("MatMul", "x first", "h"), node("QuantizeLinear", f"h {grid}", "q", **options)]
    nodes += [node("DequantizeLinear", f"q {grid}", "rounded"), node("MatMul", "rounded last")]
    onnx.save(model(nodes, [declare("x", ["batch", 4])], [declare("y", ["batch", 3])], **tensors), "rounded.onnx")
    burnish.train("rounded.onnx", {"x": drawn(30, 4), "target": np.arange(30) % 3}, "out.onnx", epochs=1, quiet=True)
    assert operators("out.onnx") & {"Relu", "Clip", "QuantizeLinear"} == activation


def save_optimized(source, path, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, path
    onnxruntime.InferenceSession(source, options)


def write_network():
    nodes = [
        node("Reshape", "x shape", "image"),
        node("Conv", "image filters b0", "a", pads=[1] * 4),
        node("Clip", "a zero six", "planes"),
        node("Flatten", "planes", "row"),
        node("Gemm", "row w1 b1", "c"),
        node("LeakyRelu", "c", "h", alpha=0.1),
        node("Gemm", "h w2 b2", "z"),
        node("Sigmoid", "z"),
    ]
    shapes = {"filters": (8, 1, 3, 3), "b0": (8,), "w1": (48, 32), "b1": (32,), "w2": (32, 5), "b2": (5,)}
    weights = {name: drawn(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    fixed_tensors = {"shape": [-1, 1, 2, 3], "zero": np.float32(0), "six": np.float32(6)}
    onnx.save(model(nodes, [declare("x", ["n", 6])], [declare("y", ["n", 5])], **weights, **fixed_tensors), "net.onnx")
    save_optimized("net.onnx", "saved.onnx")
    assert {"FusedConv", "FusedGemm"} <= operators("saved.onnx")


def test_a_saved_graph_gets_a_new_head_and_is_quantized():
    write_network()
    data = clusters([40, 40, 40])
    feeds = {"x": data["x"]}
    assert_alike("saved.onnx", "net.onnx", feeds)
    unchanged = burnish.Trainer("saved.onnx", loss="mse", threads=1)
    unchanged.save("same.onnx")
    assert_alike("same.onnx", "net.onnx", feeds)

    train("saved.onnx", data, labels=["a", "b", "c"], epochs=3)
    scores = outputs(data["x"])["y"]
    assert scores.shape == (120, 3)
    assert np.mean(scores.argmax(1) == data["target"]) > 0.9

    np.savez("data.npz", **feeds)
    command("quantize", "saved.onnx", "data.npz", "-o", "small.onnx")
    assert any(array.dtype == np.int8 and array.size >= 48 * 32 for array in stored("small.onnx").values())
    assert_alike("small.onnx", "net.onnx", feeds, 0.1)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm_runs_and_trains_from_its_rounded_weights(per_channel):
    nodes = [
        node("Transpose", "x", "steps", perm=[1, 0, 2]),
        node("LSTM", "steps w r", "- last", hidden_size=8, name="lstm"),
        node("Squeeze", "last first", "h"),
        node("MatMul", "h head", "z"),
        node("Add", "z bias"),
    ]
    weights = {"w": drawn(1, 32, 2), "r": drawn(1, 32, 8, seed=1), "head": drawn(8, 3), "bias": drawn(3), "first": [0]}
    onnx.save(model(nodes, [declare("x", ["n", 3, 2])], [declare("y", ["n", 3])], **weights), "float.onnx")
    quantize_dynamic("float.onnx", "int8.onnx", per_channel=per_channel, reduce_range=True)
    save_optimized("int8.onnx", "saved.onnx")
    assert {"DynamicQuantizeLSTM", "DynamicQuantizeMatMul"} <= operators("saved.onnx")
    data = clusters([20, 20, 20])
    data["x"] = data["x"].reshape(-1, 3, 2)
    assert_alike("saved.onnx", "saved.onnx", {"x": data["x"][:1]}, 0.01)
    train("saved.onnx", data, lr=1e-9, epochs=1)
    assert "LSTM" in operators("out.onnx")
    assert_alike("out.onnx", "float.onnx", {"x": data["x"]}, 0.03)


def test_weights_of_four_bits_are_spelled_out_on_opencl():
    operands = (fixed(3, 40), levels(5, 2, 16), scales(5, 2), levels(5, 1))
    source, feeds = one_node("MatMulNBits", *operands, K=40, N=5, block_size=32, **MICROSOFT)
    got = burnish.InferenceSession(source.SerializeToString(), device="opencl").run(None, feeds)[0]
    assert_close(got, run_in_onnxruntime(source, feeds)[0])
