"""Classifiers as other exporters write them go through the whole recipe."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

import burnish
from toys import COLORS, SIDE, declare, model_of, write_photos


def channels_last(batch, target, activation):
    """Means by colour, a Reshape to `target`, and a head of five classes."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[1, 2]),
        helper.make_node("Reshape", ["means", "target"], ["row"]),
        helper.make_node("MatMul", ["row", "w"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["logits"]),
        helper.make_node(activation, ["logits"], ["y"]),
    ]
    output = declare("y", [batch, 5][-len(target) :])
    weights = {"w": np.zeros((3, 5), np.float32), "b": np.zeros(5, np.float32), "target": np.int64(target)}
    return model_of(nodes, [declare("x", [batch, SIDE, SIDE, 3])], [output], **weights)


@pytest.mark.parametrize("head_only", [False, True])
@pytest.mark.parametrize(
    ("batch", "target", "activation"),
    [("n", [1, -1], "Softmax"), (1, [3], "Softmax"), ("n", [-1, 3], "Sigmoid")],
    ids=["open in name only", "no batch axis", "sigmoid"],
)
def test_the_written_model_tells_the_colors_apart(tmp_path, batch, target, activation, head_only):
    photos, out = tmp_path / "photos", tmp_path / "out.onnx"
    write_photos(photos)
    model = channels_last(batch, target, activation)
    result = burnish.train(model, photos, out, normalize="unit", head_only=head_only, lr=0.5, epochs=8)
    assert result["validation"]["accuracy"] == 1

    files = [photos / name / "0.png" for name in COLORS]
    assert [guesses[0].label for guesses in burnish.InferenceSession(out).predict(files)] == list(COLORS)
    pixels = [np.float32(Image.open(file).resize((SIDE, SIDE)))[None] / 255 for file in files]
    assert [onnxruntime.InferenceSession(out).run(None, {"x": x})[0].argmax() for x in pixels] == [0, 1, 2]


def test_pixels_in_arrays_are_not_scaled_without_a_word(tmp_path):
    arrays = {"x": np.zeros((4, SIDE, SIDE, 3), np.uint8), "target": np.arange(4)}
    with pytest.warns(Warning, match="only to images"):
        burnish.train(channels_last("n", [-1, 3], "Softmax"), arrays, tmp_path / "out.onnx", normalize="unit", epochs=1)
