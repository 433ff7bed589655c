"""Loops whose samples or directions are dealt out to threads."""

import numpy as np
import onnx
import pytest

import burnish
from small_graphs import assert_close, graph, model, node, run_in_onnxruntime
from toys import command_json

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op_type, direction, steps, batch, hidden, extras=""):
    random = np.random.default_rng([steps, batch, hidden])
    ways, columns = 2 if direction == "bidirectional" else 1, GATES[op_type] * hidden

    def normal(*shape):
        return random.normal(0, 0.5 / hidden**0.5, shape).astype(np.float32)

    stored = {"w": normal(ways, columns, 5), "r": normal(ways, columns, hidden), "b": normal(ways, 2 * columns)}
    feeds = {"x": 8 * normal(steps, batch, 5), "h": normal(ways, batch, hidden)}
    if "lengths" in extras:
        feeds["lengths"] = random.integers(1, steps + 1, batch, np.int32)
    inputs = f"x w r b {'lengths' if 'lengths' in extras else '-'} h"
    if "peepholes" in extras and op_type == "LSTM":
        inputs, stored["p"] = inputs + " - p", normal(ways, 3 * hidden)
    nodes = [node(op_type, inputs, "y last", hidden_size=hidden, direction=direction)]
    return model(nodes, feeds, "y last", **stored), feeds


def assert_runs_as_onnxruntime(source, feeds):
    wanted = run_in_onnxruntime(source, feeds)
    for threads in (2, 3):
        results = burnish.InferenceSession(source.SerializeToString(), threads=threads).run(None, feeds)
        for got, want in zip(results, wanted, strict=True):
            assert_close(got, want)


@pytest.mark.parametrize("extras", ["", "lengths", "peepholes"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op_type", GATES)
@pytest.mark.parametrize(("steps", "batch", "hidden"), [(7, 6, 70), (4, 2, 2)])
def test_results_and_gradients_do_not_depend_on_the_threads(steps, batch, hidden, op_type, direction, extras):
    source, feeds = layer(op_type, direction, steps, batch, hidden, extras)
    assert_runs_as_onnxruntime(source, feeds)
    target = np.random.default_rng(0).normal(size=run_in_onnxruntime(source, feeds)[0].shape).astype(np.float32)
    alone, *shared = (
        burnish.Trainer(source.SerializeToString(), loss="mse", output="y", threads=threads).gradients(feeds, target)
        for threads in (1, 2, 3)
    )
    assert {"w", "r"} <= set(alone)
    for gradients in shared:
        for name, want in alone.items():
            assert_close(gradients[name], want, least_scale=0)


@pytest.mark.parametrize("steps", [1024, 1025, 2050])
def test_states_outlast_the_pauses_for_an_interrupt(steps):
    assert_runs_as_onnxruntime(*layer("LSTM", "forward", steps, 6, 3))


@pytest.mark.parametrize(
    "mixing",
    [
        node("Transpose", "state", "mixed"),
        node("MatMul", "square state", "mixed"),
        node("MatMul", "entry state", "mixed"),
        node("Add", "state square", "mixed"),
        node("Slice", "state last before zero last", "mixed"),
        node("Softmax", "state", "mixed", axis=0),
    ],
    ids=lambda mixing: mixing.op_type,
)
def test_rows_that_depend_on_others_stay_together(mixing):
    random = np.random.default_rng(0)
    square, first, entries = (random.normal(size=shape).astype(np.float32) for shape in ((6, 6), (6, 6), (5, 6, 6)))
    nodes = [mixing, node("Add", "mixed entry", "sum"), node("Tanh", "sum", "next")]
    body = graph(nodes, {"state": first, "entry": first}, {"next": first})
    feeds = {"first": first, "entries": entries}
    scan = node("Scan", "first entries", body=body, num_scan_inputs=1)
    assert_runs_as_onnxruntime(model([scan], feeds, square=square, last=[-1], before=[-99], zero=[0]), feeds)


def test_each_thread_takes_its_samples_through_all_steps(tmp_path):
    onnx.save(layer("GRU", "forward", 9, 4, 3)[0], tmp_path / "layer.onnx")
    result = command_json("bench", tmp_path / "layer.onnx", "--runs", 1, "--threads", 2, "--profile")
    (scan,) = (kernel for kernel in result["profile"]["kernels"] if kernel["kernel"] == "scan")
    assert scan["tasks"] == scan["jobs"] + 1
