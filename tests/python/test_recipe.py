"""What `train` chooses, and what it writes. ONNX Runtime judges the written models."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from toys import COLORS, SIDE, classifier, command, command_json, declare, line, model_of, write_photos
from tuning import stored

OUT = ("-o", "out.onnx")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(classifier())
    write_photos(Path("photos"))


def outputs(feeds, path="out.onnx"):
    return onnxruntime.InferenceSession(path).run(None, feeds)[0]


def linear(columns, shape=("n",), then=None):
    """Three inputs to `columns` outputs, along the last axis."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Add", ["p", "b"], ["z" if then else "y"])]
    nodes += [helper.make_node(then, ["z"], ["y"])] if then else []
    weights = {"w": np.zeros((3, columns), np.float32), "b": np.zeros(columns, np.float32)}
    Path("linear.onnx").write_bytes(
        model_of(nodes, [declare("x", [*shape, 3])], [declare("y", [*shape, columns])], **weights)
    )
    return "linear.onnx"


def train_on_arrays(model, *options, **arrays):
    np.savez("data.npz", **arrays)
    return command_json("train", model, "data.npz", *OUT, "--lr", 0.3, "--momentum", 0.5, "--epochs", 8, *options)


def points(*shape):
    return np.random.default_rng(0).normal(size=(*shape, 3)).astype(np.float32)


def test_no_options_give_a_model_that_says_how_to_feed_it():
    result = command_json("train", "model.onnx", "photos", *OUT)
    assert result["validation"]["accuracy"] == 1
    model = onnx.load("out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert metadata.pop("burnish.task") == "classify"
    metadata = {key: json.loads(value) for key, value in metadata.items()}
    feeding = metadata["burnish.preprocess"]
    for name, color in COLORS.items():
        pixel = (np.array(color) / 255 - feeding["mean"]) / feeding["std"]
        x = np.tile(np.float32(pixel[::-1] if feeding["bgr"] else pixel)[:, None, None], (1, 1, SIDE, SIDE))
        assert metadata["burnish.labels"][outputs({"x": x}).argmax()] == name


@pytest.mark.parametrize(
    ("normalize", "bgr", "window"),
    [("raw", True, (60, 200)), ("signed", False, (-0.45, -0.2)), ("unit", False, (0.28, 0.4))],
)
def test_the_probe_finds_the_only_scaling_under_which_the_model_sees_anything(normalize, bgr, window):
    """The model sees one channel, through a narrow window; the classes differ only in red, inside it."""
    for name, red in {"dull": 76, "bright": 96}.items():
        Path("shades", name).mkdir(parents=True)
        for index in range(8):
            Image.new("RGB", (4, 4), (red + index % 2, 0, 0)).save(f"shades/{name}/{index}.png")
    nodes = [
        helper.make_node("Conv", ["x", "pick"], ["a"]),
        helper.make_node("Clip", ["a", "low", "high"], ["b"]),
        helper.make_node("Flatten", ["b"], ["c"]),
        helper.make_node("Gemm", ["c", "w"], ["y"]),
    ]
    pick = np.eye(3, dtype=np.float32)[2 if bgr else 0].reshape(1, 3, 1, 1)
    weights = {"pick": pick, "low": np.float32(window[0]), "high": np.float32(window[1]), "w": np.ones((4, 2), "f")}
    Path("narrow.onnx").write_bytes(model_of(nodes, [declare("x", [1, 3, 2, 2])], [declare("y", [1, 2])], **weights))
    result = command_json("train", "narrow.onnx", "shades", *OUT, "--epochs", 1)
    assert (result["normalize"], result["bgr"]) == (normalize, bgr)
    assert "as the model says" in command("train", "out.onnx", "shades", *OUT, "--epochs", 1).stderr


def test_known_classes_keep_their_rows_of_the_head():
    command("train", "model.onnx", "photos", "-o", "first.onnx", "--epochs", 1)
    write_photos(Path("photos"), {"gray": (128, 128, 128)})
    result = command_json("train", "first.onnx", "photos", *OUT, "--epochs", 1, "--lr", 0)
    assert result["labels"] == ["blue", "gray", "green", "red"]
    np.testing.assert_array_equal(stored("out.onnx")["fc.weight"][[0, 2, 3]], stored("first.onnx")["fc.weight"])


def test_head_only_computes_features_once_and_leaves_the_rest_alone():
    command("optimize", "model.onnx", "-o", "folded.onnx")
    result = command_json("train", "folded.onnx", "photos", *OUT, "--head-only", "--normalize", "unit")
    assert result["validation"]["accuracy"] == 1
    once, before = stored("out.onnx"), stored("folded.onnx")
    assert {name for name in before if not np.array_equal(before[name], once[name])} == {"fc.weight", "fc.bias"}
    # Naming a frozen weight makes the whole model run in every epoch.
    command("train", "folded.onnx", "photos", *OUT, "--head-only", "--normalize", "unit", "--freeze", "conv.*")
    np.testing.assert_allclose(stored("out.onnx")["fc.weight"], once["fc.weight"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "variance", "note"),
    [((), 0.5, "--batch-norm frozen"), ((), 1, "--batch-norm train"), (("--batch-size", 2), 0.5, "too small")],
)
def test_the_mode_of_batch_norm_is_announced(options, variance, note):
    model = onnx.load("model.onnx")
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == "bn.var")
    tensor.CopyFrom(numpy_helper.from_array(np.full(8, variance, np.float32), "bn.var"))
    onnx.save(model, "model.onnx")
    assert note in command("train", "model.onnx", "photos", *OUT, "--epochs", 1, *options).stderr


