"""Branches, loops, sequences and a model's own functions, whose results are worked out in NumPy."""

import _thread
import threading

import numpy as np
import onnx
import pytest
from onnx import helper

import burnish
from small_graphs import assert_close, assert_gradients, graph, model, node, run

X = np.float32([[0.5, -1, 2]])
W = np.random.default_rng(0).uniform(-0.7, 0.7, (3, 3)).astype(np.float32)


def layer(source, result):
    return [node("MatMul", f"{source} w", f"{result}_sum"), node("Tanh", f"{result}_sum", result)]


def repeated_layer(weights, count):
    state, states = X.astype(weights["w"].dtype), []
    for _ in range(count):
        state = np.tanh(state @ weights["w"] + X)
        states.append(state)
    return np.concatenate([state[None], *(item[None] for item in states)]).sum(0)


def loop_model(trips, condition, **stored):
    """Applies a layer again and again, and adds all states to the last."""
    step = [node("MatMul", "h w", "product"), node("Add", "product x", "sum"), node("Tanh", "sum", "next")]
    body = graph([*step, *condition, node("Identity", "next", "seen")], "i going h", "again next seen")
    nodes = [
        node("Loop", f"{trips} true x", "last all", body=body),
        node("ReduceSum", "all first_axis", "total", keepdims=0),
        node("Add", "total last"),
    ]
    return model(nodes, {"x": X}, {"y": X}, w=W, true=True, first_axis=[0], **stored)


def for_loop(count):
    return loop_model("count", [node("Identity", "going", "again")], count=count)


def counting_loop(count):
    """As TensorFlow writes a for-loop."""
    return loop_model("-", [node("Less", "i last_index", "again")], last_index=count - 1)


def while_loop(count):
    """Its condition reads the state, so lowering cannot know the count."""
    condition = [
        node("ReduceMax", "next", "largest", keepdims=0),
        node("Less", "largest two", "bounded"),
        node("Less", "i last_index", "early"),
        node("And", "bounded early", "again"),
    ]
    return loop_model("-", condition, two=np.float32(2), last_index=count - 1)


@pytest.mark.parametrize(
    ("make", "count"),
    [(for_loop, n) for n in (0, 1, 3, 50)]
    + [(counting_loop, n) for n in (5, 300)]
    + [(while_loop, n) for n in (1, 7, 64, 65, 128, 129, 500)],
)
def test_loops_run_and_train(make, count):
    source = make(count)
    assert_close(run(source, {"x": X})[0], repeated_layer({"w": W}, count))
    if count > 0:
        assert_gradients(source, {"x": X}, {"w": W}, lambda w: repeated_layer(w, count), np.random.default_rng(0))


def test_a_long_while_loop_never_runs_past_its_end():
    """One more iteration would read outside the table."""
    count = 20_000
    steps = [node("Gather", "table i", "entry"), node("Add", "total entry", "next"), node("Less", "next x", "again")]
    loop = node("Loop", "- true zero", body=graph(steps, "i going total", "again next"))
    feeds = {"x": np.array(count)}
    assert run(model([loop], feeds, table=np.ones(count, np.int64), true=True, zero=0), feeds)[0] == count


ENDLESS = {
    "a constant condition": [node("Identity", "going", "again"), node("Add", "h x", "next")],
    "a computed condition": [node("Equal", "h h", "again"), node("Add", "h x", "next")],
    "a growing tensor": [node("Identity", "going", "again"), node("Concat", "h x", "next", axis=0)],
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_loop_yields_to_an_interrupt(name):
    feeds = {"x": np.float32([1])}
    source = model([node("Loop", "- true x", body=graph(ENDLESS[name], "i going h", "again next"))], feeds, true=True)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run(source, feeds)


def test_a_loop_may_grow_its_tensors_and_sequences():
    steps = [node("Concat", "joined x", "longer", axis=0), node("SequenceInsert", "parts longer", "more")]
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "count - x none", "y list", body=graph(steps, "i going joined parts", "going longer more")),
        node("ConcatFromSequence", "list", "z", axis=0),
    ]
    y, z = run(model(nodes, {"x": X}, "y z", count=6), {"x": X})
    assert_close(y, X.repeat(7, 0))
    assert_close(z, X.repeat(sum(range(2, 8)), 0))


