"""Runs the examples of the README, the guides and the references, in order, on tiny stand-ins for their files."""

import contextlib
import csv
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
from PIL import Image

import burnish
import toy_encoders
import toys
from test_mpi import LOOPBACK
from test_segment import PLAIN, THREE, write_masks
from toy_detectors import FAMILIES, Builder, write_scenes
from toys import COMMAND, ROOT

README = "../README.md"
# Only these may go untested: a download, an installation, a cluster, a benchmark and the tests themselves.
UNTESTABLE = r"\b(curl|git clone|install|srun|make|benchmarks/|pytest)\b"


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def examples(page, language):
    found = [code for kind, code in blocks(page) if kind == language]
    assert found
    return "\n".join(found)


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def follow(page, **names):
    """Returns what the page's `sh` and `python` blocks print. Those of Python share `names`."""
    path = f"{COMMAND.parent}:{Path(sys.executable).parent}:/usr/bin"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for language, code in blocks(page):
            if language == "sh":
                print(run("bash", "-ec", code, env=os.environ | LOOPBACK | {"PATH": path}), end="")
            elif language == "python" and "ort.install()" in code:  # That changes a process for good.
                print(run(sys.executable, "-c", code), end="")
            elif language == "python":
                exec(code, names)
    return printed.getvalue()


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def task_of(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}["burnish.task"]


