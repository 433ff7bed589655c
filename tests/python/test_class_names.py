"""Which folder is which of a model's classes, and what becomes of the names that a model has."""

import ast
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import burnish
from small_graphs import model, node
from toys import COLORS, classifier, command, command_json, declare, model_of, write_photos
from tuning import metadata

OLD = ["cat", "o'hare", 'say "hi"', "花"]
NEW = {"blue": COLORS["blue"], 'it\'s \\ "green"': COLORS["green"], "red": COLORS["red"]}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_with(**metadata):
    source = onnx.load_from_string(classifier())
    onnx.helper.set_model_props(source, metadata)
    onnx.save(source, "model.onnx")


def by_index(names, key=int):
    return {key(index): name for index, name in enumerate(names)}


@pytest.mark.parametrize(
    ("key", "write", "read"),
    [
        ("names", lambda names: repr(by_index(names)), ast.literal_eval),
        ("names", repr, ast.literal_eval),
        ("id2label", lambda names: json.dumps(by_index(names, str)), json.loads),
        ("Classes", json.dumps, json.loads),
        ("labels", ",".join, str),
    ],
)
def test_other_tools_names_are_read_and_follow_the_head(key, write, read):
    save_with(**{key: write(OLD)}, num_classes="4", label2id=json.dumps({name: i for i, name in enumerate(OLD)}))
    write_photos(Path("photos"), NEW)
    (answer,) = command_json("run", "model.onnx", "photos/red/0.png", "--normalize", "unit", "--top", 4)
    assert {guess["index"]: guess["label"] for guess in answer["predictions"]} == by_index(OLD)

    command("train", "model.onnx", "photos", "-o", "out.onnx", "--epochs", 1)
    written = metadata("out.onnx")
    assert read(written[key]) == read(write(list(NEW)))
    assert (written["num_classes"], json.loads(written["label2id"])) == ("3", {n: i for i, n in enumerate(NEW)})


def test_a_head_without_names_leaves_no_stale_ones():
    save_with(names=repr(by_index(OLD)))
    burnish.Trainer("model.onnx", classes=2).export("out.onnx")
    assert ast.literal_eval(metadata("out.onnx")["names"]) == {0: "0", 1: "1"}


def test_names_that_do_not_fit_the_output_are_passed_over():
    save_with(names="{0: 'a', 1: 'b', 2: 'c'}", classes="[[[")
    write_photos(Path("photos"), dict(zip("wxyz", [*COLORS.values(), (0, 0, 0)], strict=True)), each=1)
    (answer,) = command_json("run", "model.onnx", "photos/w/0.png", "--normalize", "unit")
    assert answer["predictions"][0]["label"].isdigit()
    assert command_json("eval", "model.onnx", "photos", "--normalize", "unit")["samples"] == 4


def test_some_of_another_tools_classes_keep_their_weights():
    save_with(names=repr(by_index(["red", "cat", "green", "blue"])))
    write_photos(Path("photos"))
    command("train", "model.onnx", "photos", "-o", "out.onnx", "--epochs", 1, "--lr", 0, "--normalize", "unit")
    x = {"x": np.random.default_rng(0).random((1, 3, 16, 16), np.float32)}
    before, after = (burnish.InferenceSession(path).run(None, x)[0] for path in ("model.onnx", "out.onnx"))
    np.testing.assert_allclose(after, before[:, [3, 2, 0]], atol=1e-5)


@pytest.fixture
def tuned():
    save_with()
    write_photos(Path("photos"))
    command("train", "model.onnx", "photos", "-o", "mine.onnx")
    Path("more").mkdir()


@pytest.mark.parametrize("some", [["blue", "RED"], ["red"]])
def test_more_data_for_some_classes_leaves_the_model_all_of_them(tuned, some):
    for name in some:
        shutil.copytree(Path("photos", name.lower()), Path("more", name))
    result = command("train", "mine.onnx", "more", "-o", "mine.onnx", "--checkpoint", "c.onnx")
    assert "no samples of" in result.stderr and "green" in result.stderr
    assert burnish.InferenceSession("mine.onnx").labels == ["blue", "green", "red"]
    assert command_json("eval", "mine.onnx", "photos")["accuracy"] == 1