@pytest.mark.parametrize("length", [0, 2, 9])
def test_scan_with_axes_and_directions(length):
    x = np.arange(2 * length, dtype=np.float32).reshape(2, length)
    body = graph([node("Add", "total column", "next"), node("Neg", "next", "seen")], "total column", "next seen")
    scan = node(
        "Scan", "zero x", "y z", body=body, num_scan_inputs=1,
        scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1],
    )  # fmt: skip
    y, z = run(model([scan], {"x": x}, "y z", zero=np.zeros(2, np.float32)), {"x": x})
    assert_close(y, x.sum(1))
    assert_close(z, -x[:, ::-1].cumsum(1)[:, ::-1])


def test_one_session_follows_the_data_into_either_branch_and_trains_the_one_taken():
    branches = {
        "then_branch": graph([node("MatMul", "x inner", "taken")], "", "taken", inner=W),
        "else_branch": graph([node("Neg", "x", "other")], "", "other"),
    }
    nodes = [node("ReduceSum", "x", "total"), node("Greater", "total zero", "up"), node("If", "up", **branches)]
    source = model(nodes, {"x": X}, {"y": X}, zero=np.float32(0))
    session = burnish.InferenceSession(source.SerializeToString())
    for x, want in ((X, X @ W), (-X, X), (2 * X, 2 * X @ W)):
        assert_close(session.run(None, {"x": x})[0], want)
    assert_gradients(source, {"x": X}, {"inner": W}, lambda w: X @ w["inner"], np.random.default_rng(0))


def test_functions_nest_and_pass_their_attributes_on():
    def referring(call, name, reference):
        call.attribute.append(onnx.AttributeProto(name=name, ref_attr_name=reference, type=onnx.AttributeProto.FLOAT))
        return call

    imports = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    leaky = referring(node("LeakyRelu", "a", "b"), "alpha", "slope")
    default = [helper.make_attribute("slope", 0.5)]
    inner = helper.make_function("own", "Inner", ["a"], ["b"], [leaky], imports, attribute_protos=default)
    calls = [
        referring(node("Inner", "a", "once", domain="own"), "slope", "first"),
        node("Inner", "once", "b", domain="own"),
    ]
    outer = helper.make_function("own", "Outer", ["a"], ["b"], calls, imports, ["first"])
    nodes = [node("Outer", "x", domain="own", first=0.1), node("Outer", "x", "z", domain="own")]
    y, z = run(model(nodes, {"x": X}, "y z", functions=[inner, outer]), {"x": X})
    assert_close(y, np.float32([[0.5, -0.05, 2]]))
    assert_close(z, np.float32([[0.5, -0.25, 2]]))


def test_nodes_may_come_in_any_order():
    branch = graph([node("Neg", "h", "negated")], "", "negated")
    nodes = [*layer("x", "h"), node("If", "true", then_branch=branch, else_branch=branch)]
    assert_close(run(model(nodes[::-1], {"x": X}, w=W, true=True), {"x": X})[0], -np.tanh(X @ W))


def test_statistics_and_settings_are_no_weights():
    x = np.ones((1, 1, 2, 2), np.float32)
    nodes = [
        node("BatchNormalization", "x scale bias mean variance", "normal"),
        node("Concat", "unchanged factors", "scales", axis=0),
        node("Resize", "normal - scales", "large"),
        node("Clip", "large low", "clipped"),
        node("Mul", "clipped factors", "shared"),
        node("Floor", "stepped", "flat"),
        node("Add", "shared flat"),
    ]
    vectors = dict.fromkeys(("scale", "bias", "mean", "variance", "low", "stepped"), np.float32([1]))
    source = model(nodes, {"x": x}, {"y": x}, unchanged=np.float32([1, 1]), factors=np.float32([1, 1]), **vectors)
    assert set(burnish.Trainer(source.SerializeToString(), loss="mse").weights()) == {"scale", "bias"}