def test_training_stops_early_and_keeps_the_best_epoch():
    Path("line.onnx").write_bytes(line(w=0))
    np.savez("data.npz", x=np.ones((4, 1)), target=np.full(4, 10.0))
    np.savez("val.npz", x=np.ones((1, 1)), target=[0.3])
    plain = ("--lr", 0.1, "--momentum", 0, "--warmup", 0, "--schedule", "constant")  # w gains 0.1 in each epoch
    result = command_json("train", "line.onnx", "data.npz", "--val", "val.npz", *OUT, *plain, "--patience", 2)
    assert (len(result["epochs"]), result["best_epoch"], result["stopped_early"]) == (5, 3, True)
    np.testing.assert_allclose(stored("out.onnx")["w"], 0.3, rtol=1e-5)


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("cosine --decay-epochs 2 --end-lr 0.02", [0.1, 0.06, 0.02, 0.02]),
        ("polynomial --decay-epochs 2 --end-lr 0.02 --power 2 --cycle", [0.1, 0.04, 0.02, 0.025]),
        ("exponential --decay-factor 0.25", [0.1, 0.1, 0.025, 0.025]),
        ("exponential --decay-factor 0.25 --no-staircase", [0.1, 0.05, 0.025, 0.0125]),
        ("step", [0.1, 0.1, 0.01, 0.001]),
        ("step --milestones 1:0.5,3:0.1 --rate-batch-size 64", [0.05, 0.025, 0.025, 0.005]),
    ],
)
def test_the_flags_of_each_schedule(flags, rates):
    """Each epoch is one update."""
    plain = ("--lr", 0.1, "--warmup", 0, "--epochs", 4, "--val-fraction", 0)
    result = train_on_arrays(linear(3), *plain, "--schedule", *flags.split(), x=points(4), target=points(4))
    assert [epoch["lr"] for epoch in result["epochs"]] == pytest.approx(rates)


@pytest.mark.parametrize("loss", [(), ("--loss", "l1")])
def test_regression_gets_a_head_of_its_width(loss):
    x = points(200)
    result = train_on_arrays(linear(5), *loss, x=x, target=x @ [1, -2, 0.5] + 1)
    assert result["epochs"][-1]["val_accuracy"] is None
    errors = outputs({"x": x})[:, 0] - (x @ [1, -2, 0.5] + 1)
    assert np.abs(errors).max() < 0.1
    expected = np.abs(errors).mean() if loss else np.square(errors).mean()
    assert command_json("eval", "out.onnx", "data.npz")["loss"] == pytest.approx(expected, rel=0.01, abs=1e-6)


@pytest.mark.parametrize("then", [None, "Sigmoid"])
def test_several_labels_at_once(then):
    x = points(200)
    train_on_arrays(linear(3, then=then), x=x, target=x > 0)
    right = (outputs({"x": x}) > (0.5 if then else 0)) == (x > 0)
    assert right.mean() > 0.95
    assert command_json("eval", "out.onnx", "data.npz")["accuracy"] == pytest.approx(right.mean())


