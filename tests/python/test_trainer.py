"""What a Trainer does with weights, statistics and batches."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import burnish
from burnish import SGD
from training_models import assert_same, floats, images, model_of, node, small_cnn, stored

RANDOM = np.random.default_rng(0)


def scaling(weight=1.0):
    return model_of([node("Mul", ["x", "w"], ["y"])], {"x": ["N"]}, {"y": ["N"]}, {"w": [weight]})


def lone_batch_norm():
    weights = {"scale": [1.0], "bias": [0.0], "mean": [0.0], "var": [1.0]}
    nodes = [node("BatchNormalization", ["x", *weights], ["y"], momentum=0.9)]
    return model_of(nodes, {"x": ["N", 1]}, {"y": ["N", 1]}, weights)


def test_a_weight_that_is_read_twice_is_updated_once():
    nodes = [node("MatMul", ["x", "w"], ["h"]), node("MatMul", ["h", "w"], ["y"])]
    trainer = burnish.Trainer(model_of(nodes, {"x": [1, 1]}, {"y": [1, 1]}, {"w": [[3.0]]}), loss="l1")
    batch = {"x": floats([[2]])}, floats([[0]])
    assert trainer.gradients(*batch)["w"] == [[12]]
    trainer.step(*batch)
    assert_same(trainer.weights(), {"w": [[1.8]]}, 1e-6)


def test_tensors_handed_out_through_identity_are_not_tied():
    nodes = [node("Identity", ["a"], ["b"]), node("Mul", ["x", "a"], ["h"]), node("Add", ["h", "b"], ["y"])]
    model = model_of(nodes, {"x": [1]}, {"y": [1]}, {"a": [1.0]})
    for source in (model, burnish.optimize(model)):
        trainer = burnish.Trainer(source, loss="l1")
        trainer.step({"x": floats([5])}, floats([0]))
        assert_same(trainer.weights(), {"a": [0.5], "b": [0.9]}, 1e-6)


def test_running_statistics_follow_onnx():
    trainer = burnish.Trainer(lone_batch_norm(), loss="mse")
    batch = {"x": floats([[0], [4]])}, floats([[0], [0]])
    trainer.gradients(*batch)
    trainer.step(*batch)
    assert_same(trainer.statistics(), {"mean": [0.2], "var": [1.3]}, 1e-6)
    assert set(trainer.weights()) == {"scale", "bias"}


def test_a_batch_norm_in_a_loop_moves_its_statistics_at_each_turn():
    weights = {"scale": [1.0], "bias": [0.0], "mean": [0.0], "var": [1.0]}
    turn, go, carry = onnx.TensorProto.INT64, onnx.TensorProto.BOOL, onnx.TensorProto.FLOAT
    body = helper.make_graph(
        [node("BatchNormalization", ["h", *weights], ["next"], momentum=0.5), node("Identity", ["go"], ["again"])],
        "body",
        [helper.make_tensor_value_info(*typed, None) for typed in [("i", turn), ("go", go), ("h", carry)]],
        [helper.make_tensor_value_info(*typed, None) for typed in [("again", go), ("next", carry)]],
    )
    loop = node("Loop", ["turns", "", "x"], ["y"], body=body)
    model = model_of([loop], {"x": ["N", 1]}, {"y": ["N", 1]}, weights | {"turns": np.array(2)})
    trainer = burnish.Trainer(model, loss="mse")
    trainer.step({"x": floats([[0], [4]])}, floats([[0], [0]]))  # means 2 and 0, variances 4 and 1
    assert_same(trainer.statistics(), {"mean": [0.5], "var": [1.75]}, 1e-5)


def test_a_statistic_that_overflows_is_named_and_skips_the_update():
    trainer = burnish.Trainer(lone_batch_norm(), loss="mse")
    with pytest.warns(Warning, match='the statistic "var" is not finite'):
        trainer.step({"x": floats([[-1e25], [1e25]])}, floats([[1], [1]]))
    assert_same(trainer.weights() | trainer.statistics(), {"scale": [1], "bias": [0], "mean": [0], "var": [1]})


def test_statistics_that_share_a_tensor_with_a_weight_part_from_it():
    nodes = [node("BatchNormalization", ["x", "ones", "zeros", "zeros", "ones"], ["y"])]
    model = model_of(nodes, {"x": ["N", 1]}, {"y": ["N", 1]}, {"ones": [1.0], "zeros": [0.0]})
    trainer = burnish.Trainer(model, loss="mse")
    trainer.step({"x": floats([[0], [4]])}, floats([[0], [0]]))
    assert_same(trainer.statistics(), {"y.running_mean": [0.2], "y.running_var": [1.3]}, 1e-6)
    assert_same(trainer.weights(), {"ones": [0.8], "zeros": [0]}, 1e-5)


def test_frozen_statistics_never_meet_the_optimizer():
    trainer = burnish.Trainer(small_cnn(), batch_norm="frozen", optimizer=SGD(weight_decay=0.5, momentum=0.9))
    before, weights = trainer.statistics(), trainer.weights()
    trainer.step(*images(0))
    assert_same(trainer.statistics(), before)
    assert not before.keys() & trainer.optimizer_state().keys()
    assert all((weight != weights[name]).all() for name, weight in trainer.weights().items())


def test_freezing():
    trainer = burnish.Trainer(small_cnn(), freeze=["conv.*", "bn.*"], optimizer=SGD(weight_decay=0.5))
    before = trainer.weights() | trainer.statistics()
    trainer.step(*images(0))
    after = trainer.weights() | trainer.statistics()
    assert {name for name in before if (before[name] != after[name]).any()} == {"fc.weight", "fc.bias"}
    assert set(trainer.gradients(*images(0))) == {"fc.weight", "fc.bias"}
    with pytest.raises(burnish.Error, match="matches no weight"):
        burnish.Trainer(small_cnn(), freeze=["backbone.*"])
    with pytest.raises(burnish.Error, match="no weight is left"):
        burnish.Trainer(small_cnn(), freeze=["*"]).step(*images(0))


def test_set_weights_reaches_frozen_weights_and_statistics():
    options = {"freeze": ["conv.*"], "batch_norm": "frozen"}
    trainer, other = burnish.Trainer(small_cnn(0), **options), burnish.Trainer(small_cnn(1), **options)
    trainer.step(*images(0))
    trainer.set_weights(other.weights() | other.statistics())
    assert_same(trainer.gradients(*images(0)), other.gradients(*images(0)))
    for wrong, message in [({"fc.bias": floats([1])}, r"shape \[3\]"), ({"fc": floats([1])}, 'no weight "fc"')]:
        with pytest.raises(burnish.Error, match=message):
            trainer.set_weights({"bn.bias": floats([0, 0, 0, 0]), **wrong})
    assert_same(trainer.weights(), other.weights())


def test_a_short_micro_batch_weighs_less():
    trainer = burnish.Trainer(scaling(), loss="mse", optimizer=SGD(lr=1), accumulate=2)
    assert trainer.step({"x": floats([1, 2])}, floats([0, 0])) == 2.5
    assert trainer.weights()["w"] == [1]
    trainer.step({"x": floats([3])}, floats([0]))
    assert_same(trainer.weights(), {"w": [1 - 28 / 3]}, 1e-6)


def test_accumulation_equals_one_batch_under_class_weights_and_ignored_targets():
    options = {"batch_norm": "frozen", "class_weights": [1, 5, 0.5]}
    whole, parts = burnish.Trainer(small_cnn(), **options), burnish.Trainer(small_cnn(), accumulate=3, **options)
    x, labels = images(0, 6)[0]["x"], np.array([-100, -100, 1, 0, -100, 2])
    whole.step({"x": x}, labels)
    for part in (slice(0, 2), slice(2, 3), slice(3, 6)):
        parts.step({"x": x[part]}, labels[part])
        parts.gradients(*images(1))
    assert_same(parts.weights(), whole.weights(), 1e-6)


def test_ten_micro_batches_in_fours_make_three_updates():
    schedule = burnish.ExponentialDecay(epochs=1, factor=0.5)
    trainer = burnish.Trainer(scaling(), loss="l1", accumulate=4, schedule=schedule, steps_per_epoch=1)
    for _ in range(10):
        trainer.step({"x": floats([1])}, floats([0]))
    trainer.flush()
    trainer.flush()
    assert (trainer.updates, trainer.lr) == (3, pytest.approx(0.0125))
    assert_same(trainer.weights(), {"w": [1 - 0.1 - 0.05 - 0.025]}, 1e-6)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_step_that_is_not_finite_changes_nothing(accumulate):
    options = {"optimizer": burnish.AdamW(), "accumulate": accumulate, "warmup": 5}
    hit, spared = (burnish.Trainer(small_cnn(dropout=0.5), **options) for _ in range(2))
    feeds, labels = images(9)
    feeds["x"][0, 0, 0, 0] = np.nan
    with pytest.warns(Warning, match="not finite"):
        for batch in [images(8)] * (accumulate - 1) + [(feeds, labels)]:
            hit.step(*batch)
    for trainer in (hit, spared):
        for seed in range(4):
            trainer.step(*images(seed))
    assert_same(hit.weights() | hit.statistics(), spared.weights() | spared.statistics())
    assert hit.skipped_steps == 1


def test_dropout_masks_come_from_the_seed_and_the_step():
    def losses(**options):
        trainer = burnish.Trainer(small_cnn(dropout=0.5), optimizer=SGD(lr=0.0), **options)
        return [trainer.step(*images(0, 8)) for _ in range(3)]

    assert losses(seed=1) == losses(seed=1) != losses(seed=2)
    assert len(set(losses())) == 3
    assert len(set(losses(dropout=False))) == 1


def test_samples_of_a_file_for_one_get_masks_of_their_own():
    nodes = [node("Mul", ["x", "w"], ["h"]), node("Dropout", ["h", "ratio"], ["y"])]
    trainer = burnish.Trainer(model_of(nodes, {"x": [1, 64]}, {"y": [1, 64]}, {"w": [1.0], "ratio": 0.5}), loss="l1")
    x = np.ones((4, 64), np.float32)
    masks = trainer.gradients({"x": x}, -x, inputs=["x"])["x"] * x.size
    assert set(masks.flat) == {0, 2}
    assert len(np.unique(masks, axis=0)) == 4


def test_a_weight_that_only_another_output_reads_is_left_alone():
    nodes = [node("Mul", ["x", "a"], ["first"]), node("Mul", ["x", "b"], ["second"])]
    model = model_of(nodes, {"x": [1]}, {"first": [1], "second": [1]}, {"a": [1.0], "b": [1.0]})
    trainer = burnish.Trainer(model, loss="l1", output="second", optimizer=SGD(weight_decay=1))
    trainer.step({"x": floats([1])}, floats([0]))
    assert set(trainer.weights()) == {"b"}
    assert_same(stored(trainer.export()), {"a": [1], "b": [0.8]}, 1e-6)


def shuffling(declared, wired, first_target):
    """A channel shuffle and a flattening, with the batch size `wired` written into their targets."""
    random = np.random.default_rng(1)
    weights = {
        "conv": random.normal(size=(4, 4, 1, 1)),
        **dict(zip(("scale", "bias", "mean", "var"), random.uniform(0.5, 1, (4, 4)), strict=True)),
        "fc": random.normal(size=(16, 3)),
        "groups": [wired, *first_target],
        "rows": [-1, 16] if -1 in first_target else [wired, 16],
    }
    nodes = [
        node("Conv", ["x", "conv"], ["mixed"]),
        node("BatchNormalization", ["mixed", "scale", "bias", "mean", "var"], ["normal"]),
        node("Reshape", ["normal", "groups"], ["grouped"]),
        node("Transpose", ["grouped"], ["shuffled"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["shuffled", "rows"], ["flat"]),
        node("MatMul", ["flat", "fc"], ["y"]),
    ]
    return model_of(nodes, {"x": [declared, 4, 2, 2]}, {"y": [declared, 3]}, weights)


@pytest.mark.parametrize("batch_norm", ["train", "frozen"])
@pytest.mark.parametrize("samples", [2, 3, 8])
@pytest.mark.parametrize(
    ("declared", "wired", "first_target"),
    [
        (1, 1, [2, 2, 2, 2]),
        (4, 4, [2, 2, 2, 2]),
        (4, 0, [2, 2, 2, 2]),
        (4, 4, [2, 2, 1, -1]),
        ("N", 1, [2, 2, 2, 2]),
        ("N", 1, [2, 2, 2, -1]),
    ],
)
def test_a_file_for_one_batch_size_trains_at_any(declared, wired, first_target, samples, batch_norm):
    batch = {"x": floats(RANDOM.normal(size=(samples, 4, 2, 2)))}, np.arange(samples) % 3
    fixed = burnish.Trainer(shuffling(declared, wired, first_target), batch_norm=batch_norm)
    free = burnish.Trainer(shuffling("N", 0, [2, 2, 2, 2]), batch_norm=batch_norm)
    assert_same(fixed.gradients(*batch, inputs=["x"]), free.gradients(*batch, inputs=["x"]), 2e-5)
    assert fixed.step(*batch) == pytest.approx(free.step(*batch), rel=1e-5)
    assert_same(fixed.statistics(), free.statistics(), 1e-5)


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("declared", [1, "N"])
def test_an_output_that_is_squeezed_to_a_vector_is_one_sample(declared, samples):
    nodes = [node("Mul", ["x", "w"], ["h"]), node("Squeeze", ["h"], ["z"]), node("Softmax", ["z"], ["y"])]
    trainer = burnish.Trainer(model_of(nodes, {"x": [declared, 2]}, {"y": None}, {"w": [1.0]}))
    loss = trainer.step({"x": floats([[1, 0]] * samples)}, [0] * samples)
    assert loss == pytest.approx(np.log1p(np.exp(-1)))


def branching(batch):
    """y = x·up where the sum of x is positive, else x·down."""

    def branch(name):
        weight = numpy_helper.from_array(floats([1]), name)
        result = helper.make_tensor_value_info(f"{name}_y", onnx.TensorProto.FLOAT, None)
        return helper.make_graph([node("Mul", ["x", name], [f"{name}_y"])], name, [], [result], [weight])

    nodes = [
        node("ReduceSum", ["x"], ["total"], keepdims=0),
        node("Greater", ["total", "zero"], ["positive"]),
        node("If", ["positive"], ["y"], then_branch=branch("up"), else_branch=branch("down")),
    ]
    return model_of(nodes, {"x": [batch]}, {"y": [batch]}, {"zero": 0.0})


def test_only_the_branch_taken_learns():
    trainer = burnish.Trainer(branching("N"), loss="l1", optimizer=SGD(weight_decay=1))
    trainer.step({"x": floats([2, 2])}, floats([0, 0]))
    assert_same(trainer.weights(), {"up": [0.7], "down": [1]}, 1e-6)
    trainer.step({"x": floats([-4, -4])}, floats([0, 0]))
    assert_same(trainer.weights(), {"up": [0.7], "down": [0.5]}, 1e-6)


def test_one_branch_is_not_taken_for_all_samples():
    with pytest.raises(burnish.Error, match="built for batches of 1"):
        burnish.Trainer(branching(1), loss="l1").step({"x": floats([2, -1])}, floats([0, 0]))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"image": floats(np.zeros((4, 2, 6, 6)))}, 'no input "image"'),
        ({}, '"x" is missing'),
        ({"x": floats(np.zeros((4, 6, 6, 2)))}, "has the shape"),
        ({"x": np.zeros((4, 2, 6, 6), np.int64)}, "float32"),
        ({"x": floats(np.zeros((3, 2, 6, 6)))}, "target"),
    ],
)
def test_feeds_that_do_not_fit_are_named(feeds, message):
    with pytest.raises(burnish.Error, match=message):
        burnish.Trainer(small_cnn(batch=1)).step(feeds, images(0)[1])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-2), (np.float32, 1e-5)])
def test_the_exported_model_is_the_trained_one(dtype, tolerance):
    trainer = burnish.Trainer(small_cnn(dropout=0.2, dtype=dtype), classes=["a", "b", "c", "d"])
    feeds, labels = images(0, 8, dtype)
    losses = [trainer.step(feeds, labels) for _ in range(30)]
    assert losses[-1] < losses[0]
    exported = trainer.export()
    onnx.checker.check_model(exported, full_check=True)
    assert [n.op_type for n in onnx.load_from_string(exported).graph.node].count("BatchNormalization") == 0
    assert stored(exported)["fc.weight"].dtype == dtype
    assert burnish.InferenceSession(exported).labels == ["a", "b", "c", "d"]

    unfolded = onnx.load_from_string(small_cnn())
    unfolded.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 4
    del unfolded.graph.initializer[:]
    tensors = trainer.weights() | trainer.statistics()
    unfolded.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in tensors.items())
    (want,) = onnxruntime.InferenceSession(unfolded.SerializeToString()).run(None, {"x": floats(feeds["x"])})
    np.testing.assert_allclose(onnxruntime.InferenceSession(exported).run(None, feeds)[0], want, atol=tolerance)


def test_float64_weights_keep_their_digits():
    model = model_of([node("Mul", ["x", "w"], ["y"])], {"x": [1]}, {"y": [1]}, {"w": [1 + 1e-12]}, dtype=np.float64)
    trainer = burnish.Trainer(model, loss="l1", optimizer=SGD(lr=0.5))
    trainer.step({"x": np.ones(1)}, np.zeros(1))
    assert trainer.weights()["w"] == [1 + 1e-12 - 0.5]


def test_a_batch_past_the_memory_limit_is_refused_with_one_that_fits(tmp_path):
    weights = {"wide": np.ones((2048, 1, 1, 1)), "narrow": np.ones((1, 2048, 1, 1))}
    nodes = [node("Conv", ["x", "wide"], ["h"]), node("Conv", ["h", "narrow"], ["y"])]
    (tmp_path / "wide.onnx").write_bytes(model_of(nodes, {"x": ["N", 1, 64, 64]}, {"y": None}, weights))
    script = f"""
import resource, burnish, numpy
trainer = burnish.Trainer({str(tmp_path / "wide.onnx")!r}, loss="mse", threads=1)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
x = numpy.zeros((256, 1, 64, 64), numpy.float32)
trainer.step({{"x": x}}, x)
"""
    message = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False).stderr
    assert "a batch of 256 needs" in message
    # A sample takes at least the 32 MB of its hidden layer.
    assert 1 <= int(message.split("use a batch size of ")[1].split()[0]) < 32
