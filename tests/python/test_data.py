"""Folders, IDX files and arrays, as people really have them."""

import gzip
import io
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from toys import COLORS, classifier, command, command_json, declare, line, model_of, write_photos

QUICK = ("-o", "out.onnx", "--epochs", 1, "--normalize", "unit")
TYPE_CODES = ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", "i8", "u8", "f2", ">f4", "f8", "longdouble"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(classifier())


def write(path, content=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def test_stray_and_broken_files_change_nothing():
    write_photos(Path("photos"))
    command("train", "model.onnx", "photos", *QUICK)
    clean = Path("out.onnx").read_bytes()

    image = Path("photos/red/0.png").read_bytes()
    for name in (".DS_Store", "red/Thumbs.db", "red/._0.png", "__MACOSX/red/0.png", "red/.ipynb_checkpoints/0.png"):
        write(f"photos/{name}", image)
    write("photos/blue/half.jpg", image[: len(image) // 2])
    write("photos/blue/empty.JPG")
    write("photos/blue/notes.txt", b"BMW, blue")
    write("photos/loose.png", image)
    Path("photos/unused").mkdir()
    Path("photos/green/gone.png").symlink_to("nowhere")
    Path("photos/green/up").symlink_to("..")
    Path("photos/green/self").symlink_to(".")
    log = command("train", "model.onnx", "photos", *QUICK).stderr
    assert Path("out.onnx").read_bytes() == clean
    for words in ("skipped 3 images", "half.jpg", "empty.JPG", "gone.png", "notes.txt", "loose.png", "unused"):
        assert words in log
    assert "Thumbs" not in log


def test_classes_are_folders_in_code_point_order_however_their_images_are_kept():
    names = ["Zebra", "a=b c", "test", "train", "é", "猫"]
    write_photos(Path("photos"), dict.fromkeys(reversed(names), COLORS["red"]), each=2)
    Path("photos/é/2021/june").mkdir(parents=True)
    Path("photos/é/0.png").rename("photos/é/2021/june/no ending")
    Path("photos/猫").rename("elsewhere")
    Path("photos/猫").symlink_to("../elsewhere")
    result = command_json("train", "model.onnx", "photos", *QUICK, "--val-fraction", 0)
    assert (result["labels"], result["train_samples"]) == (names, 12)


def test_parts_have_their_roles_and_classes_are_matched_by_name():
    write_photos(Path("photos/Train"))
    write_photos(Path("photos/test"), {"red": (230, 20, 50)}, each=5)
    without = command_json("train", "model.onnx", "photos", *QUICK)
    assert without["train_samples"] + without["validation"]["samples"] == 48

    write_photos(Path("photos/valid"), {"green": (30, 220, 40), "red": (210, 40, 30)}, each=3)
    result = command_json("train", "model.onnx", "photos", *QUICK)
    assert result["train_samples"] == 48
    assert result["validation"]["confusion"] == [[0, 0, 0], [0, 3, 0], [0, 0, 3]]
    assert command_json("eval", "out.onnx", "photos")["confusion"] == [[0, 0, 0], [0, 0, 0], [0, 0, 5]]

    Path("photos/test/red").rename("photos/test/pink")
    assert '"pink"' in command("eval", "out.onnx", "photos", status=1).stderr


def test_case_and_accents_count_only_between_classes_that_they_tell_apart():
    Path("names.txt").write_text("Caf\u00e9\nRose\nrose\nother")
    write_photos(Path("photos"), dict.fromkeys(["CAFE\u0301", "rose"], COLORS["red"]), each=2)
    arguments = ("eval", "model.onnx", "photos", "--normalize", "unit", "--labels", "names.txt")
    assert [sum(row) for row in command_json(*arguments)["confusion"]] == [2, 0, 2, 0]

    Path("photos/rose").rename("photos/ROSE")
    assert '"ROSE"' in command(*arguments, status=1).stderr


def test_doubtful_data_is_pointed_out():
    write_photos(Path("photos"), {"blue": COLORS["blue"]}, each=20)
    write_photos(Path("photos"), {"red": COLORS["red"]}, each=3)
    write("val/red/copy.png", Path("photos/red/1.png").read_bytes())
    result = command("train", "model.onnx", "photos", "--val", "val", *QUICK)
    for words in ("tiny classes", "red (3)", "lopsided", "val/red/copy.png = photos/red/1.png"):
        assert words in result.stderr
    assert "too good" in result.stdout


def test_the_split_keeps_copies_of_a_file_together():
    write_photos(Path("photos"), each=10)
    for folder in Path("photos").iterdir():
        shutil.copytree(folder, "copies")
        Path("copies").rename(folder / "copies")
    result = command("train", "model.onnx", "photos", *QUICK)
    assert "12 validation samples" in result.stdout
    assert "both training and validation" not in result.stderr


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["a/notes.txt"], "holds no images"),
        (["1.png", "2.png"], "one folder for each class"),
        (["train/1.png", "val/2.png"], "one folder for each class"),
        (["a/1.png", "a/2.png"], "only the class"),
        (["test/a/1.png", "test/b/2.png"], "no part to train on"),
    ],
)
def test_unusable_folders_are_refused(files, cause):
    image = io.BytesIO()
    Image.new("RGB", (4, 4)).save(image, "PNG")
    for name in files:
        write(f"photos/{name}", image.getvalue() if name.endswith("png") else b"words")
    assert cause in command("train", "model.onnx", "photos", *QUICK, status=1).stderr
    assert not Path("out.onnx").exists()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def test_idx_files_gzipped_or_not():
    classes = np.arange(40) % 2
    images = np.random.default_rng(0).integers(0, 50, (40, 8, 8)) + 200 * classes[:, None, None]
    write("digits/train-images-idx3-ubyte.gz", gzip.compress(idx(images)))
    write("digits/train-labels-idx1-ubyte", idx(classes))
    write("digits/t10k-images.idx3-ubyte", idx(images[:7]))
    write("digits/t10k-labels.idx1-ubyte.gz", gzip.compress(idx(classes[:7])))
    result = command_json("train", "model.onnx", "digits", *QUICK)
    assert (result["labels"], result["train_samples"]) == (["0", "1"], 32)
    assert command_json("eval", "out.onnx", "digits")["confusion"] == [[4, 0], [0, 3]]

    write("digits/train-labels-idx1-ubyte", idx(1 - classes))  # as many classes as the model has, but other ones
    assert command_json("train", "out.onnx", "digits", *QUICK, "--lr", 0)["validation"]["accuracy"] == 1

    write("digits/train-images-idx3-ubyte.gz", gzip.compress(idx(images))[:-5])
    assert "cut off" in command("train", "model.onnx", "digits", *QUICK, status=1).stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_of_every_type_and_order(save):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {f"x{i}": values.astype(code, order="CF"[i % 2]) for i, code in enumerate(TYPE_CODES)}
    types = {name: np.dtype(float if a.itemsize > 8 else a.dtype.name) for name, a in arrays.items()}
    nodes = [helper.make_node("Identity", [name], [f"same {name}"]) for name in arrays]
    ends = [
        [declare(prefix + name, [2, 3, 4], helper.np_dtype_to_tensor_dtype(kind)) for name, kind in types.items()]
        for prefix in ("", "same ")
    ]
    write("same.onnx", model_of(nodes, *ends))
    save("in.npz", **arrays)
    command("run", "same.onnx", "in.npz", "-o", "out.npz")
    with np.load("out.npz") as written:
        for name, array in arrays.items():
            np.testing.assert_array_equal(written[f"same {name}"], array.astype(types[name]), strict=True)