def test_a_class_for_each_token_with_some_ignored():
    x = points(100, 6)
    target = np.where(np.arange(6) < 4, x.argmax(-1), -100).astype(np.int16)
    train_on_arrays(linear(3, shape=("n", "tokens")), x=x, target=target)
    predicted = outputs({"x": x}).argmax(-1)[:, :4]
    assert (predicted == target[:, :4]).mean() > 0.95
    confusion = np.zeros((3, 3), int)
    np.add.at(confusion, (target[:, :4], predicted), 1)
    assert command_json("eval", "out.onnx", "data.npz")["confusion"] == confusion.tolist()


def test_a_class_for_each_pixel_from_two_inputs():
    nodes = [helper.make_node("Sub", ["a", "b"], ["c"]), helper.make_node("Conv", ["c", "w"], ["y"])]
    ends = [declare(name, [1, 3, 4, 5]) for name in "aby"]
    Path("pixels.onnx").write_bytes(model_of(nodes, ends[:2], ends[2:], w=np.zeros((3, 3, 1, 1), np.float32)))
    a, b = points(2, 60, 4, 5).transpose(0, 1, 4, 2, 3)
    result = train_on_arrays("pixels.onnx", a=a, b=b, target=(a - b).argmax(1).astype(np.uint8))
    assert result["validation"]["accuracy"] > 0.95


def test_a_loss_given_as_a_model():
    nodes = [
        helper.make_node("Sub", ["y", "t"], ["d"]),
        helper.make_node("Mul", ["d", "d"], ["e"]),
        helper.make_node("ReduceMean", ["e"], ["loss"], keepdims=0),
    ]
    Path("loss.onnx").write_bytes(model_of(nodes, [declare(name, ["n", 3]) for name in "yt"], [declare("loss", [])]))
    x = points(100)
    own = train_on_arrays(linear(3), "--loss", "loss.onnx", "--epochs", 1, x=x, target=2 * x)["epochs"][0]
    built_in = train_on_arrays(linear(3), "--loss", "mse", "--epochs", 1, x=x, target=2 * x)["epochs"][0]
    assert own["val_loss"] == pytest.approx(built_in["val_loss"], rel=1e-4)


def test_balancing_makes_a_rare_class_count_alike():
    x, target = np.zeros((100, 3)), np.arange(100) < 10
    options = ("--loss", "cross_entropy", "--val-fraction", 0, "--batch-size", 100, "--epochs", 60)
    for balance, odds in [((), 9), (("--balance-classes",), 1)]:
        train_on_arrays(linear(2), *options, *balance, x=x, target=target)
        assert np.exp(-np.diff(outputs({"x": np.float32(x)})[0])) == pytest.approx(odds, rel=0.2)


def test_eval_lists_the_worst_mistakes_first():
    node = helper.make_node("Identity", ["x"], ["y"])
    Path("same.onnx").write_bytes(model_of([node], [declare("x", [2, 3])], [declare("y", [2, 3])]))
    chances = np.array([[0.5, 0.4, 0.1], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8]])
    np.savez("data.npz", x=np.log(chances), target=[1, 1, 0])
    scores = command_json("eval", "same.onnx", "data.npz")
    assert scores["loss"] == pytest.approx(-np.log([0.4, 0.7, 0.1]).mean())
    assert [(m["sample"], m["predicted"], round(m["probability"], 4)) for m in scores["mistakes"]] == [
        ("#2", 2, 0.8),
        ("#0", 0, 0.5),
    ]
    assert [(c["precision"], c["recall"]) for c in scores["classes"]] == [(0, 0), (1, 0.5), (0, None)]


