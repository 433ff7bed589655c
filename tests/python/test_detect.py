"""Detectors of each family. ONNX Runtime runs the written files, and pycocotools judges the scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import burnish
from small_graphs import model as small_model
from small_graphs import node
from test_mpi import mpirun
from test_report import in_browser
from toy_detectors import FAMILIES, OLD_CLASSES, SIDE, Builder, best_box, write_scenes
from toys import COLORS, COMMAND, classifier, command, command_json
from tuning import stored

PHOTO = "scenes/val/images/0.png"
# The toys have not been trained, so they bear and need more than a real detector.
LEARN = ("--normalize", "signed", "--optimizer", "adamw", "--lr", 0.01, "--threads", 1)
STAND_STILL = ("--normalize", "signed", "--epochs", 1, "--optimizer", "adamw", "--lr", 0, "--threads", 1)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder)
    return folder


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch, scenes):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "scenes")
    save("yolov8")


def save(family):
    model = FAMILIES[family](Builder())
    onnx.save(model, "model.onnx")
    return model


def train(*options, model="model.onnx", output="out.onnx"):
    return command_json("train", model, "scenes/data.yaml", "-o", output, *options)


def pixels(photo=PHOTO):
    return np.float32(np.asarray(Image.open(photo)) / 127.5 - 1).transpose(2, 0, 1)[None]


def outputs(path, x=None):
    session = onnxruntime.InferenceSession(path)
    x = pixels() if x is None else x
    return session.run(None, {"images": x.astype(np.float16) if "16" in session.get_inputs()[0].type else x})


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_learns_and_is_read_as_its_users_read_it(family):
    source = save(family)
    result = train(*LEARN, "--epochs", 30, "--patience", 0)
    assert result["validation"]["metrics"]["map50"] > 0.6 > 2 * result["before"]["map50"]
    written = onnx.load("out.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert [value.name for value in written.graph.output] == [value.name for value in source.graph.output]
    assert operators("out.onnx") <= operators("model.onnx")
    assert {entry.key: entry.value for entry in written.metadata_props}["burnish.task"] == "detect"
    *corners, probability, label = best_box(family, outputs("out.onnx"))
    found = command_json("run", "out.onnx", PHOTO, "--threshold", 0.05)[0]["boxes"][0]
    assert (found["index"], found["label"]) == (label, list(COLORS)[int(label)])
    np.testing.assert_allclose(
        [*found["box"], found["probability"]], [*np.clip(corners, 0, SIDE), probability], atol=0.01
    )
    assert command_json("eval", "out.onnx", "scenes")["metrics"] == pytest.approx(
        result["validation"]["metrics"], abs=0.01
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_runs_as_it_is_published(family):
    save(family)
    *corners, probability, label = best_box(family, outputs("model.onnx"))
    found = burnish.InferenceSession("model.onnx").predict(PHOTO, normalize="signed", bgr=False, threshold=0.01)[0][0]
    assert found.index == label
    np.testing.assert_allclose([*found.box, found.probability], [*np.clip(corners, 0, SIDE), probability], atol=0.01)


@pytest.mark.parametrize("count", [1, 4, OLD_CLASSES, 11])
@pytest.mark.parametrize("family", FAMILIES)
def test_any_count_of_classes_can_become_any_other(family, count):
    save(family)
    for part in ("train", "val"):
        for index, file in enumerate(sorted(Path("scenes", part, "labels").iterdir())):
            file.write_text(f"{index % count} 0.5 0.5 0.4 0.4")
    shutil.move("scenes/data.yaml", "first.yaml")
    Path("scenes/data.yaml").write_text(
        f"train: train/images\nval: val/images\nnames: {[f'n{i}' for i in range(count)]}"
    )
    assert len(train(*STAND_STILL, output="first.onnx")["labels"]) == count
    shutil.move("first.yaml", "scenes/data.yaml")
    for file in Path("scenes").glob("*/labels/*"):
        file.write_text("2 0.5 0.5 0.4 0.4")
    assert train(*STAND_STILL, model="first.onnx")["labels"] == list(COLORS)
    onnx.checker.check_model("out.onnx", full_check=True)
    assert best_box(family, outputs("out.onnx"))[5] < len(COLORS)


def test_known_classes_stay_and_the_start_computes_what_the_source_did():
    model = save("yolov8")
    names = ["a", "Red", "b", "c", "blue", "d", "e", "green"]
    helper.set_model_props(model, {"names": repr(dict(enumerate(names)))})
    onnx.save(model, "model.onnx")
    # The batch norms' statistics move even at a rate of 0, so only a run that keeps its start shows it.
    for file in Path("scenes/train/labels").iterdir():
        file.write_text("0 0.1 0.1 0.02 0.02")
    assert train(*STAND_STILL, "--lr", 0.3, "--batch-size", 16)["best_epoch"] == 0
    np.testing.assert_allclose(
        outputs("out.onnx")[0], outputs("model.onnx")[0][:, [0, 1, 2, 3, 8, 11, 5]], rtol=1e-3, atol=1e-4
    )
    assert {entry.key: entry.value for entry in onnx.load("out.onnx").metadata_props}["names"] == repr(
        dict(enumerate(COLORS))
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"images": pixels(photo)} for photo in sorted(Path("scenes/val/images").iterdir()))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("kind", ["dynamic", "QDQ", "QOperator", "QOperator throughout", "float16"])
def test_a_quantized_or_float16_source_trains(kind):
    model = save("yolov8")
    helper.set_model_props(model, {"names": repr([*COLORS, *"abcde"])})
    onnx.save(model, "model.onnx")
    if kind == "dynamic":
        quantization.quantize_dynamic("model.onnx", "small.onnx", weight_type=quantization.QuantType.QUInt8)
    elif kind == "float16":
        onnx.save(convert_float_to_float16(model), "small.onnx")
    else:
        form = quantization.QuantFormat[kind.split()[0]]
        # Not the last Concat, where boxes and scores would share a scale.
        more = ["Add", "Sigmoid", "Mul", "Softmax"] if "throughout" in kind else []
        quantization.quantize_static(
            "model.onnx", "small.onnx", Calibration(), form, ["Conv", "Relu", *more], per_channel=True
        )
        assert any(name.startswith("QLinearS") for name in operators("small.onnx")) == bool(more)
    result = train(*STAND_STILL, "--batch-norm", "frozen", model="small.onnx")
    assert any("written as float" in sentence for sentence in result["advice"]) == (kind != "float16")
    assert not any("Quantize" in name or "Integer" in name or "QLinear" in name for name in operators("out.onnx"))
    written, source = outputs("out.onnx")[0], outputs("model.onnx")[0]
    np.testing.assert_allclose(written[:, :4], source[:, :4], atol=1)
    np.testing.assert_allclose(written[:, 4:], source[:, 4:7], atol=0.01)
    assert train(*LEARN, "--epochs", 15, model="small.onnx")["validation"]["metrics"]["map50"] > 0.4
    assert outputs("out.onnx")[0].dtype == (np.float16 if kind == "float16" else np.float32)


@pytest.mark.parametrize("background", [0, 2])
def test_the_background_of_a_softmax_is_no_class(background):
    """As in SSD. Of 16 candidates, only the sixth shows an object."""
    logits = np.zeros((1, 16, 3), np.float32)
    logits[..., background] = 5
    logits[0, 5, 1] = 10
    corners = np.float32([[[x, y, x + 0.2, y + 0.2] for y in np.arange(4) / 4 for x in np.arange(4) / 4]])
    nodes = [
        node("Conv", "x filters", "map", strides=[8, 8]),
        node("Reshape", "map shape", "columns"),
        node("Transpose", "columns", "rows", perm=[0, 2, 1]),
        node("Split", "rows widths", "offsets changes", axis=2),
        node("Add", "offsets corners", "boxes"),
        node("Add", "changes logits", "sums"),
        node("Softmax", "sums", "scores"),
    ]
    stored = {"filters": np.full((7, 3, 8, 8), 1e-6, np.float32), "shape": [1, 7, 16], "widths": [4, 3]}
    outputs = {"scores": logits, "boxes": corners}
    feeds = {"x": np.zeros((1, 3, 32, 32), np.float32)}
    onnx.save(small_model(nodes, feeds, outputs, corners=corners, logits=logits, **stored), "ssd.onnx")
    (box,) = burnish.InferenceSession("ssd.onnx").predict([PHOTO], normalize="unit")[0]
    assert box.index == (0 if background == 0 else 1) and box.probability > 0.99


def test_the_scores_are_cocos():
    """On photos of other sizes, with crowds, and with a class that no photo shows."""
    train(*LEARN, "--epochs", 10)
    random, images, objects = np.random.default_rng(1), [], []
    Path("coco").mkdir()
    for index in range(16):
        size = random.integers(50, 120, 2)
        Image.open(f"scenes/val/images/{index}.png").resize(size.tolist()).save(f"coco/{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": int(size[0]), "height": int(size[1])})
        for label, x, y, width, height in np.loadtxt(f"scenes/val/labels/{index}.txt", ndmin=2):
            box = (np.array([x - width / 2, y - height / 2, width, height]) * np.tile(size, 2)).tolist()
            own = {"id": len(objects) + 1, "image_id": index, "category_id": 5 * min(int(label), 1), "bbox": box}
            objects.append(own | {"area": box[2] * box[3], "iscrowd": int(random.random() < 0.2)})
    categories = [{"id": 5 * index, "name": name} for index, name in enumerate(COLORS)]
    Path("coco/test.json").write_text(
        json.dumps({"info": {}, "images": images, "annotations": objects, "categories": categories})
    )
    answers = [
        {"image_id": int(Path(reply["input"]).stem), "category_id": 5 * one["index"], "score": one["probability"],
         "bbox": [*one["box"][:2], *np.subtract(one["box"][2:], one["box"][:2])]}
        for reply in command_json("run", "out.onnx", "coco", "--threshold", 0.001)
        for one in reply["boxes"]
    ]  # fmt: skip
    truth = COCO("coco/test.json")
    judge = COCOeval(truth, truth.loadRes(answers), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    assert 0.05 < judge.stats[0] < judge.stats[1] < 0.95
    scores = command_json("eval", "out.onnx", "coco/test.json")
    assert scores["metrics"] == pytest.approx({"map": judge.stats[0], "map50": judge.stats[1]}, abs=0.001)


def test_the_normalization_under_which_a_detector_finds_things_is_found():
    scores = train(*LEARN, "--normalize", "unit", "--epochs", 20, "--patience", 0)["validation"]["metrics"]
    model = onnx.load("out.onnx")
    first = next(tensor for tensor in model.graph.initializer if tensor.dims == [12, 3, 4, 4])
    first.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(first) / 255, first.name))
    del model.metadata_props[:]
    onnx.save(model, "published.onnx")
    assert train("--epochs", 1, model="published.onnx")["normalize"] == "raw"
    assert command_json("eval", "published.onnx", "scenes")["metrics"] == pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_resumed_run_gives_the_same_file(bits):
    for photo in Path("scenes").glob("*/images/*.png") if bits == 16 else []:
        Image.fromarray(1000 + 3 * np.uint16(Image.open(photo).convert("L"))).save(photo)
    options = {"epochs": 4, "normalize": "signed", "threads": 1, "quiet": True}
    burnish.train("model.onnx", "scenes", "whole.onnx", **options)
    burnish.train(
        "model.onnx", "scenes", "out.onnx", checkpoint="run.onnx", callback=lambda e: e["epoch"] < 2, **options
    )
    result = burnish.train(
        "model.onnx", "scenes", "out.onnx", checkpoint="run.onnx", resume=True, threads=1, quiet=True
    )
    assert (len(result["epochs"]), Path("out.onnx").read_bytes()) == (4, Path("whole.onnx").read_bytes())


def test_ranks_and_opencl_score_as_one_processor_does_and_learn():
    options = ("train", "model.onnx", "scenes", "-o", "out.onnx", *LEARN, "--epochs", 2, "--json")
    alone = json.loads(command(*options).stdout)
    for other in (mpirun("-n", 2, COMMAND, *options), command(*options, "--device", "opencl")):
        result = json.loads(other.stdout)
        assert result["before"] == pytest.approx(alone["before"], abs=1e-3)
        assert result["epochs"][1]["loss"] == pytest.approx(alone["epochs"][1]["loss"], rel=0.1)
        assert result["epochs"][1]["loss"] < result["epochs"][0]["loss"]


def test_a_trainer_takes_boxes_and_ignores_padding():
    trainer = burnish.Trainer("model.onnx", loss="detection", optimizer=burnish.SGD(lr=0))
    feeds, box = {"images": pixels()}, [10, 12, 40, 44]
    plain = trainer.step(feeds, {"boxes": np.float32([[box]]), "classes": np.array([[2]])})
    assert trainer.step(feeds, {"boxes": np.float32([[[0, 0, 9, 9], box]]), "classes": np.array([[-1, 2]])}) == plain
    scores = outputs("model.onnx")[0][0, 4:].astype(float)
    empty = trainer.step(feeds, {"boxes": np.float32([[box]]), "classes": np.array([[-1]])})
    assert empty == pytest.approx(-0.5 * np.log(1 - scores).sum(), rel=1e-4)
    with pytest.raises(burnish.Error, match="class 8, but the detector has 8"):
        trainer.step(feeds, {"boxes": np.float32([[box]]), "classes": np.array([[8]])})


def test_the_report_draws_photos_and_curves(tmp_path):
    train(*LEARN, "--epochs", 5, "--report", "report.html")
    Path("inspector.html").write_text("""<iframe src="report.html" width="390"></iframe><pre></pre><script>
      onload = () => {
        const page = frames[0].document, root = page.documentElement;
        const widths = id => [...page.querySelectorAll(id + " img")].map(image => image.naturalWidth);
        document.querySelector("pre").textContent = JSON.stringify([widths("#worst"), widths("#best"),
          page.querySelectorAll("section polyline").length, root.scrollWidth <= root.clientWidth]);
      }
      </script>""")
    assert in_browser(tmp_path / "inspector.html") == [[400] * 12, [400] * 12, len(COLORS), True]


def test_what_does_not_fit_is_refused_with_the_cause():
    Path("classifier.onnx").write_bytes(classifier())
    message = command("train", "classifier.onnx", "scenes", "-o", "out.onnx", status=1).stderr
    assert '"y" [1, 4]' in message
    assert "[B, 4+C, N]" in message
    assert "--labels" in command("eval", "model.onnx", "scenes", status=1).stderr
    assert (
        "loss of its own"
        in command("train", "model.onnx", "scenes", "-o", "out.onnx", "--loss", "mse", status=1).stderr
    )
    for flag in ("--label-smoothing", "--dice"):
        message = command("train", "model.onnx", "scenes", "-o", "out.onnx", *STAND_STILL, flag, 0.1, status=1).stderr
        assert f"{flag} applies to cross_entropy" in message


def test_a_weight_that_an_option_names_keeps_its_name_and_its_scale():
    before = stored("model.onnx")
    names = [one.input[2] for one in onnx.load("model.onnx").graph.node if one.op_type == "Conv" and one.input[2:]]
    train(*STAND_STILL, "--per-weight", f"{names[0]}:lr=0")
    np.testing.assert_array_equal(stored("out.onnx")[names[0]], before[names[0]])
