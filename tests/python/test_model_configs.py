"""Labels, size and normalization from config.json, preprocessor_config.json and other tools' metadata."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

import burnish
from toys import COLORS, classifier, command, command_json, declare, model_of, write_photos
from tuning import metadata

PIXEL = np.array([200, 120, 40])
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
IMAGENET = {"image_mean": MEAN.tolist(), "image_std": STD.tolist()}
NAMES = ["ant", "bee", "cat", "dog"]


def transformers_config(names=NAMES, **more):
    return {"architectures": ["ToyForImageClassification"], "id2label": dict(enumerate(names)), **more}


def write(folder=".", **files):
    for name, content in files.items():
        Path(folder, f"{name}.json").write_text(content if isinstance(content, str) else json.dumps(content))


def write_meter(metadata=None):
    """It takes any size, and gives the mean of each channel, then the height and the width."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Shape", ["x"], ["shape"], start=2),
        helper.make_node("Cast", ["shape"], ["sides"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["sides", "first"], ["row"]),
        helper.make_node("Concat", ["means", "row"], ["y"], axis=1),
    ]
    model = model_of(nodes, [declare("x", [1, 3, "h", "w"])], [declare("y", [1, 5])], first=np.int64([0]))
    proto = onnx.load_from_string(model)
    helper.set_model_props(proto, metadata or {})
    onnx.save(proto, "meter.onnx")


def measured(*options):
    command("run", "meter.onnx", "photo.png", "-o", "seen.npz", *options)
    return np.load("seen.npz")["y"].ravel()


def found(model="model.onnx"):
    result = command("inspect", model, "--json")
    return json.loads(result.stdout)["from_other_tools"], result.stderr


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    Path("model.onnx").write_bytes(classifier())
    Image.new("RGB", (20, 30), tuple(PIXEL)).save("photo.png")


@pytest.mark.parametrize(
    ("settings", "values", "size"),
    [
        ({**IMAGENET, "size": 9, "crop_pct": 0.875}, (PIXEL / 255 - MEAN) / STD, [9, 9]),
        ({"image_mean": 0.3, "image_std": 0.2, "size": {"height": 6, "width": 7}}, (PIXEL / 255 - 0.3) / 0.2, [6, 7]),
        ({**IMAGENET, "do_normalize": False, "size": {"shortest_edge": 8}}, PIXEL / 255, [8, 8]),
        ({**IMAGENET, "do_normalize": False, "do_rescale": False, "size": 9, "crop_size": 5}, PIXEL, [5, 5]),
        (
            {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40], "size": 9},
            (PIXEL - [120, 110, 100]) / [60, 50, 40],
            [9, 9],
        ),
        (
            {**IMAGENET, "include_top": True, "size": 9, "crop_size": 5, "do_center_crop": False},
            (PIXEL / 255 - MEAN) / STD / STD,
            [9, 9],
        ),
        (
            {**IMAGENET, "do_normalize": False, "rescale_factor": 1 / 127.5, "rescale_offset": True, "size": 9},
            PIXEL / 127.5 - 1,
            [9, 9],
        ),
        ({"do_resize": True, "do_flip_channel_order": True, "size": 9}, PIXEL[::-1] / 255, [9, 9]),
    ],
)
def test_a_preprocessor_config_says_what_reaches_the_model(settings, values, size):
    write_meter()
    write(preprocessor_config=settings)
    np.testing.assert_allclose(measured(), [*values, *size], rtol=1e-5)


@pytest.mark.parametrize(
    ("metadata", "values"),
    [
        ({"author": "Ultralytics"}, PIXEL / 255),
        ({"mean": str(MEAN.tolist()), "std": str(tuple(STD.tolist()))}, (PIXEL / 255 - MEAN) / STD),
        ({"Mean": "127.5", "Std": "128"}, (PIXEL - 127.5) / 128),
        ({"Image.NominalPixelRange": "Normalized_1_1"}, PIXEL / 127.5 - 1),
        ({"Image.NominalPixelRange": "NominalRange_0_255", "Image.BitmapPixelFormat": "Bgr8"}, PIXEL[::-1]),
        (
            {"model_info mean_values": "123.675 116.28 103.53", "model_info scale_values": "58.395 57.12 57.375"},
            (PIXEL / 255 - MEAN) / STD,
        ),
    ],
)
def test_other_tools_metadata_outweighs_the_files_and_options_outweigh_both(metadata, values):
    write_meter({"imgsz": "[6, 7]", **metadata})
    write(preprocessor_config={"image_mean": 0.1, "image_std": 0.1, "size": 9})
    np.testing.assert_allclose(measured(), [*values, 6, 7], rtol=1e-5)
    np.testing.assert_allclose(measured("--normalize", "raw", "--rgb", "--size", "4x5"), [*PIXEL, 4, 5], rtol=1e-5)


@pytest.mark.parametrize(
    "metadata",
    [
        {"mean": "0", "std": "1"},
        {"mean": "high", "std": "0.5"},
        {"mean": "0.5", "std": "0"},
        {"model_info mean_values": "103.53 116.28 123.675", "model_info scale_values": "1 1 1"},
    ],
)
def test_doubtful_metadata_gives_no_normalization(metadata):
    write_meter({"imgsz": "8", **metadata})
    assert "give --normalize" in command("run", "meter.onnx", "photo.png", status=1).stderr


