"""Photos with boxes, outlines and masks, and config.json. Photos are hard links to a few tiny files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from PIL import Image

import toy_detectors
from toys import declare, model_of

DETECT = "train detector.onnx data -o out.onnx --normalize unit"
SEGMENT = "train segmenter.onnx data -o out.onnx --normalize unit --task segment"
YOLO_BOX = "{} 0.481719 0.634028 0.290625 0.323278\n"
VOC_BOX = "<object><name>c{}</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>4</ymax></bndbox></object>\n"


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def link(sources: list[str], paths: Iterable[str]) -> None:
    folders = set()
    for index, path in enumerate(paths):
        if (folder := os.path.dirname(path)) not in folders:
            os.makedirs(folder, exist_ok=True)
            folders.add(folder)
        os.link(sources[index % len(sources)], path)


def write_photos(paths: Iterable[str]) -> None:
    """Also the two models."""
    onnx.save(toy_detectors.yolov8(toy_detectors.Builder()), "detector.onnx")
    ends = [declare("x", [1, 3, 16, 16])], [declare("y", [1, 5, 16, 16])]
    conv = helper.make_node("Conv", ["x", "w"], ["y"])
    Path("segmenter.onnx").write_bytes(model_of([conv], *ends, w=np.ones((5, 3, 1, 1), np.float32)))
    sources = [f"photo{level}.png" for level in range(100)]
    for level, source in enumerate(sources):
        Image.new("L", (8, 6), level).save(source)
    link(sources, paths)


def write_copies(text: str, paths: Iterable[str]) -> None:
    sources = [f"text{index}" for index in range(10)]
    for source in sources:
        write(source, text)
    link(sources, paths)


def write_coco(names: list[str], objects: Iterable[str], classes: int = 80, size: tuple[int, int] = (480, 640)) -> None:
    images = [{"id": i, "file_name": name, "height": size[0], "width": size[1]} for i, name in enumerate(names)]
    categories = [{"id": i, "name": f"c{i}"} for i in range(classes)]
    write("data/annotations/instances_train2017.json", json.dumps({"images": images, "categories": categories})[:-1])
    with open("data/annotations/instances_train2017.json", "a") as file:
        file.write(', "annotations": [')
        for i, fields in enumerate(objects):
            ids = f'"id": {i}, "image_id": {i % len(names)}, "category_id": {i % classes}'
            file.write(f'{"," if i else ""}{{{fields}, "bbox": [199.84, 200.46, 77.71, 70.88], {ids}}}')
        file.write("]}")


def polygon(corners: int) -> str:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    points = (240 + 100 * np.c_[np.cos(angles), np.sin(angles)]).round(2).ravel().tolist()
    return f'"segmentation": {json.dumps([points], separators=(",", ":"))}, "area": 2765.1486500000005, "iscrowd": 0'


def crowd(runs: int, height: int = 480, width: int = 640) -> str:
    return f'"segmentation": {json.dumps({"counts": [height * width // runs] * runs, "size": [height, width]})}'


def coco(scale: int) -> list[str]:
    """As COCO's training part of 2017: 450 MB."""
    names = [f"{i:012}.png" for i in range(118_000 * scale)]
    write_photos(f"data/train2017/{name}" for name in names)
    usual, crowded = polygon(26), crowd(600) + ', "iscrowd": 1'
    write_coco(names, (usual if i % 100 else crowded for i in range(860_000 * scale)))
    return [DETECT, SEGMENT]


def coco_boxes(scale: int) -> list[str]:
    """A million boxes, of as many classes as LVIS has."""
    names = [f"{i}.png" for i in range(10_000)]
    write_photos(f"data/train2017/{name}" for name in names)
    write_coco(names, ['"iscrowd": 0'] * 1_000_000 * scale, 1203 * scale)
    return [DETECT]


def coco_outline(scale: int) -> list[str]:
    """One polygon of 100,000 corners, and 100,000 runs."""
    write_photos(["data/train2017/0.png", "data/train2017/1.png"])
    write_coco(["0.png", "1.png"], [polygon(100_000 * scale), crowd(100_000 * scale, 1500, 2000)], 2, (1500, 2000))
    write("labels.txt", "background\nc0\nc1\nc2\nc3\n")
    return ["eval segmenter.onnx data --normalize unit --task segment --labels labels.txt"]


def coco_missing(scale: int) -> list[str]:
    """Every photo is missing."""
    write_photos(["data/train2017/other.png"])
    write_coco([f"{i}.png" for i in range(20_000 * scale)], ['"iscrowd": 0'] * 20_000 * scale)
    return [DETECT]


def coco_namesakes(scale: int) -> list[str]:
    """All photos have one name, and the file gives their paths on another machine."""
    count = 5000 * scale
    write_photos(f"data/images/{i}/frame.png" for i in range(count))
    write_coco([f"/videos/{i}/frame.png" for i in range(count)], ['"iscrowd": 0'] * count)
    return [DETECT]