ONES = np.ones((4, 1))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": ONES, "target": ONES}, 'no array "x" (it has: X, target)'),
        ({"x": ONES, "y": ONES}, 'no array "target"'),
        ({"x": ONES, "target": ONES[:3]}, "for 3 targets"),
        ({"x": np.ones((4, 2)), "target": ONES}, "needs [4, 1]"),
        ({"x": ONES * [[1], [1], [np.nan], [1]], "target": ONES}, "nan in sample 2"),
        ({"x": ONES.astype(object), "target": ONES}, "pickled"),
        ({"x": ONES.astype(str), "target": ONES}, "no numbers"),
        ({"x": ONES, "target": np.full((4, 2), "a")}, "give one for each sample"),
        ({"x": ONES[:0], "target": ONES[:0]}, "a target for each sample"),
    ],
)
def test_unusable_arrays_are_refused(arrays, cause):
    write("line.onnx", line())
    np.savez("data.npz", **arrays)
    assert cause in command("train", "line.onnx", "data.npz", "-o", "out.onnx", status=1).stderr


def test_values_are_not_silently_truncated():
    nodes = [helper.make_node("Gather", ["table", "x"], ["y"])]
    table = np.ones((3, 1), np.float32)
    write(
        "table.onnx", model_of(nodes, [declare("x", ["n"], TensorProto.INT64)], [declare("y", ["n", 1])], table=table)
    )
    np.savez("data.npz", x=[0.0, 2.0], target=[1.5, 1.5], unused=np.array(["words"]))
    assert command_json("eval", "table.onnx", "data.npz")["loss"] == 0.25
    np.savez("data.npz", x=[0.0, 1.5], target=[1.5, 1.5])
    assert "1.5 in sample 1" in command("eval", "table.onnx", "data.npz", status=1).stderr


def test_a_header_that_claims_terabytes_is_refused():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**38, 1)})
    with zipfile.ZipFile("data.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    write("line.onnx", line())
    assert "cut off" in command("eval", "line.onnx", "data.npz", status=1).stderr


def test_parts_under_unknown_names_do_not_pass_for_classes_unremarked():
    write_photos(Path("photos/seg_train"), each=4)
    write_photos(Path("photos/others"), {"red": COLORS["red"]}, each=4)
    assert "rename them to train, val and test" in command("train", "model.onnx", "photos", *QUICK).stderr
    write_photos(Path("vehicles"), {"train_car": (200, 0, 0), "bus": (0, 0, 200)}, each=4)
    assert "rename them" not in command("train", "model.onnx", "vehicles", *QUICK).stderr


def test_idx_files_further_down_are_pointed_out():
    write("data/MNIST/raw/train-images-idx3-ubyte", bytes(20))
    assert "data/MNIST/raw/train-images" in command("train", "model.onnx", "data", *QUICK, status=1).stderr
