"""Every task's main job with each package, away from the checkout. `make test-packages` builds them, and runs this."""

import json
import os
import re
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from burnish import __version__
from image_files import tiff
from test_examples import boxes, classes, masks, numbers, texts, vectors
from toys import ROOT, fill_workplace

PYTHONS = os.environ.get("BURNISH_PYTHONS", sys.executable).split()
DIST = ROOT / "dist"
UNIT = ("--normalize", "unit")
COMPILED_IN = {"cli11", "fmtlib", "highway", "libstb", "nlohmann-json3"}
# The metric of each task, and a value that only a model which has learned the toy data reaches.
GOALS = {"classify": ("accuracy", 0.9), "regress": ("r2", 0.8), "detect": ("map50", 0.5), "segment": ("miou", 0.6)}
GOALS |= {"embed": ("spearman", 0.5)}
every_job = pytest.mark.parametrize("job", [classes, numbers, boxes, masks, texts, vectors])

PYTHON_JOB = """
import json, sys
import burnish

data, sample = sys.argv[1:]
burnish.train("model.onnx", data, "mine.onnx")
burnish.quantize("mine.onnx", data, "small.onnx")
(answer,) = burnish.InferenceSession("small.onnx").predict([sample])
print(json.dumps({"answers": len(answer), **burnish.evaluate("small.onnx", data)}))
"""
ORT_JOB = """
import numpy
from burnish import ort

ort.install()
import onnxruntime

print(onnxruntime.InferenceSession("model.onnx").run(None, {"x": numpy.load("x.npy")})[0].tolist())
"""


def run(*words, env=None):
    """With an empty environment, unless it is a build's, so that nothing leads to the checkout."""
    result = subprocess.run(words, capture_output=True, text=True, env=env or {})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(*words):
    return run(*words, env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"})


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill_workplace(tmp_path)


@pytest.fixture(scope="module", params=[*PYTHONS, "git"])
def venv(request, tmp_path_factory):
    """The wheel under each Python, and the last commit from its git URL."""
    folder = tmp_path_factory.mktemp("venv")
    is_git = request.param == "git"
    build(PYTHONS[0] if is_git else request.param, "-m", "venv", "--without-pip", folder)
    install = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile"]
    if is_git:
        build(*install, f"git+{ROOT.as_uri()}")
    else:
        build(*install, "numpy")
        build(*install, "--no-index", "--find-links", DIST, f"burnish=={__version__}")
    return folder


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    """The .deb's /usr."""
    folder = tmp_path_factory.mktemp("deb")
    build("dpkg-deb", "--extract", *DIST.glob(f"burnish_{__version__}_*.deb"), folder)
    return folder / "usr"


@pytest.fixture(scope="module")
def fine_tune(usr, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    build("cmake", "-S", ROOT / "examples", "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={usr}")
    build("cmake", "--build", folder)
    return folder / "fine_tune"


def check_small_model(task, metrics):
    metric, goal = GOALS[task]
    assert metrics[metric] > goal
    assert "DequantizeLinear" in {node.op_type for node in onnx.load("small.onnx").graph.node}
    assert onnxruntime.InferenceSession("small.onnx").get_modelmeta().custom_metadata_map["burnish.task"] == task


@every_job
def test_python(venv, job):
    task, data, sample = job()
    result = json.loads(run(venv / "bin/python", "-c", PYTHON_JOB, data, sample))
    assert result["answers"] > 0
    check_small_model(task, result["metrics"])
    assert json.loads(run(venv / "bin/burnish", "eval", "small.onnx", data, "--json"))["metrics"] == result["metrics"]


def test_python_in_onnx_runtimes_place(venv):
    (want,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": np.load("x.npy")})
    np.testing.assert_allclose(json.loads(run(venv / "bin/python", "-c", ORT_JOB)), want, atol=1e-5)


def test_a_tiff_in_jbig_is_named_and_passed_over(venv):
    Path("fax.tif").write_bytes(tiff(np.zeros((4, 8, 1), np.uint8), 1, tags={259: [34661]}))
    fax, photo = json.loads(run(venv / "bin/burnish", "run", "model.onnx", "fax.tif", "new.jpg", *UNIT, "--json"))
    assert "decoding" in fax["error"] and photo["predictions"]


@every_job
def test_the_debs_command(usr, job):
    task, data, sample = job()
    burnish = usr / "bin/burnish"
    run(burnish, "train", "model.onnx", data, "-o", "mine.onnx")
    run(burnish, "quantize", "mine.onnx", data, "-o", "small.onnx")
    assert sample in run(burnish, "run", "small.onnx", *["--text"] * (job in (texts, vectors)), sample)
    check_small_model(task, json.loads(run(burnish, "eval", "small.onnx", data, "--json"))["metrics"])


@every_job
def test_the_cmake_package(fine_tune, job):
    task, data, sample = job()
    log, answers = run(fine_tune, "model.onnx", data, sample).split(f"\n{sample}\n")
    assert answers
    check_small_model(task, {name: float(value) for name, value in re.findall(r" (\w+) (\S+)", log.splitlines()[-1])})


def test_a_project_that_asks_for_the_first_release_configures(usr):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(example CXX)", "find_package(burnish 0.1 REQUIRED)"]
    Path("CMakeLists.txt").write_text("\n".join([*lines, 'message(STATUS "found ${burnish_VERSION}")']))
    assert f"found {__version__}" in build("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={usr}")


def test_the_deb_has_the_notices_of_what_is_compiled_in(usr):
    assert {path.name for path in (usr / "share/doc/burnish/third-party").iterdir()} >= COMPILED_IN


@pytest.mark.parametrize("tag", ["cp311-cp311", "cp312-abi3"])
def test_a_wheel_has_a_description_and_its_licences(tag):
    (path,) = DIST.glob(f"burnish-{__version__}-{tag}-manylinux*.whl")
    information = zipfile.Path(path, f"burnish-{__version__}.dist-info/")
    metadata = message_from_bytes((information / "METADATA").read_bytes())
    assert "burnish train" in metadata.get_payload()
    licences = {
        Path(name).name: (information / "licenses" / name).read_text() for name in metadata.get_all("License-File")
    }
    assert licences.keys() >= COMPILED_IN | {"LICENSE", "nanobind", "robin_map", "protobuf", "tiff", "openssl"}
    assert "jbigkit" not in licences and all(licences.values())
