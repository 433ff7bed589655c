"""Sets of photos: their depth, those that cannot be used or go missing, and images as `predict` is given them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

import burnish
from image_files import deep_png
from test_images import encoded, scene
from toys import COLORS, COMMAND, classifier, command, command_json, declare, model_of, write_photos

QUICK = ("--epochs", 1, "--normalize", "unit")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(classifier())


def write_grays(folder, dtype=np.uint16, **levels):
    """A class for each level, whose images lie within ten of it."""
    random = np.random.default_rng(0)
    for name, level in levels.items():
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for index in range(10):
            pixels = level + random.integers(-10, 11, (16, 16))
            Image.fromarray(pixels.astype(dtype)).save(Path(folder, name, f"{level}-{index}.png"))


def record(path):
    return json.loads({entry.key: entry.value for entry in onnx.load(path).metadata_props}["burnish.preprocess"])


def with_input_shown(path, preprocess=None):
    """Saves shown.onnx, whose output is its input."""
    model = onnx.load_from_string(
        model_of([helper.make_node("Identity", ["x"], ["y"])], *([declare(name, ["n", 3, 16, 16])] for name in "xy"))
    )
    helper.set_model_props(model, {"burnish.preprocess": json.dumps(preprocess or record(path))})
    onnx.save(model, "shown.onnx")


def levels_seen(*values):
    for value in values:
        Image.fromarray(np.full((16, 16), value, np.uint16)).save(f"{value}.png")
    log = command("run", "shown.onnx", *(f"{value}.png" for value in values), "-o", "seen.npz", "-q").stderr
    return np.round(np.load("seen.npz")["y"][:, 0, 0, 0] * 255).tolist(), log


def test_twelve_bits_train_as_their_eight_bit_twins_do():
    write_photos(Path("eight"), COLORS | {"dark": (20, 20, 20)})
    for path in Path("eight").glob("*/*"):
        twin = Path("twelve", *path.parts[1:])
        twin.parent.mkdir(parents=True, exist_ok=True)
        is_deep = path.name != "0.png"
        twin.write_bytes(deep_png(np.asarray(Image.open(path)) / 255 * 4095) if is_deep else path.read_bytes())
    options = (*QUICK, "--val-fraction", 0)
    eight, twelve = (
        command_json("train", "model.onnx", name, "-o", f"{name}.onnx", *options) for name in ("eight", "twelve")
    )
    assert twelve["epochs"][0]["loss"] == eight["epochs"][0]["loss"]
    assert (record("eight.onnx")["range"], record("twelve.onnx")["range"]) == (None, [0, 4095])
    loss = command_json("eval", "eight.onnx", "eight")["loss"]
    assert command_json("eval", "twelve.onnx", "twelve")["loss"] == loss
    assert command_json("eval", "eight.onnx", "twelve")["loss"] == loss

    session = burnish.InferenceSession("twelve.onnx")
    dark = "twelve/dark/1.png"
    assert session.predict(dark) == session.predict("eight/dark/1.png") == session.predict(Image.open(dark))
    assert session.predict(dark) == session.predict(np.uint16(np.asarray(Image.open("eight/dark/1.png")) / 255 * 4095))


def test_the_recorded_range_holds_for_validation_run_and_later_training():
    write_grays("photos/train", dark=400, bright=3500)
    write_grays("photos/val", dark=400, bright=900)
    result = command_json("train", "model.onnx", "photos", "-o", "out.onnx", *QUICK)
    assert result["validation"]["loss"] == pytest.approx(command_json("eval", "out.onnx", "photos")["loss"], rel=1e-4)
    with_input_shown("out.onnx")
    assert levels_seen(803) == ([50], "")
    levels, log = levels_seen(30000)
    assert levels == [255] and "from 0 to 4095" in log

    command("train", "out.onnx", "photos/val", "-o", "again.onnx", *QUICK)
    assert record("again.onnx")["range"] == [0, 4095]
    write_grays("wider", dark=4000, bright=50000)
    command("train", "out.onnx", "wider", "-o", "again.onnx", *QUICK)
    assert record("again.onnx")["range"] == [0, 65535]
    assert "contrast is lost" in command("eval", "again.onnx", "photos", "-q").stderr


def test_a_narrow_band_is_stretched_unless_eight_bit_photos_are_beside_it():
    write_grays("photos", cold=30000, warm=30500)
    assert command_json("train", "model.onnx", "photos", "-o", "out.onnx", *QUICK)["validation"]["accuracy"] == 1
    assert record("out.onnx")["range"] == [29990, 30510]
    with_input_shown("out.onnx")
    assert levels_seen(29990, 30094, 30510)[0] == [0, 51, 255]
    write_grays("photos", np.uint8, cold=100)
    command("train", "model.onnx", "photos", "-o", "out.onnx", *QUICK)
    assert record("out.onnx")["range"] == [0, 65535]


def test_models_without_a_range():
    with_input_shown(None, {"normalize": "unit"})
    levels, log = levels_seen(4095)
    assert levels == [255] and "from 0 to 4095" in log
    assert levels_seen(803, 4095)[0] == [50, 255]
    assert levels_seen(257 * 200) == ([200], "")
    with_input_shown(None, {"normalize": "unit", "layout": "NCHW"})  # as version 0.1.0 wrote, and trained
    assert levels_seen(257 * 10) == ([10], "")
    with_input_shown(None, {"normalize": "unit", "range": [5, 5]})
    assert "damaged" in command("run", "shown.onnx", "4095.png", "-o", "seen.npz", status=1).stderr


def test_classes_of_other_formats_are_read():
    write_photos(Path("photos"))
    for name, ending in zip(COLORS, (".tif", ".gif", ".ppm"), strict=True):
        for path in list(Path("photos", name).iterdir()):
            Image.open(path).save(path.with_suffix(ending))
            path.unlink()
    result = command_json("train", "model.onnx", "photos", "-o", "out.onnx", *QUICK)
    assert (result["labels"], result["train_samples"] + result["validation"]["samples"]) == (list(COLORS), 48)


@pytest.mark.parametrize("name", ["a.jp2", "a.nef", "a.png", "a.mp4"])
def test_a_class_without_a_usable_image_is_an_error(name):
    write_photos(Path("photos"), each=2)
    Path("photos/pink").mkdir()
    Path("photos/pink", name).write_bytes(b"not what its name says")
    for words in (("train", "-o", "out.onnx"), ("eval",)):
        message = command(*words, "model.onnx", "photos", "--normalize", "unit", status=1).stderr
        assert '"pink" has no usable image' in message and name in message


def test_images_of_unreadable_formats_are_counted_however_quiet():
    write_photos(Path("photos"), COLORS | {"gray": (99, 99, 99)}, each=2)
    Path("photos/red/no ending").write_bytes(encoded(scene(), "JPEG2000"))
    Path("photos/red/a.tga").write_bytes(encoded(scene(), "TGA"))
    Path("photos/red/notes.txt").write_text("P1 is the first")
    log = command("eval", "model.onnx", "photos", "--normalize", "unit", "-q").stderr
    assert "skipped 2 images" in log and "notes" not in log


def test_heic_without_its_module_gets_advice():
    for folder, name in (("bin", "burnish"), ("lib", "libburnish.so")):
        Path(folder).mkdir()
        shutil.copy((COMMAND.parents[1] / folder / name).resolve(), folder)
    Path("a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(12))
    words = "bin/burnish run model.onnx a.heic --normalize unit".split()
    result = subprocess.run(words, capture_output=True, text=True, env={"LD_LIBRARY_PATH": "lib"})
    assert result.returncode == 1 and "install libheif" in result.stderr


def test_predict_sees_pillow_images_as_it_sees_their_files():
    random = np.random.default_rng(0)
    nodes = [helper.make_node("Flatten", ["x"], ["a"]), helper.make_node("MatMul", ["a", "w"], ["y"])]
    w = random.normal(0, 0.03, (3 * 16 * 16, 4)).astype(np.float32)
    session = burnish.InferenceSession(model_of(nodes, [declare("x", ["n", 3, 16, 16])], [declare("y", ["n", 4])], w=w))

    def chances(images):
        return [[chance for _, chance in sorted(row)] for row in session.predict(images, top=4, normalize="unit")]

    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("a.jpg", "a.png", "a.tif", "a.webp"):
        scene().save(name, exif=exif)
        np.testing.assert_allclose(chances(Image.open(name)), chances(name), atol=2e-3)
    scene().convert("L").save("keyed.png", transparency=100)
    assert chances(Image.open("keyed.png")) == chances("keyed.png")

    for mode in ("1", "P", "PA", "CMYK", "YCbCr", "HSV", "LAB", "RGBX", "LA"):
        image = scene().convert(mode)
        assert chances(image) == chances(np.asarray(image.convert("RGB"))), mode
    gray = np.asarray(scene().convert("L"))
    for dtype in ("<u2", ">u2", "i4"):
        assert chances(Image.fromarray((gray * np.uint16(257)).astype(dtype))) == chances(gray)
    with pytest.warns(Warning, match="from 0 to 255"):
        assert chances(Image.fromarray(gray).convert("F")) == chances(gray)

    class OtherTensor:
        def __init__(self, array):
            self.array, self.shape = array, array.shape

        def __array__(self, dtype=None, copy=None):
            return self.array

        def __iter__(self):
            return map(OtherTensor, self.array)

    pixels = np.asarray(scene())
    for one in (OtherTensor(pixels), pixels.tolist(), memoryview(pixels)):
        assert chances(one) == chances([one]) == chances(pixels)
    assert chances(OtherTensor(np.stack([pixels] * 2))) == chances([pixels] * 2)
    assert chances(np.array(["a.png", "a.jpg"])) == chances(Path(name) for name in ("a.png", "a.jpg"))
    for wrong in (pixels / 255, OtherTensor(pixels.transpose(2, 0, 1))):
        with pytest.raises(burnish.Error, match="is no image"):
            chances(wrong)


@pytest.mark.parametrize("element", [TensorProto.UINT8, TensorProto.FLOAT])
@pytest.mark.parametrize(("layout", "shape", "axes"), [("CHW", [3, 8, 12], [1, 2]), ("HWC", [8, 12, 3], [0, 1])])
def test_an_input_without_a_batch_axis_takes_photos(element, layout, shape, axes):
    nodes = [
        helper.make_node("Cast", ["x"], ["a"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["a"], ["b"], axes=axes),
        helper.make_node("Reshape", ["b", "row"], ["c"]),
        helper.make_node("Gemm", ["c", "w", "bias"], ["y"], transB=1),
    ]
    w = np.eye(3, dtype=np.float32)[::-1] / 50
    weights = {"row": [1, 3], "w": w, "bias": np.zeros(3, np.float32)}
    Path("one.onnx").write_bytes(model_of(nodes, [declare("x", shape, element)], [declare("y", [1, 3])], **weights))
    write_photos(Path("photos"), each=5)
    for name, color in COLORS.items():
        Image.new("RGB", (30, 20), color).save(f"{name}.png")
    files = [f"{name}.png" for name in COLORS]
    command("run", "one.onnx", *files, "--normalize", "raw", "-o", "scores.npz")
    np.testing.assert_allclose(np.load("scores.npz")["y"], np.array(list(COLORS.values())) @ w.T, rtol=1e-5)
    assert command_json("eval", "one.onnx", "photos", "--normalize", "raw")["accuracy"] == 1

    command("train", "one.onnx", "photos", "-o", "out.onnx", "--epochs", 1, "--normalize", "raw")
    assert record("out.onnx")["layout"] == layout
    assert [row[0].label for row in burnish.InferenceSession("out.onnx").predict(files)] == list(COLORS)


LOSING_PHOTOS = """
import json, pathlib, resource, shutil, sys
import burnish

