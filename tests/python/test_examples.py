"""Runs the programs in examples/."""

import runpy
import subprocess
from pathlib import Path

import onnx
import pytest
from PIL import Image

from test_segment import PLAIN, write_masks
from toy_detectors import FAMILIES, Builder, write_scenes
from toy_encoders import encoder, scored_pairs, tickets, tokenizer, write_table
from toys import COLORS, ROOT, command_json, fill_workplace
from tuning import train

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill_workplace(tmp_path)


def test_the_demos_model_is_what_its_script_makes():
    built = runpy.run_path(EXAMPLES / "make_fashion_cnn.py")["build"]()
    assert built.SerializeToString() == (EXAMPLES / "fashion_cnn.onnx").read_bytes()


@pytest.fixture(scope="module")
def fine_tune(tmp_path_factory):
    """The C++ example, built against an installed copy."""
    folder = tmp_path_factory.mktemp("example")
    for words in (
        ["--install", ROOT / "build", "--prefix", folder / "prefix"],
        ["-S", EXAMPLES, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}"],
        ["--build", folder],
    ):
        subprocess.run(["cmake", *words], check=True)
    return folder / "fine_tune"


def classes():
    return "classify", "photos", "new.jpg"


def numbers():
    rows = [(photo, COLORS[photo.parent.name][0] / 255) for photo in sorted(Path("photos").glob("*/*"))]
    return "regress", write_table("redness.csv", rows, ["photo", "redness"]), "new.jpg"


def boxes():
    write_scenes(Path("scenes"))
    onnx.save(FAMILIES["yolov8"](Builder()), "model.onnx")
    # The example leaves the recipe as it is, which is made for a detector that has been trained.
    learn = {"normalize": "signed", "optimizer": "adamw", "lr": 0.01, "epochs": 60, "patience": 0, "augment": False}
    train("model.onnx", "scenes", "model.onnx", **learn)
    return "detect", "scenes", "scenes/val/images/0.png"


def masks():
    write_masks()
    Path("model.onnx").write_bytes(PLAIN)
    return "segment", "data", "data/val/images/0.png"


def texts():
    Path("model.onnx").write_bytes(encoder())
    Path("tokenizer.json").write_text(tokenizer())
    return "classify", write_table("tickets.csv", tickets(), ["text", "topic"]), "where is my parcel"


def vectors():
    *_, text = texts()
    # The default rate is made for an encoder that has been trained, too.
    write_table("earlier.csv", scored_pairs(seed=1), ["first", "second", "score"])
    train("model.onnx", "earlier.csv", "model.onnx", optimizer="adamw", lr=0.01)
    return "embed", write_table("pairs.csv", scored_pairs(), ["first", "second", "score"]), text


@pytest.mark.parametrize("job", [classes, numbers, boxes, masks, texts, vectors])
def test_cpp_does_every_task_as_the_commands_do(fine_tune, job):
    task, data, sample = job()
    printed = subprocess.check_output([fine_tune, "model.onnx", data, sample], text=True)
    log, answers = printed.split(f"\n{sample}\n")
    metrics = sorted(command_json("eval", "mine.onnx", data)["metrics"].items())
    assert log.splitlines()[-2] == f"{task}:" + "".join(f" {name} {value:.3f}" for name, value in metrics)
    assert "DequantizeLinear" in {node.op_type for node in onnx.load("small.onnx").graph.node}

    (reply,) = command_json("run", "small.onnx", *["--text"] * (job in (texts, vectors)), sample)
    lines = ["vector" + "".join(f" {number:.4f}" for number in reply["embedding"])] if task == "embed" else []
    for one in reply.get("predictions", []):
        lines.append(f"{one['label']} {one.get('value', one.get('probability')):.4f}")
    for one in reply.get("boxes", []):
        lines.append(f"{one['label']} {one['probability']:.4f} at" + "".join(f" {edge:.1f}" for edge in one["box"]))
    for one in reply.get("classes", []):
        lines.append("{label} {share:.4f} of {1}x{0} pixels".format(*Image.open(sample).size, **one))
    assert [line.strip() for line in answers.splitlines()] == lines != []


def test_regression():
    assert runpy.run_path(EXAMPLES / "regression.py")["y"].item() == pytest.approx(0.34, abs=0.1)


@pytest.mark.slow
def test_text(capsys):
    pytest.importorskip("huggingface_hub")
    runpy.run_path(EXAMPLES / "classify_text.py")
    answers = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()[-3:]]
    assert answers == ["account", "billing", "delivery"]