def test_timms_config_is_found_one_folder_up():
    Path("onnx").mkdir()
    shutil.move("model.onnx", "onnx")
    settings = {"input_size": [3, 16, 16], "mean": [0.5] * 3, "std": [0.5] * 3, "num_classes": 1000}
    write(config={"architecture": "toy", "num_classes": 4, "label_names": NAMES, "pretrained_cfg": settings})
    write("onnx", config={"port": 80})
    plain = burnish.InferenceSession(classifier()).predict("photo.png", 4, normalize="signed", labels=NAMES)
    assert burnish.InferenceSession("onnx/model.onnx").predict("photo.png", 4) == plain
    assert found("onnx/model.onnx")[0]["labels_source"] == str(Path("config.json").resolve())


def test_a_pickled_session_keeps_what_the_files_said():
    write(config=transformers_config(), preprocessor_config={"image_mean": 0.3, "image_std": 0.2})
    session = burnish.InferenceSession("model.onnx")
    for name in ("config.json", "preprocessor_config.json"):
        Path(name).unlink()
    plain = burnish.InferenceSession(classifier()).predict("photo.png", 4, mean=[0.3], std=[0.2], labels=NAMES)
    assert pickle.loads(pickle.dumps(session)).predict("photo.png", 4) == plain


def test_eval_matches_folders_to_the_configs_names():
    write_photos(Path("photos"), each=2)
    names = ["red", "other", "blue", "green"]
    Path("names.txt").write_text("\n".join(names))
    expected = command_json("eval", "model.onnx", "photos", "--labels", "names.txt", "--normalize", "imagenet")
    write(config="\ufeff" + json.dumps(transformers_config(names)), preprocessor_config={**IMAGENET, "size": 16})
    assert command_json("eval", "model.onnx", "photos") == expected


def test_training_records_what_it_used_and_the_result_ignores_the_files():
    write_photos(Path("photos"), each=4)
    write(config=transformers_config(), preprocessor_config={"image_mean": 0.5, "image_std": 0.5})
    result = command_json("train", "model.onnx", "photos", "-o", "out.onnx", "--epochs", 1)
    assert (result["normalize"], result["labels"]) == ("signed", list(COLORS))
    assert json.loads(metadata("out.onnx")["burnish.preprocess"])["normalize"] == "signed"
    assert found("out.onnx") == ({}, "")

    np.savez("arrays.npz", x=np.random.default_rng(0).normal(size=(16, 3, 16, 16)), target=np.arange(16) % 4)
    command("train", "model.onnx", "arrays.npz", "-o", "same_head.onnx", "--epochs", 1)
    assert json.loads(metadata("same_head.onnx")["burnish.labels"]) == NAMES


def test_nothing_is_copied_into_the_model_and_a_new_head_loses_the_names():
    write(config=transformers_config(), preprocessor_config=IMAGENET)
    command("optimize", "model.onnx", "-o", "small.onnx")
    assert metadata("small.onnx") == {}
    assert burnish.InferenceSession("small.onnx").labels == NAMES
    burnish.Trainer("model.onnx", classes=4).export("fresh.onnx")
    assert burnish.InferenceSession("fresh.onnx").labels == []


def test_placeholders_are_no_names_and_a_model_without_its_head_takes_the_rest():
    for config in (
        transformers_config([f"LABEL_{index}" for index in range(4)]),
        transformers_config(NAMES[:3], hidden_sizes=[2, 4]),
    ):
        write(config=config, preprocessor_config=IMAGENET)
        values, warnings = found()
        assert ("labels" in values, values["mean"], warnings) == (False, MEAN.tolist(), "")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config": {"size": 3, "labels": NAMES, "mean": 1}}, ""),
        ({"config": "// settings\nport = 80"}, ""),
        ({"config": "[" * 100_000}, ""),
        ({"preprocessor_config": {"do_normalize": True, "sampling_rate": 16000}}, ""),
        ({"config": transformers_config(NAMES[:3]), "preprocessor_config": IMAGENET}, "3 classes, and this one 4"),
        ({"config": transformers_config(), "preprocessor_config": {**IMAGENET, "size": 224}}, "images of 224x224"),
        ({"config": transformers_config(num_channels=1)}, "takes 1 channels"),
        ({"config": json.dumps(transformers_config())[:-9]}, "line 1"),
        ({"config": transformers_config([1, 2, 3, 4])}, "must be string"),
        ({"config": '{"id2label": ' + "[" * 100_000}, "nested"),
        ({"preprocessor_config": {"image_mean": [0.5, 0.5], "image_std": 0.5}}, "one or three values"),
        ({"preprocessor_config": {**IMAGENET, "rescale_factor": 0}}, "one or three values"),
        ({"preprocessor_config": {**IMAGENET, "size": 1e30}}, "image size"),
    ],
)
def test_files_that_are_not_the_models_are_passed_over(files, cause):
    write(**files)
    values, warnings = found()
    assert values == {}
    assert (cause in warnings and warnings.count("passing over") == 1) if cause else warnings == ""


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["GPT2LMHeadModel"], "_num_labels": 1, "id2label": {"0": "LABEL_0"}, "n_embd": 8},
        {"architectures": ["GPT2Model"], "id2label": {"0": "LABEL_0"}, "n_embd": 11},
        {"architectures": ["LlamaForCausalLM"], "hidden_size": 8},
        {"architectures": ["BertForMaskedLM"], "hidden_size": 8},
        {"architectures": ["T5ForConditionalGeneration"], "d_model": 8},
    ],
    ids=lambda config: config["architectures"][0],
)
def test_a_language_model_has_no_classes_to_disagree_about(config):
    nodes = [helper.make_node("Identity", ["x"], ["logits"])]
    Path("model.onnx").write_bytes(model_of(nodes, [declare("x", ["n", "t", 11])], [declare("logits", ["n", "t", 11])]))
    write(config={"model_type": "toy", **config})
    assert found()[1] == ""