@pytest.mark.parametrize("loss", ["cross_entropy", "bce"])
def test_a_class_that_the_new_data_lacks_is_not_forgotten(loss):
    """Three clouds overlap. Without the third in the data, the best answer would be never to name it."""
    random = np.random.default_rng(0)
    target = np.arange(900) % 3
    x = np.float32(2 * np.eye(3)[target] + random.normal(size=(900, 3)))
    stored = {"w": np.zeros((3, 3), np.float32), "b": np.zeros(3, np.float32)}
    source = model([node("Gemm", "x w b")], [declare("x", ["n", 3])], [declare("y", ["n", 3])], **stored)
    onnx.helper.set_model_props(source, {"burnish.labels": '["a", "b", "c"]'})
    options = {"loss": loss, "lr": 0.1, "epochs": 10, "quiet": True}
    recalls = []
    for start, kept in [(source.SerializeToString(), target < 3), ("mine.onnx", target < 2)]:
        burnish.train(start, {"x": x[kept], "target": target[kept]}, "mine.onnx", val_fraction=0, **options)
        recalls.append(burnish.evaluate("mine.onnx", {"x": x, "target": target})["classes"][2]["recall"])
    assert recalls[0] > 0.8 and recalls[1] > recalls[0] - 0.1


def test_a_new_class_beside_a_known_one_is_added(tuned):
    write_photos(Path("more"), {"red": COLORS["red"], "gray": (128, 128, 128)})
    result = command_json("train", "mine.onnx", "more", "-o", "out.onnx", "--epochs", 1)
    assert result["labels"] == ["blue", "gray", "green", "red"]


def test_mostly_other_classes_start_a_new_task_and_say_so(tuned):
    write_photos(Path("more"), {"red": COLORS["red"], "gray": (128, 128, 128), "black": (0, 0, 0)})
    result = command("train", "mine.onnx", "more", "-o", "out.onnx", "--epochs", 1, "--quiet", "--json")
    assert json.loads(result.stdout)["labels"] == ["black", "gray", "red"]
    assert "only 1 of the 3 classes" in result.stderr


def numbered_folders(names, order):
    """Each folder holds one gray level, and the model gives its place in `order` the highest score."""
    levels = {name: 10 + 20 * index for index, name in enumerate(sorted(order))}
    for name in names:
        Path("photos", name).mkdir(parents=True)
        Image.new("L", (2, 2), levels[name]).save(f"photos/{name}/0.png")
    centres = np.float32([levels[name] for name in order])
    nodes = [node("ReduceMean", "x plane", "m", keepdims=0), node("Sub", "m centres", "d"), node("Abs", "d", "a")]
    ends = [declare("x", ["n", 1, 2, 2])], [declare("y", ["n", len(order)])]
    onnx.save(model([*nodes, node("Neg", "a")], *ends, plane=[2, 3], centres=centres), "model.onnx")


NUMBERS = [str(number) for number in range(12)]


@pytest.mark.parametrize("arrange", [list, sorted], ids=["as numbers", "as text"])
@pytest.mark.parametrize(
    ("classes", "present"),
    [(NUMBERS, NUMBERS), (NUMBERS, NUMBERS[1::2]), ([f"c{n}" for n in range(1, 13)], None)],
    ids=["all", "some", "named"],
)
def test_eval_finds_the_order_in_which_numbered_folders_were_trained(classes, present, arrange):
    numbered_folders(present or classes, arrange(classes))
    scores = command_json("eval", "model.onnx", "photos", "--normalize", "raw")
    assert scores["accuracy"] == 1
    assert [c["label"] for c in scores["classes"] if c["samples"]] == arrange(present or classes)


def test_eval_refuses_to_guess_between_the_orders():
    numbered_folders(NUMBERS, NUMBERS[5:] + NUMBERS[:5])
    said = command("eval", "model.onnx", "photos", "--normalize", "raw", status=1).stderr
    assert "0, 1, 2, 3" in said and "0, 1, 10, 11, 2" in said and "--labels" in said


def test_a_model_that_was_trained_on_indices_keeps_its_classes():
    x = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
    target = x.argmax(1)
    source = model_of([node("Gemm", "x w b")], [declare("x", ["n", 4])], [declare("y", ["n", 4])], w=x[:4], b=x[4])
    burnish.train(source, {"x": x, "target": target}, "all.onnx", epochs=1, quiet=True)
    burnish.train("all.onnx", {"x": x[target < 2], "target": target[target < 2]}, "two.onnx", epochs=1, quiet=True)
    assert burnish.InferenceSession("two.onnx").run(None, {"x": x})[0].shape == (120, 4)