def write_encoder(path):
    """With as many positions as the guide's `--max-length`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with mock.patch.object(toy_encoders, "POSITIONS", 96):
        Path(path).write_bytes(toy_encoders.encoder())


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    toys.fill_workplace(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_no_example_is_left_out():
    pages = [f"{page.parent.name}/{page.name}" for page in (ROOT / "docs").glob("[gr]*/*.md")]
    followed = Path(__file__).read_text()
    left_out = [
        (page, code)
        for page in [README, *pages]
        for language, code in blocks(page)
        if not (language in ("sh", "python", "cpp", "cmake") and f'"{page}"' in followed)
        and language != "text"
        and not re.search(UNTESTABLE, code)
    ]
    assert pages and left_out == []


def test_the_readme():
    ages = [(path, 20.5 + len(path.parent.name)) for path in sorted(Path("photos").glob("*/*"))]
    toy_encoders.write_table("ages.csv", ages, ["photo", "age"])
    write_scenes(Path(), counts=(("train", 4), ("val", 2)))
    onnx.save(FAMILIES["yolov8"](Builder()), "yolo.onnx")
    write_masks("roads")
    Path("unet.onnx").write_bytes(PLAIN)
    write_encoder("minilm.onnx")
    Path("tokenizer.json").write_text(toy_encoders.tokenizer())
    toy_encoders.write_table("tickets.csv", toy_encoders.tickets(), ["text", "category"])
    toy_encoders.write_table("pairs.csv", toy_encoders.scored_pairs(40), ["first", "second", "score"])

    assert "[[Prediction(label='red'," in follow(README)
    tasks = {"ages": "regress", "boxes": "detect", "masks": "segment", "search": "embed"}
    tasks |= dict.fromkeys(["mine", "topics", "small"], "classify")
    assert {name: task_of(f"{name}.onnx") for name in tasks} == tasks
    assert Path("out/new.boxes.jpg").exists()


def test_the_first_fine_tune_leads_to_answers_in_both_runtimes(tmp_path):
    colors = [*toys.COLORS.values(), (220, 220, 30), (240, 240, 240)]
    names = ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
    shutil.rmtree("photos")
    toys.write_photos(tmp_path / "flower_photos", dict(zip(names, colors, strict=True)), each=120)
    assert follow("guides/first-fine-tune.md").endswith("\nroses\n")
    assert [row["label"] for row in rows_of("answers.csv")] == [name for name in names for _ in range(40)]


def test_the_first_fine_tune_feeds_onnx_runtime_as_run_does(capsys):
    toys.write_photos(Path("unseen"), {"roses": toys.COLORS["red"]}, each=1)
    toys.command("train", "model.onnx", "photos", "-o", "mine.onnx", "--normalize", "imagenet", "--bgr")
    exec(examples("guides/first-fine-tune.md", "python"), {})
    assert capsys.readouterr().out == "red\n"


def test_the_guide_to_regression_leads_to_a_number_for_each_photo():
    toys.write_photos(Path("unseen"), each=2)
    assert "rmse" in follow("guides/regression.md")
    assert [np.isfinite(float(row["radius"])) for row in rows_of("radii.csv")] == [True] * 6


def test_the_guide_to_texts_leads_to_answers_in_both_runtimes_and_to_a_search():
    write_encoder("minilm/onnx/model.onnx")
    Path("minilm/tokenizer.json").write_text(toy_encoders.tokenizer())
    Path("banking").mkdir()
    for seed, part in enumerate(("train", "test")):
        toy_encoders.write_table(f"banking/{part}.csv", toy_encoders.tickets(seed=seed), ["text", "category"])
    toy_encoders.write_table("faq.csv", [row[:2] for row in toy_encoders.scored_pairs(40)], ["question", "answer"])
    printed = follow("guides/text.md")
    assert re.search(r"my card has not arrived +card", printed) and "\ncard\n" in printed
    assert len(rows_of("vectors.csv")) == 40
    assert printed.splitlines()[-1] in [row["answer"] for row in rows_of("faq.csv")]


def test_the_guide_to_detectors_leads_to_drawn_boxes(tmp_path):
    write_scenes(tmp_path / "cells")
    onnx.save(FAMILIES["yolox"](Builder()), "detector.onnx")
    shutil.copytree("cells/val/images", "cells/JPEGImages")
    assert "map50" in follow("guides/detectors.md")
    assert Path("out/new.boxes.jpg").exists()
    assert list(rows_of("boxes.csv")[0])[:7] == ["input", "label", "probability", "left", "top", "right", "bottom"]


def test_the_guide_to_segmenters_leads_to_drawn_masks():
    write_masks("facades")
    Path("facades/test").mkdir()
    for photo in Path("facades/val/images").iterdir():
        Image.open(photo).save(f"facades/test/{photo.stem}.jpg")
        shutil.copy(f"facades/val/masks/{photo.name}", f"facades/test/{photo.stem}_mask.png")
    Path("segmenter.onnx").write_bytes(PLAIN)
    printed = follow("guides/segmenters.md")
    assert "miou" in printed and printed.split()[-1] in THREE
    assert Path("out/0.overlay.jpg").exists() and Path("out/0.classes.png").exists()


def test_the_guide_to_quantizing():
    toys.write_photos(Path("unseen"), each=4)
    toys.command("train", "model.onnx", "photos", "-o", "mine.onnx")
    assert follow("guides/quantizing.md").count("Wrote") == 2


def test_the_guide_to_onnx_runtimes_place():
    Path("program.py").write_text("import onnxruntime\nprint(onnxruntime.get_build_info())")
    assert ["burnish" in line for line in follow("guides/onnxruntime.md").splitlines()[-3:]] == [True] * 3


def test_the_guide_to_scikit_learn():
    assert "\n0 {0: " in follow("guides/scikit-learn.md")
    wanted = [row["label"] for row in rows_of("unseen.csv")]
    assert np.mean(np.array([row["label"] for row in rows_of("answers.csv")]) == wanted) > 0.85
    before, after = (burnish.evaluate(model, "unseen.csv")["accuracy"] for model in ("mlp.onnx", "tuned.onnx"))
    assert before < 0.85 < after


def test_the_guide_to_opencl():
    assert "opencl:0" in follow("guides/opencl.md")
    assert {row["label"] for row in rows_of("answers.csv")} == set(toys.COLORS)


@pytest.mark.parametrize("page", ["reference/training.md", "guides/mpi.md"])
def test_a_loop_of_ones_own(page, monkeypatch):
    monkeypatch.setenv("OMPI_MCA_rmaps_base_oversubscribe", "1")
    Path("hosts").write_text("localhost\n")
    x = np.load("x.npy")
    follow(page, batches=[(x, np.array([0, 1]))])
    before, after = (burnish.InferenceSession(model).run(None, {"x": x})[0] for model in ("model.onnx", "mine.onnx"))
    assert np.isfinite(after).all() and not np.array_equal(before, after)


def test_the_commands():
    assert re.search(r"new\.jpg +red", follow("reference/command.md"))
    follow("reference/models.md")
    assert "BatchNormalization" not in [node.op_type for node in onnx.load("smaller.onnx").graph.node]


def test_python():
    assert "red" in follow("reference/python.md")


def test_cpp_in_another_project_against_an_installed_copy(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", "prefix")
    (tmp_path / "CMakeLists.txt").write_text(examples("reference/cpp.md", "cmake"))
    (tmp_path / "main.cc").write_text(examples("reference/cpp.md", "cpp"))
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    run("cmake", "--build", "build")
    assert "red" in run("build/example")
    assert "red" in run("prefix/bin/burnish", "run", "mine.onnx", "new.jpg")


def test_the_library_exports_only_its_own_names():
    names = run("nm", "--dynamic", "--defined-only", "--just-symbols", ROOT / "build/lib/libburnish.so").split()
    assert names and [name for name in names if not re.match(r"_Z\w{1,3}7burnish", name)] == []
