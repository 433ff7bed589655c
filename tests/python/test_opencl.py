"""The OpenCL device as users meet it. tests/cpp/primitives checks each of its kernels."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import burnish
import toys
from burnish import SGD, AdamW, Const
from toys import ROOT, command, command_json
from training_models import TARGET_IS_GRADIENT, assert_same, floats, images, model_of, node, offsets, push, small_cnn

SQUARE = [[[[1, 2], [3, -4]]]]
WHOLE = {"kernel_shape": [2, 2], "strides": [1, 1], "pads": [0] * 4}


@pytest.mark.parametrize(
    ("operator", "x", "attributes", "dtype", "expected"),
    [
        ("MaxPool", SQUARE, WHOLE, np.float32, [3]),
        ("MaxPool", SQUARE, WHOLE, np.float16, [3]),
        ("AveragePool", SQUARE, WHOLE, np.float32, [0.5]),
        ("AveragePool", SQUARE, {"kernel_shape": [4, 4], "pads": [1] * 4, "count_include_pad": 1}, np.float32, [0.125]),
        ("GlobalAveragePool", np.arange(1, 9).reshape(1, 2, 2, 2), {}, np.float32, [2.5, 6.5]),
    ],
)
def test_pooling(operator, x, attributes, dtype, expected):
    x = np.asarray(x, dtype)
    pool = node(operator, ["x"], ["y"], **attributes)
    model = model_of([pool], {"x": list(x.shape)}, {"y": None}, opset=7, ir_version=3, dtype=dtype)
    (y,) = burnish.InferenceSession(model, device="opencl").run(None, {"x": x})
    assert y.dtype == dtype
    assert y.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("settings", "accumulate", "expected", "states"),
    [
        ({}, 1, [0.94, 0.8806], set()),
        ({"momentum": Const(0.2)}, 2, [0.94, 0.8686], {"velocity", "accumulator"}),
        ({"momentum": Const(0.2), "state": "combined"}, 2, [0.94, 0.8686], {"velocity"}),
        ({"momentum": Const(0.2), "nesterov": True}, 2, [0.928, 0.854464], {"velocity", "accumulator"}),
        (
            {"momentum": Const(0.2), "nesterov": True, "state": "combined"},
            2,
            [0.928, 0.854464],
            {"velocity", "accumulator"},
        ),
        (
            {"momentum": 0.6, "dampening": 0.25, "velocity_scaling": 2, "loss_scaling": 16},
            1,
            [0.955, 0.8833375],
            {"velocity"},
        ),
    ],
)
def test_worked_values_of_sgd(settings, accumulate, expected, states):
    optimizer = SGD(lr=0.1, weight_decay=0.1, **settings)
    model = offsets(w=np.ones((2, 2)))
    trainer = burnish.Trainer(
        model, loss=TARGET_IS_GRADIENT, optimizer=optimizer, accumulate=accumulate, device="opencl"
    )
    for value in expected:
        for _ in range(accumulate):
            push(trainer, [0.5] * 4)
        np.testing.assert_allclose(trainer.weights()["w"], value, atol=1e-6)
    assert set(trainer.optimizer_state()["w"]) == states


@pytest.mark.parametrize(
    "optimizer",
    [SGD(lr=0.1, momentum=0.9, clip_norm=1.0), pytest.param(AdamW(lr=0.01), marks=pytest.mark.slow)],
)
def test_a_checkpoint_moves_between_devices(optimizer, tmp_path):
    def new_trainer():
        return burnish.Trainer(small_cnn(dropout=0.25), optimizer=optimizer)

    at_home, traveller = new_trainer(), new_trainer()
    for turn, device in enumerate(["cpu", "opencl", "cpu"]):
        traveller.save(tmp_path / "state.onnx")
        traveller = burnish.Trainer.resume(tmp_path / "state.onnx", device=device)
        for batch in (images(2 * turn), images(2 * turn + 1)):
            assert traveller.step(*batch) == pytest.approx(at_home.step(*batch), rel=1e-4)
    assert_same(traveller.weights(), at_home.weights(), 1e-4)


@pytest.fixture
def run(tmp_path):
    """Runs y = a - b from the command line, with a cache of its own."""
    (tmp_path / "model.onnx").write_bytes(toys.difference())
    np.savez(tmp_path / "in.npz", a=floats([5, 7]), b=floats([1, 2]))

    def run(status=0, device="opencl", **variables):
        (tmp_path / "out.npz").unlink(missing_ok=True)
        words = ["run", "model.onnx", "in.npz", "-o", "out.npz", "--device", device]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")} | variables
        result = command(*words, status=status, cwd=tmp_path, env=environment)
        if status == 0:
            assert np.load(tmp_path / "out.npz")["y"].tolist() == [4, 5]
        else:
            assert not (tmp_path / "out.npz").exists()
        return result.stderr

    return run


def test_programs_are_cached_and_a_damaged_one_is_rebuilt(run, tmp_path):
    run()
    (file,) = (tmp_path / "cache/burnish/opencl").iterdir()
    whole, written = file.read_bytes(), file.stat().st_mtime_ns
    run()
    assert file.stat().st_mtime_ns == written
    for damaged in (b"", whole[: len(whole) // 2], whole[:-9] + b"\xff" * 9):
        file.write_bytes(damaged)
        run()
        assert file.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_no_error(run, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/burnish").touch()
    assert "cache" not in run()


def test_without_a_platform_only_the_cpu_is_offered(run, tmp_path):
    (tmp_path / "vendors").mkdir()
    nothing = {"OCL_ICD_VENDORS": str(tmp_path / "vendors")}
    assert "install your GPU's OpenCL driver" in run(status=1, **nothing)
    run(device="cpu", **nothing)
    assert "opencl" not in command("devices", env=os.environ | nothing).stdout
    assert "opencl:0" in command("devices").stdout


def test_the_command_needs_no_module(tmp_path):
    for library in (ROOT / "build/lib").glob("libburnish.so*"):
        shutil.copy(library, tmp_path)
    alone = os.environ | {"LD_PRELOAD": str(tmp_path / "libburnish.so")}
    (tmp_path / "model.onnx").write_bytes(toys.difference())
    assert "opencl" not in command("devices", env=alone).stdout
    refusal = command("bench", tmp_path / "model.onnx", "--device", "opencl", status=1, env=alone).stderr
    assert "install OpenCL" in refusal


def test_failures_name_their_cause(run):
    assert 'there is no device "opencl:99"' in run(status=1, device="opencl:99")
    assert "could not build a kernel" in run(status=1, POCL_EXTRA_BUILD_FLAGS="-Dpointwise=1")
    assert "cpu, mobile or desktop" in run(status=1, BURNISH_OPENCL_STYLE="fast")
    for tiles in ("64x64x16/8x5", "60x64x16/8x4", "64x64x16/8x4,winograd=-1"):
        assert "BURNISH_OPENCL_TILES has" in run(status=1, BURNISH_OPENCL_TILES=tiles)


@pytest.mark.parametrize(("channels", "name"), [(8, "conv winograd"), (9, "conv"), (0, "conv")])
def test_winograd_takes_layers_with_enough_channels(channels, name, tmp_path):
    conv = node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    model = model_of([conv], {"x": [1, 8, 16, 16]}, {"y": None}, {"w": np.ones((12, 8, 3, 3), np.float32)})
    (tmp_path / "model.onnx").write_bytes(model)
    choices = {"BURNISH_OPENCL_STYLE": "desktop", "BURNISH_OPENCL_TILES": f"winograd={channels}"}
    words = ("bench", tmp_path / "model.onnx", "--device", "opencl", "--runs", 1, "--profile")
    kernels = command_json(*words, env=os.environ | choices)["profile"]["kernels"]
    assert [kernel["kernel"] for kernel in kernels if kernel["flops"]] == [name]


def test_inspect_names_what_is_left_to_the_cpu(tmp_path):
    top = node("TopK", ["x", "k"], ["y", "where"], name="sorter")
    (tmp_path / "model.onnx").write_bytes(model_of([top], {"x": [50]}, {"y": [40]}, {"k": [40]}))
    (line,) = command_json("inspect", tmp_path / "model.onnx", "--device", "opencl")["runs_on_cpu"]
    assert line.endswith(' in TopK node "sorter"')


def test_a_gpu_leaves_a_scatter_of_very_many_indices_to_the_cpu(tmp_path):
    scatter = node("ScatterElements", ["x", "where", "x"], ["y"])
    where = np.arange(300_000)[::-1].copy()
    (tmp_path / "model.onnx").write_bytes(model_of([scatter], {"x": [len(where)]}, {"y": None}, {"where": where}))
    words = ("inspect", tmp_path / "model.onnx", "--device", "opencl")
    assert command_json(*words, env=os.environ | {"BURNISH_OPENCL_STYLE": "mobile"})["runs_on_cpu"]
    assert not command_json(*words, env=os.environ | {"BURNISH_OPENCL_STYLE": "cpu"})["runs_on_cpu"]


# Between them they start every hand-written kernel.
EACH_KERNEL = """random copy_spread gather_float32 scatter_sum pointwise_sum_middle pointwise_sum_rows reduce_max
    cumulate_float32_sum top_k_largest matmul_odd_epilogues matmul_split matmul_few_rows conv_uneven
    conv_uneven_gradients depthwise_dilated depthwise_dilated_gradients pool_max_overlapping_gradients
    batch_norm_silu_narrow layer_norm_even layer_norm_residual_narrow attention_hidden_rows_gradients
    attention_hidden_rows_long attention_two_blocks attention_wide_gradients attention_heads_of_260_gradients
    pointwise_rows_tails copy_transposed_tiles""".split()


@pytest.mark.parametrize(
    ("style", "tiles", "cases"),
    [
        pytest.param("desktop", "", ":".join(f"OpenCl.{name}" for name in EACH_KERNEL), id="desktop"),
        pytest.param("desktop", "", "OpenClPointwise.*", id="pointwise"),
        pytest.param("desktop", "128x128x16/8x8", "OpenCl.matmul_blocks", id="large-block"),
        pytest.param(
            "desktop", "winograd=8", "OpenCl.conv_3x3_tiles_gradients:OpenCl.conv_3x3_tiles_epilogues", id="winograd"
        ),
        pytest.param("mobile", "", "OpenCl.matmul_odd_epilogues:OpenCl.conv_uneven_gradients", id="mobile"),
        *(
            pytest.param(style, "", "OpenCl.*-*large*", marks=pytest.mark.slow, id=f"{style}-all")
            for style in ("desktop", "mobile", "cpu")
        ),
    ],
)
def test_oclgrind_finds_no_race_and_no_stray_access(style, tiles, cases, tmp_path):
    """PoCL runs a work-group's items in turn and checks no bounds, which hides faults that a GPU would show."""
    log = tmp_path / "log"
    checks = ["--data-races", "--uniform-writes", "--check-api", "--log", log]
    choices = {"BURNISH_OPENCL_STYLE": style, "BURNISH_OPENCL_TILES": tiles}
    result = subprocess.run(
        ["oclgrind", *checks, ROOT / "build/bin/primitives_test", f"--gtest_filter={cases}"],
        env=os.environ | choices | {"XDG_CACHE_HOME": str(tmp_path), "BURNISH_SLOW_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("[       OK ]") >= len(cases.split(":"))
    assert log.read_text() == ""


@pytest.mark.slow
@pytest.mark.parametrize("style", ["desktop", "mobile"])
def test_the_styles_of_gpus_pass_on_the_first_device(style):
    """Also the large cases, which would take the simulator too long."""
    words = [ROOT / "build/bin/primitives_test", "--gtest_filter=OpenCl*", "--gtest_brief=1"]
    result = subprocess.run(words, env=os.environ | {"BURNISH_OPENCL_STYLE": style}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