def spoil(epoch):
    if epoch["epoch"] == 1:
        for path in sorted(pathlib.Path("photos").glob("*/red/*"))[::5]:
            shutil.copy("photos/train/blue/0.png", path) if path.name == "0.png" else path.unlink()

resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
options = dict(epochs=2, normalize="unit", batch_size=1, no_augment=True, threads=1, quiet=True)
json.dump(burnish.train("large.onnx", "photos", "out.onnx", callback=spoil, **options), sys.stdout)
"""


def test_a_run_outlives_photos_that_go_or_change():
    """The cache, a quarter of the memory, holds 133 of these photos."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["a"]),
        helper.make_node("Flatten", ["a"], ["b"]),
        helper.make_node("Gemm", ["b", "w", "bias"], ["y"], transB=1),
    ]
    weights = {"w": np.eye(3, dtype=np.float32)[::-1] * 9, "bias": np.zeros(3, np.float32)}
    model = model_of(nodes, [declare("x", [1, 3, 512, 512])], [declare("y", [1, 3])], **weights)
    Path("large.onnx").write_bytes(model)
    write_photos(Path("photos/train"), each=50)
    write_photos(Path("photos/val"), {"blue": (0, 0, 200), "red": (200, 0, 0)}, each=4)
    ran = subprocess.run([sys.executable, "-c", LOSING_PHOTOS], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("has gone or changed") == 2  # for each part
    assert [epoch["val_accuracy"] for epoch in json.loads(ran.stdout)["epochs"]] == [1, 1]


def test_a_hot_pixel_does_not_set_the_range():
    write_grays(Path("photos"), dark=500, bright=3500)
    pixels = np.random.default_rng(0).integers(490, 510, (32, 32)).astype(np.uint16)
    pixels[3, 3] = 65535
    Image.fromarray(pixels).save("photos/dark/hot.png")
    command("train", "model.onnx", "photos", "-o", "out.onnx", "--val-fraction", 0, *QUICK)
    assert record("out.onnx")["range"] == [0, 4095]
