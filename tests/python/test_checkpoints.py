"""Saving and resuming."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import burnish
from burnish import SGD, AdamW, Const
from training_models import TARGET_IS_GRADIENT, assert_same, images, offsets, push, small_cnn

# Every release must open these: never replace them.
FIXTURES = Path(__file__).parents[1] / "fixtures"
# Each was written once by `version_1_trainer`, after its first five micro-batches.
VERSION_1, VERSION_2 = FIXTURES / "checkpoint_v1.onnx", FIXTURES / "checkpoint_v2.onnx"


def version_1_trainer(device="cpu"):
    optimizer = SGD(lr=0.1, momentum=Const(0.9), weight_decay=0.01, clip_norm=1, per_weight={"fc.*": {"lr": 0.2}})
    schedule = burnish.CosineDecay(epochs=2)
    return burnish.Trainer(
        small_cnn(), optimizer=optimizer, schedule=schedule, steps_per_epoch=4, warmup=2, accumulate=2, device=device
    )


def everything(trainer):
    states = {
        f"{kind} {name}": tensor for name, own in trainer.optimizer_state().items() for kind, tensor in own.items()
    }
    return trainer.weights() | trainer.statistics() | states | {"lr": trainer.lr, "updates": trainer.updates}


@pytest.fixture
def checkpoint(tmp_path):
    trainer = burnish.Trainer(small_cnn(), optimizer=SGD(momentum=0.9))
    trainer.step(*images(0))
    trainer.save(tmp_path / "checkpoint.onnx")
    return tmp_path / "checkpoint.onnx"


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            {},
            {"optimizer": SGD(lr=0.1, momentum=0.9, clip_norm=0.5), "classes": ["a", "b", "c", "d"], "seed": 2**63 + 1},
        ),
        ({}, {"optimizer": SGD(lr=0.1, momentum=0.9, weight_decay=0.1, state="combined"), "accumulate": 3}),
        ({}, {"optimizer": AdamW(lr=0.1, amsgrad=True), "accumulate": 3, "class_weights": [0.1, 1, 2]}),
        ({}, {"optimizer": SGD(lr=0.1, clip_groups=[("fc.*", 0.1)]), "freeze": ["conv.*"], "reduction": "sum"}),
        (
            {"dtype": np.float16},
            {"optimizer": SGD(0.1, 0.9, velocity_type="float16", accumulator_type="float16"), "accumulate": 3},
        ),
    ],
)
def test_ten_steps_equal_four_then_six(model, options, tmp_path):
    def run(trainer, steps):
        return [trainer.step(*images(step, 3 + step % 2, model.get("dtype", np.float32))) for step in steps]

    options |= {"schedule": burnish.PolynomialDecay(1, power=2, cycle=True), "steps_per_epoch": 3, "warmup": 2}
    straight, first = (burnish.Trainer(small_cnn(dropout=0.3, **model), **options) for _ in range(2))
    for trainer in (straight, first):
        trainer.set_optimizer(type(options["optimizer"])(lr=0.07))
        run(trainer, range(4))
    first.save(tmp_path / "checkpoint.onnx")
    resumed = burnish.Trainer.resume(tmp_path / "checkpoint.onnx")
    assert run(resumed, range(4, 10)) == run(straight, range(4, 10))
    assert_same(everything(resumed), everything(straight))
    assert resumed.export() == straight.export()


def test_a_checkpoint_resumes_on_another_device(tmp_path):
    try:
        elsewhere = version_1_trainer(device="opencl")
    except burnish.Error as error:
        pytest.skip(str(error))
    straight = version_1_trainer()
    for step in range(8):
        straight.step(*images(step))
        elsewhere.step(*images(step))
        if step == 4:
            elsewhere.save(tmp_path / "checkpoint.onnx")
            elsewhere = burnish.Trainer.resume(tmp_path / "checkpoint.onnx", device="cpu")
    assert_same(everything(elsewhere), everything(straight), 1e-5)


def test_a_loss_model_is_kept(tmp_path):
    burnish.Trainer(offsets(w=[0.0]), loss=TARGET_IS_GRADIENT).save(tmp_path / "checkpoint.onnx")
    trainer = burnish.Trainer.resume(tmp_path / "checkpoint.onnx")
    push(trainer, [5])
    assert trainer.weights()["w"] == [-0.5]


@pytest.mark.parametrize("versions", [{}, {"opset": 8, "ir_version": 3}])
def test_a_checkpoint_is_a_model_that_runs(versions, tmp_path):
    path = tmp_path / "checkpoint.onnx"
    trainer = burnish.Trainer(small_cnn(**versions), optimizer=AdamW(lr=0.1))
    feeds, labels = images(0)
    trainer.step(feeds, labels)
    trainer.save(path)
    onnx.checker.check_model(path, full_check=True)
    (want,) = onnxruntime.InferenceSession(trainer.export()).run(None, feeds)
    for session in (onnxruntime.InferenceSession(path), burnish.InferenceSession(path)):
        np.testing.assert_allclose(session.run(None, feeds)[0], want, atol=1e-5)
    assert_same(everything(burnish.Trainer.resume(path)), everything(trainer))
    for plain in (trainer.export(), burnish.Trainer(path).export()):
        assert b"burnish.checkpoint" not in plain


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_every_version_opens(path):
    resumed, straight = burnish.Trainer.resume(path), version_1_trainer()
    for step in range(8):
        straight.step(*images(step))
    for step in range(5, 8):
        resumed.step(*images(step))
    assert_same(everything(resumed), everything(straight), 1e-5)


def test_a_newer_checkpoint_is_refused(checkpoint):
    model = onnx.load(checkpoint)
    next(entry for entry in model.metadata_props if entry.key == "burnish.checkpoint").value = "3"
    onnx.save(model, checkpoint)
    with pytest.raises(burnish.Error, match="version 3, newer"):
        burnish.Trainer.resume(checkpoint)


def test_a_plain_model_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(small_cnn())
    with pytest.raises(burnish.Error, match="not a checkpoint"):
        burnish.Trainer.resume(tmp_path / "model.onnx")


def test_damage_is_refused_or_harmless(checkpoint):
    whole, want = checkpoint.read_bytes(), everything(burnish.Trainer.resume(checkpoint))
    for length in (0, 100, len(whole) // 2, len(whole) - 1):
        checkpoint.write_bytes(whole[:length])
        with pytest.raises(burnish.Error, match="damaged"):
            burnish.Trainer.resume(checkpoint)
    refused = 0
    for at in range(0, len(whole), 7):
        checkpoint.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            trainer = burnish.Trainer.resume(checkpoint, threads=1)
        except burnish.Error:
            refused += 1
        else:
            assert_same(everything(trainer), want)
    assert refused > 0.9 * len(whole) / 7
