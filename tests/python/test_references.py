"""Runs the examples of the README and the docs, in order, in a folder with the files that they name."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import burnish
import toy_encoders
import toys
from toy_detectors import FAMILIES, Builder, write_scenes
from toys import COMMAND, ROOT


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def shell(script):
    return run("bash", "-ec", script, env=os.environ | {"PATH": f"{COMMAND.parent}:/usr/bin"})


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    toys.fill_workplace(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_commands():
    assert re.search(r"new\.jpg +red", shell(examples("reference/command.md", "sh")))


def test_the_guide_leads_to_a_table_of_answers(tmp_path):
    """Its downloads are in a block of another language, and colours stand in for the flowers."""
    colors = [*toys.COLORS.values(), (220, 220, 30), (240, 240, 240)]
    names = ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
    shutil.rmtree("photos")
    toys.write_photos(tmp_path / "flower_photos", dict(zip(names, colors, strict=True)), each=120)
    shell(examples("guides/first-fine-tune.md", "sh"))
    rows = list(csv.DictReader((tmp_path / "answers.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == [name for name in names for _ in range(40)]


def test_the_guide_to_texts_leads_to_answers_in_both_runtimes(tmp_path):
    for folder in ("minilm/onnx", "banking"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "minilm/onnx/model.onnx").write_bytes(toy_encoders.encoder())
    (tmp_path / "minilm/tokenizer.json").write_text(toy_encoders.tokenizer())
    for seed, part in enumerate(("train", "test")):
        toy_encoders.write_table(f"banking/{part}.csv", toy_encoders.tickets(seed=seed), ["text", "category"])
    toy_encoders.write_table("faq.csv", [row[:2] for row in toy_encoders.scored_pairs(40)], ["question", "answer"])
    assert re.search(r"my card has not arrived +card", shell(examples("guides/text.md", "sh")))
    assert len((tmp_path / "vectors.csv").read_text().splitlines()) == 41
    assert run(sys.executable, "-c", examples("guides/text.md", "python")) == "card\n"


def test_the_detectors_guide_leads_to_drawn_boxes(tmp_path):
    write_scenes(tmp_path / "cells")
    onnx.save(FAMILIES["yolox"](Builder()), "detector.onnx")
    shutil.copy("detector.onnx", "yolo.onnx")
    shutil.copy("cells/val/images/0.png", "street.jpg")
    Path("data.yaml").write_text("path: cells\n" + Path("cells/data.yaml").read_text())
    assert "map50" in shell(examples("guides/detectors.md", "sh"))
    assert {path.name for path in Path("out").iterdir()} == {"street.boxes.jpg", "new.boxes.jpg"}
    assert Path("boxes.csv").read_text("utf-8-sig").startswith("input,label,probability,left,top,right,bottom")


def test_the_guide_to_quantizing():
    toys.write_photos(Path("unlabelled"), each=30)
    toys.command("train", "model.onnx", "photos", "-o", "mine.onnx")
    assert shell(examples("guides/quantizing.md", "sh")).count("Wrote") == 2


def test_python(capsys):
    exec(examples("reference/python.md", "python"), {})
    assert "red" in capsys.readouterr().out


def test_the_readme(capsys):
    commands = [line for line in examples("../README.md", "sh").splitlines() if line.startswith("burnish")]
    assert re.search(r"new\.jpg +red", shell("\n".join(commands)))
    exec(examples("../README.md", "python"), {})
    assert "red" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["reference/training.md", "guides/mpi.md"])
def test_a_loop_of_ones_own(page):
    x = np.load("x.npy")
    exec(examples(page, "python"), {"burnish": burnish, "batches": [(x, np.array([0, 1]))]})
    before, after = (burnish.InferenceSession(model).run(None, {"x": x})[0] for model in ("model.onnx", "mine.onnx"))
    assert np.isfinite(after).all() and not np.array_equal(before, after)


def test_the_guide_feeds_onnx_runtime_as_run_does(capsys):
    toys.command("train", "model.onnx", "photos", "-o", "mine.onnx", "--normalize", "imagenet", "--bgr")
    exec(examples("guides/first-fine-tune.md", "python"), {})
    assert capsys.readouterr().out == "red\n"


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