def yolo(scale: int) -> list[str]:
    """20,000 photos with 7 boxes each, and 3,000 classes."""
    count = 20_000 * scale
    write_photos(f"data/images/train/{i}.png" for i in range(count))
    write_copies("".join(map(YOLO_BOX.format, range(7))), (f"data/labels/train/{i}.txt" for i in range(count)))
    write("data/data.yaml", "train: images/train\nnames:\n" + "".join(f"  {i}: c{i}\n" for i in range(3000 * scale)))
    return [DETECT]


def yolo_crowd(scale: int) -> list[str]:
    """100,000 boxes in one photo, and as many faulty lines for another."""
    write_photos(["data/images/0.png", "data/images/1.png"])
    write("data/labels/0.txt", YOLO_BOX.format(0) * 100_000 * scale)
    write("data/labels/1.txt", "x\n" * 100_000 * scale)
    return [DETECT]


def yolo_namesakes(scale: int) -> list[str]:
    """All photos have one name, in folders that are all named for training. Every tenth has no label file."""
    count = 5000 * scale
    write_photos(f"data/images/train_{i}/frame.png" for i in range(count))
    write_copies(YOLO_BOX.format(0), (f"data/labels/train_{i}/frame.txt" for i in range(count) if i % 10))
    return [DETECT]


def yolo_lists(scale: int) -> list[str]:
    """2,000 exports side by side, each with its own list."""
    count = 2000 * scale
    write_photos(f"data/{i}/obj/frame.png" for i in range(count))
    write_copies(YOLO_BOX.format(0), (f"data/{i}/obj/frame.txt" for i in range(count)))
    for i in range(count):
        write(f"data/{i}/train.txt", "data/obj/frame.png\n")
    return [DETECT]


def voc(scale: int) -> list[str]:
    """17,000 photos in a list, of which one has 100,000 boxes."""
    count = 17_000 * scale
    write_photos(f"data/JPEGImages/{i}.png" for i in range(count))
    usual = f"<annotation>{''.join(map(VOC_BOX.format, range(3)))}</annotation>"
    write_copies(usual, (f"data/Annotations/{i}.xml" for i in range(1, count)))
    write("data/Annotations/0.xml", f"<annotation>{VOC_BOX.format(0) * 100_000 * scale}</annotation>")
    write("data/ImageSets/Main/train.txt", "\n".join(map(str, range(count))))
    return [DETECT]


def write_masks(masks: np.ndarray, count: int) -> None:
    sources = [f"mask{i}.png" for i in range(len(masks))]
    for mask, source in zip(masks, sources, strict=True):
        Image.fromarray(mask).save(source)
    write_photos(f"data/images/{i}.png" for i in range(count))
    link(sources, (f"data/masks/{i}.png" for i in range(count)))


def mask_indices(scale: int) -> list[str]:
    """10,000 masks of 16 bits, with 3,000 classes in all, as ADE20K has."""
    classes = 3000 * scale
    write_masks(np.arange(classes, dtype=np.uint16).reshape(-1, 3, 4), 10_000 * scale)
    write("data/classes.txt", "".join(f"c{i}\n" for i in range(classes)))
    return [SEGMENT]


def mask_colors(scale: int) -> list[str]:
    """The same with colors."""
    colors = np.uint8([(i % 256, i // 256, 200) for i in range(3000 * scale)])
    write_masks(colors.reshape(-1, 3, 4, 3), 10_000 * scale)
    write("data/class_dict.csv", "".join(f"c{i},{r},{g},{b}\n" for i, (r, g, b) in enumerate(colors)))
    return [SEGMENT]


def config(scale: int) -> list[str]:
    """The classes of ImageNet-22k, and as many objects in a list."""
    names = [f"class_{i}" for i in range(21_843 * scale)]
    nodes = [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("MatMul", ["f", "w"], ["y"])]
    ends = [declare("x", [1, 3, 1, 1])], [declare("y", [1, len(names)])]
    Path("model.onnx").write_bytes(model_of(nodes, *ends, w=np.ones((3, len(names)), np.float32)))
    by_name = {name: index for index, name in enumerate(names)}
    settings = {"id2label": dict(enumerate(names)), "label2id": by_name, "layers": [{}] * len(names)}
    write("config.json", json.dumps(settings))
    Image.new("L", (8, 6)).save("photo.png")
    return ["run model.onnx photo.png --normalize unit"]


CASES = [
    coco,
    coco_boxes,
    coco_outline,
    coco_missing,
    coco_namesakes,
    yolo,
    yolo_crowd,
    yolo_namesakes,
    yolo_lists,
    voc,
    mask_indices,
    mask_colors,
    config,
]
