"""Annotations and configs, at their limits and in awkward shapes, within the caps of test_limits."""

import json
from pathlib import Path

import onnx
import pytest

from test_limits import refusal
from test_table_limits import PHOTO, hollow, toy_segmenter, within_caps
from toy_detectors import FAMILIES, Builder
from toys import classifier

DETECT = ("eval", "boxes.onnx", "data", "--normalize", "unit")
SEGMENT = ("eval", "masks.onnx", "data", "--normalize", "unit", "--task", "segment")
BOX = "0 0.5 0.5 0.5 0.5\n"
VOC_BOX = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>2</xmax><ymax>2</ymax></bndbox>"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(FAMILIES["yolov8"](Builder()), "boxes.onnx")
    Path("masks.onnx").write_bytes(toy_segmenter())
    write("images/0.pgm", PHOTO)


def write(name, content):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_coco(*objects, classes=8, **image):
    categories = [{"id": i, "name": f"c{i}"} for i in range(classes)]
    objects = [{"image_id": 0, "category_id": 0} | one for one in objects]
    images = [{"id": 0, "file_name": "0.pgm"} | image]
    return write("train.json", json.dumps({"images": images, "annotations": objects, "categories": categories}))


def aliases(depth):
    """Expanded, the last one would have 10^depth entries."""
    return "a0: &a0 cat\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(depth))


YAML = {
    "aliases as names": (aliases(12) + "train: images\nnames: *a12", "a name or a path is expected"),
    "aliases as paths": (aliases(12) + "train: *a12\nnames: [cat]", "a name or a path is expected"),
    "an alias of itself": ("train: images\nnames: &a [*a]", "a name or a path is expected"),
    "merged keys": ("a: &a {names: [cat]}\n<<: *a\ntrain: images", "cannot be merged"),
    "nesting": ("names: " + "[" * 100_000, "nested too deep"),
    "a long name": (f"train: images\nnames: [{'a' * 4097}]", "up to 4096 bytes"),
    "many paths": (f"train: [{'images, ' * 4097}]\nnames: [cat]", "over 4,096 paths"),
    "size": ("names: [cat]\n" + "#" * (4 << 20), "limit of 4 MB"),
}


@pytest.mark.parametrize("case", YAML)
def test_a_yaml_past_a_limit(case):
    write("labels/0.txt", BOX)
    write("data.yaml", YAML[case][0])
    assert YAML[case][1] in refusal(*DETECT)


def test_aliases_that_nothing_reads_cost_nothing():
    write("labels/0.txt", BOX)
    write("data.yaml", aliases(12) + "train: images\n" + "names: *a12\n" * 5000 + "names: [a, b, c, d, e, f, g, h]")
    assert within_caps(*DETECT)["samples"] == 1


def test_entities_and_nesting_in_xml_cost_nothing():
    entities = "".join(f'<!ENTITY a{i + 1} "{f"&a{i};" * 10}">' for i in range(12))
    notes = "<note>" * 200_000 + "&a12;" + "</note>" * 200_000
    body = f"<annotation>{notes}<object><name>0</name>{VOC_BOX}</object></annotation>"
    write("Annotations/0.xml", f'<!DOCTYPE annotation [<!ENTITY a0 "x">{entities}]>{body}')
    assert within_caps(*DETECT)["samples"] == 1


def test_faulty_lines_are_counted_and_not_kept():
    write("labels/0.txt", "0 0.5 0.5 0 0\n" * 300_000)
    assert "and 299997 more" in refusal(*DETECT).replace(",", "")


def test_too_many_classes():
    write_coco({"bbox": [0, 0, 2, 2]}, classes=32_768)
    assert "over 32767 classes" in refusal(*DETECT)


def test_a_list_of_too_many_classes():
    write("labels/0.txt", BOX)
    write("classes.txt", "a\n" * 4_000_000)
    assert "over 32767 lines" in refusal(*DETECT)


def test_a_tangled_outline():
    write("images/0.pgm", b"P5 4000 2 255 " + bytes(8000))
    write_coco({"segmentation": [[0, 0, 4000, 2] * 3000]})
    assert "16 million columns" in refusal(*SEGMENT)


def test_run_lengths_for_a_huge_mask():
    write_coco({"segmentation": {"size": [10**6, 10**6], "counts": [0, 10**12]}})
    assert "no object" in refusal(*SEGMENT)


def test_nesting_in_coco_is_passed_over():
    file = write_coco({"bbox": [0, 0, 2, 2], "note": "here"})
    file.write_text(file.read_text().replace('"here"', "[" * 10**6 + "]" * 10**6))
    assert within_caps(*DETECT)["samples"] == 1


def test_a_photo_without_labels_does_not_take_those_of_its_namesake():
    for video in range(40):
        write(f"images/train_{video}/frame.pgm", PHOTO[:-1] + bytes([video]))
        if video % 4:
            write(f"labels/train_{video}/frame.txt", BOX)
    assert within_caps(*DETECT)["classes"][0]["samples"] == 30


def test_copies_of_a_photo_share_a_flat_folder_of_labels():
    write("labels/0.txt", BOX)
    write("labels/1.txt", BOX)
    for name in ("1", "train/0", "val/1"):
        write(f"images/{name}.pgm", PHOTO)
    result = within_caps(*DETECT)
    assert result["samples"] == result["classes"][0]["samples"] == 1


def test_settings_that_are_named_like_a_part_are_none():
    write("labels/0.txt", BOX)
    write("data.yaml", "train: images\ntraining:\n  epochs: 100\nnames: [a, b, c, d, e, f, g, h]")
    assert within_caps(*DETECT)["samples"] == 1


@pytest.mark.parametrize("lists", [".", "splits"])
def test_each_of_several_exports_has_its_own_list(lists):
    for video in range(3):
        for frame in "ab":
            write(f"{video}/obj/{frame}.pgm", PHOTO[:-2] + f"{video}{frame}".encode())
            write(f"{video}/obj/{frame}.txt", BOX)
        write(f"{video}/{lists}/train.txt", "data/obj/a.pgm\n")
        write(f"{video}/{lists}/val.txt", "data/obj/b.pgm\n")
    assert within_caps(*DETECT)["samples"] == 3


def test_a_coco_photo_may_have_only_its_url():
    write_coco({"bbox": [0, 0, 2, 2]}, file_name="", coco_url="http://example.invalid/images/0.pgm")
    assert within_caps(*DETECT)["samples"] == 1


@pytest.mark.parametrize("content", ["[" * 10**6, '{"layers": [' + "{}," * 300_000 + "{}]}", None], ids=range(3))
def test_an_awkward_config_is_passed_over(content):
    Path("model.onnx").write_bytes(classifier())
    Path("config.json").write_text(content) if content else hollow("config.json", 1 << 40)
    assert len(within_caps("run", "model.onnx", "data/images/0.pgm", "--normalize", "unit")) == 1


def test_a_count_in_a_config_may_be_any_number():
    Path("model.onnx").write_bytes(classifier())
    Path("config.json").write_text('{"architecture": "toy", "num_classes": 1e46, "label_names": null}')
    assert len(within_caps("run", "model.onnx", "data/images/0.pgm", "--normalize", "unit")) == 1
