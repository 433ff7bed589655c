"""GatherElements and ScatterElements move whole rows where their indices are an expanded list, and only there."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import burnish
from small_graphs import assert_as_onnxruntime, assert_close, model, node, run

SHAPE = (4, 3, 4)
# The axis, the shape of the indices, and the shape that they are expanded to.
FORMS = [
    (0, (5, 1, 1), (5, 3, 4)),
    (1, (5, 1), (4, 5, 4)),
    (-1, (5,), (4, 3, 5)),
    (0, (4,), (4, 3, 4)),  # a list as long as the axis, but along another
    (0, (1, 1, 4), (4, 3, 4)),
    (0, (5, 1, 1), (5, 2, 4)),  # only a part of each row
    (1, (4, 5, 1), (4, 5, 4)),  # a list for each sample
    (0, (1, 1, 1), (5, 3, 4)),
]


def indexing(op_type, axis, listed, expanded, opset=21, **attributes):
    random = np.random.default_rng(0)
    feeds = {"x": random.random(SHAPE, np.float32), "list": random.integers(-SHAPE[axis], SHAPE[axis], listed)}
    operands = "x indices"
    if op_type == "ScatterElements":
        feeds["updates"] = random.random(expanded, np.float32)
        operands += " updates"
    nodes = [node("Expand", "list shape", "indices"), node(op_type, operands, axis=axis, **attributes)]
    return model(nodes, feeds, opset=opset, shape=np.int64(expanded)), feeds


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_gathering_and_scattering_agree_with_other_engines(form):
    assert_as_onnxruntime(*indexing("GatherElements", *form))
    for reduction in ("none", "add", "mul", "min", "max"):
        assert_as_onnxruntime(*indexing("ScatterElements", *form, reduction=reduction))
    source, feeds = indexing("ScatterElements", *form, opset=29, reduction="mean")
    assert_close(run(source, feeds)[0], ReferenceEvaluator(source).run(None, feeds)[0])


@pytest.mark.parametrize("op_type", ["GatherElements", "ScatterElements"])
def test_an_index_out_of_range_is_refused(op_type):
    source, feeds = indexing(op_type, *FORMS[0])
    feeds["list"][2] = SHAPE[0]
    with pytest.raises(burnish.Error, match="index"):
        run(source, feeds)