def test_uint8_images_with_channels_last_and_a_final_sigmoid():
    nodes = [
        helper.make_node("Cast", ["x"], ["a"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["a"], ["b"], axes=[1, 2], keepdims=0),
        helper.make_node("Div", ["b", "most"], ["c"]),
        helper.make_node("Gemm", ["c", "w", "bias"], ["d"]),
        helper.make_node("Sigmoid", ["d"], ["y"]),
    ]
    weights = {"most": np.float32(25), "w": np.zeros((3, 1), "f"), "bias": np.zeros(1, "f")}
    x = declare("x", ["n", 8, 8, 3], TensorProto.UINT8)
    Path("bytes.onnx").write_bytes(model_of(nodes, [x], [declare("y", ["n", 1])], **weights))
    result = command_json("train", "bytes.onnx", "photos", *OUT, "--lr", 0.1)
    assert (result["normalize"], result["validation"]["accuracy"]) == ("raw", 1)
    assert "green" in command("run", "out.onnx", "photos/green/0.png").stdout


@pytest.mark.parametrize("rate", [3, 1e30])
def test_a_diverging_run_says_what_to_change(rate):
    np.savez("data.npz", x=points(100), target=points(100))
    result = command("train", linear(3), "data.npz", *OUT, "--lr", rate, "--clip-norm", 0, status=1)
    assert "diverged" in result.stderr
    assert "--lr" in result.stderr
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("-o", "missing/out.onnx"), "missing"),
        ((*OUT, "--report", "photos"), "photos"),
        ((*OUT, "--checkpoint", "./out.onnx"), "a file of its own"),
        ((*OUT, "--optimizer", "adamw", "--momentum", 0.5), "no --momentum; leave that out, or choose sgd"),
        ((*OUT, "--power", 2), "no --power; leave that out, or choose polynomial"),
        ((*OUT, "--checkpoint", "model.onnx", "--resume"), "checkpoint"),
    ],
)
def test_mistakes_in_options_are_found_before_the_data_is_read(options, cause):
    assert cause in command("train", "model.onnx", "no such data", *options, status=1).stderr


def test_the_rate_is_lowered_for_a_model_that_it_would_throw_off():
    """Scaling weights down and their result up changes no output, but makes the loss much more curved."""
    colors = {"dull": (120, 120, 120), "dim": (117, 120, 123)}
    write_photos(Path("close"), colors)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"]),
        helper.make_node("Mul", ["a", "gain"], ["b"]),
        helper.make_node("GlobalAveragePool", ["b"], ["c"]),
        helper.make_node("Flatten", ["c"], ["d"]),
        helper.make_node("Gemm", ["d", "head", "bias"], ["y"]),
    ]
    ends = [declare("x", ["n", 3, 4, 4])], [declare("y", ["n", 2])]
    for gain, options, is_lowered in [(0.1, (), False), (100, (), True), (100, ("--lr", 0.01), False)]:
        weights = {"w": np.eye(3).reshape(3, 3, 1, 1) / gain, "gain": gain, "head": np.eye(3, 2), "bias": [0, 0]}
        Path("m.onnx").write_bytes(model_of(nodes, *ends, **{k: np.float32(v) for k, v in weights.items()}))
        plain = ("--normalize", "unit", "--schedule", "constant", "--optimizer", "sgd")
        result = command_json("train", "m.onnx", "close", *OUT, *plain, *options)
        assert (result["epochs"][-1]["lr"] < 0.01) == is_lowered


def test_eval_uses_the_class_axis_that_was_trained():
    linear(3, ("n", 3))
    x = np.random.default_rng(0).normal(size=(200, 3, 3)).astype(np.float32)
    np.savez("data.npz", x=x, target=x.argmax(2))
    command("train", "linear.onnx", "data.npz", *OUT, "--class-axis", 2, "--epochs", 3)
    accuracy = (outputs({"x": x}).argmax(2) == x.argmax(2)).mean()
    assert command_json("eval", "out.onnx", "data.npz")["accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.8


@pytest.mark.parametrize("loss", [None, "bce", "cross_entropy"])
def test_a_sigmoid_model_learns_class_indices_and_eval_uses_the_same_loss(loss):
    linear(3, then="Sigmoid")
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    np.savez("data.npz", x=x, target=x.argmax(1).astype(np.int32))
    command("train", "linear.onnx", "data.npz", *OUT, "--epochs", 3, *(("--loss", loss) if loss else ()))
    p, is_right = outputs({"x": x}).astype(float), np.eye(3, dtype=bool)[x.argmax(1)]
    likelihoods = np.exp(p[is_right]) / np.exp(p).sum(1) if loss == "cross_entropy" else np.where(is_right, p, 1 - p)
    result = command_json("eval", "out.onnx", "data.npz")
    assert result["loss"] == pytest.approx(-np.log(likelihoods).mean(), rel=1e-4)
    assert result["accuracy"] > 0.8


@pytest.mark.parametrize("given", ["data.npz", "x=data.npy"])
def test_run_does_not_overwrite_its_input(given):
    linear(2)
    np.savez("data.npz", x=np.ones((1, 3), np.float32))
    np.save("data.npy", np.ones((1, 3), np.float32))
    Path("out.npz").symlink_to(given.removeprefix("x="))
    before = Path("out.npz").read_bytes()
    assert "a file of its own" in command("run", "linear.onnx", given, "-o", "out.npz", status=1).stderr
    assert Path("out.npz").read_bytes() == before
