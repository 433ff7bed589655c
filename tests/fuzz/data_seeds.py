"""Small data sets in every layout, as the first inputs of the fuzzers that read data."""

import io
import json
import zipfile
from collections.abc import Iterator

import numpy as np
from PIL import Image

import image_files

Folder = dict[str, str | bytes]

GRID = np.arange(24, dtype=np.uint8).reshape(4, 6)
COLORS = np.uint8([[0, 0, 0], [200, 0, 0], [0, 90, 200]])[GRID % 3]


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def packed(folder: Folder) -> bytes:
    """As packed_folder.h describes it."""
    return b"".join(f"\n==> {name}\n".encode() + as_bytes(content) for name, content in folder.items())


def photos(*names: str) -> Folder:
    return dict.fromkeys(names, "")


def encoded(pixels: np.ndarray, kind: str = "PNG", mode: str | None = None, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def tables() -> Iterator[Folder]:
    pictures = photos("images/1.jpg", "images/2.png", "images/deep/3.jpg")
    for table in (
        "a,b,price\n1,2.5,3\n4,5e-1,NA\n7,8,9\nTotal,,12\n",
        'Sales\n\n"a";"b";"label"\r\n1,5;1.234,5;yes\r\n2;-3;no\r\n',
        'sep=;\n"x";"y";"class"\n"1";0.5;true;2\n"2";1;false;0\n',
        ',text,category,split\n0,a a,card,train\n1,"say ""a"",\n a",Card ,val\n2,a é,cash,train\n',
        "first\tsecond\tscore\na a\ta\t0.5\nwho is a\twhat a\t4\n",
        "question,answer\nwhat is a,it is a a\nwho is a,a is\n",
        'text,tags\na a,"[\'x\', \'y\']"\na b,[]\na c,"[""y""]"\n',
        "text,x,y,z\na a a,0,1,1\nb a,1,0,0\nc a,0,0,1\n",
    ):
        yield {"train.csv": table}
        yield {"train.tsv": table.encode("utf-16"), "val.csv": table.encode("utf-8-sig")}
    for table in (
        "image,label\n1.jpg,cat\n2.png,dog\n3.jpg,cat\n",
        "id,tags\n1,cat dog\n2,dog\n3,cat|bird\n",
        "C:\\photos\\images\\1.jpg,0.5,2\nimages/2.png,1.5,3\n",
    ):
        yield {"train.csv": table, "test.csv": table} | pictures
    rows = [{"text": "a a", "label": 1, "more": {"b": [1]}}, {"label": 0, "text": "a \u00e9", "other": None}]
    lists = [{"file_name": "1.jpg", "labels": [0, 2]}, {"file_name": "2.png", "labels": ["cat"]}]
    for lines in (rows, lists, [{"x": [1, 2.5], "target": True}, {"x": [3, 4], "target": False}]):
        yield {"train.jsonl": "\n".join(map(json.dumps, lines))} | pictures


def yolo() -> Iterator[Folder]:
    boxes, polygons = "0 0.5 0.5 0.4 0.6\n1 0,3 0,4 0,2 0,2 0.9\n", "1 0.1 0.1 0.9 0.2 0.5 0.9\n0 0 0 1 0 1 1 0 1\n"
    for labels in (boxes, polygons):
        files = photos("images/train/1.jpg", "images/train/2.jpg", "images/val/3.jpg")
        files |= {"labels/train/1.txt": labels, "labels/val/3.txt": labels}
        for yaml in (
            "path: ../sets/data\ntrain: images/train\nval: images/val # few\nnames:\n  0: cat\n  1: 'dog'\n",
            "train: [list.txt, images/val]\nval: &a ../images/val\ntest: *a\nnc: 2\nnames: [cat, dog]\n",
            "train:\n  - C:\\data\\images\\train\nkpt_shape: [1, 2]\nnames: obj.names\ndownload: |\n  no\n",
        ):
            yield files | {"data.yaml": yaml, "list.txt": "./images/train/1.jpg\n", "obj.names": "cat\ndog\n"}
        lists = {"train.txt": "data/obj/1.jpg\n", "valid.txt": "2\n", "classes.txt": "0: cat\n1: dog\n"}
        yield photos("obj/1.jpg", "obj/2.jpg") | {"obj/1.txt": labels, "obj/2.txt": labels.encode("utf-16")} | lists


def coco() -> Iterator[Folder]:
    images = [{"id": 1, "file_name": "1.jpg", "width": 6, "height": 4}, {"id": "b", "file_name": "x/2.jpg"}]
    categories = [
        {"id": 0, "name": "pets"},
        {"id": 3, "name": "cat", "supercategory": "pets"},
        {"id": 7, "name": "dog"},
    ]
    for more in (
        {"bbox": [1, 1, 3, 2], "area": 6, "iscrowd": 0},
        {"segmentation": [[0, 0, 5, 0.5, 3, 4], [1, 1, 2, 1, 2, 2, 1, 2]]},
        {"bbox": ["1", "1", 3, 2], "iscrowd": 1, "segmentation": {"size": [4, 6], "counts": [5, 2, 2, 2, 13]}},
        {"segmentation": {"counts": "5220;", "size": [4, 6]}, "keypoints": [1, 2, 2]},
    ):
        objects = [{"id": 1, "image_id": 1, "category_id": 3} | more, {"image_id": "b", "category_id": 7} | more]
        file = json.dumps({"info": {"a": [1]}, "images": images, "annotations": objects, "categories": categories})
        yield photos("train2017/1.jpg", "train2017/2.jpg") | {"annotations/instances_train2017.json": file}
        yield photos("train/1.jpg", "valid/2.jpg") | {"train/_annotations.coco.json": file, "valid/a.json": file}


def voc() -> Iterator[Folder]:
    box = "<bndbox><xmin>1</xmin><ymin>0.5</ymin><xmax>5</xmax><ymax>3</ymax></bndbox>"
    for start, (width, height) in (
        ("", (6, 4)),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', (12, 8)),
        ('<!DOCTYPE annotation [<!ENTITY a "cat">]><!-- a -->', (4, 6)),
    ):
        file = (
            f"{start}<annotation><filename>1.jpg</filename><size><width>{width}</width><height>{height}</height></size>"
            f"<object><name>cat &amp; &a;</name><difficult>1</difficult>{box}</object>"
            f"<object><name><![CDATA[dog]]></name><part><name>leg</name>{box}</part>{box}</object></annotation>"
        )
        files = photos("JPEGImages/1.jpg", "JPEGImages/2.jpg") | {"Annotations/1.xml": file, "Annotations/2.xml": file}
        yield files | {"ImageSets/Main/trainval.txt": "1\n2\n", "ImageSets/Main/val.txt": "2  1\n"}
        yield photos("train/1.jpg", "test/2.jpg") | {"train/1.xml": file, "test/2.xml": file.encode("utf-16")}


def masks() -> Iterator[Folder]:
    """A PNM has no checksum, so its pixels can be mutated."""
    for mask in (
        encoded(GRID % 3, "PPM"),
        encoded(GRID % 2 * 255, "PPM"),
        encoded(GRID % 3 * 70 + 1, "PPM"),
        encoded(COLORS, "PPM"),
        encoded(COLORS, mode="P", transparency=0),
        encoded(GRID.astype(np.uint16) * 20),
        encoded(GRID.T % 2 * 255, "JPEG"),
    ):
        files = photos("images/train/1.jpg", "images/val/2.jpg") | {"masks/train/1.png": mask, "masks/val/2.png": mask}
        yield photos("train/1.jpg", "train/2.jpg") | {"train/1_mask.png": mask, "train/2_mask.png": encoded(GRID % 3)}
        yield files | {"classes.txt": "sky\nroad\ncar\n"}
        yield files | {"class_dict.csv": "name,r,g,b\nvoid,0,0,0\nroad,200,0,0\nsky,#005ac8\n"}
        yield files | {"labelmap.txt": "# label:color\nbackground:0,0,0::\nroad:200,0,0::\n"}
        yield files | {"_classes.csv": "Pixel Value, Class\n0, background\n2, car\n"}


def archives() -> Iterator[bytes]:
    classes = photos("set/seg_train/cat/1.jpg", "set/seg_train/dog/2.jpg", "set/test/cat/3.jpg", "__MACOSX/._1.jpg")
    folders = [classes, photos("a\\1.jpg", "../b/2.jpg", "/é/3.jpg"), list(tables())[16]]
    for index, folder in enumerate([*folders, *(next(kind()) for kind in (yolo, coco, voc, masks))] * 3):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in folder.items():
                entry = zipfile.ZipInfo(name)
                entry.compress_type = zipfile.ZIP_DEFLATED if index % 2 else zipfile.ZIP_STORED
                with archive.open(entry, "w", force_zip64=index % 3 == 0) as target:
                    target.write(as_bytes(content) or encoded(GRID, "PPM"))
        yield file.getvalue()


def images() -> Iterator[bytes]:
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind in ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM"):
        yield from (encoded(COLORS, kind, mode) for mode in ("RGB", "L", "1"))
        yield encoded(COLORS, kind, exif=exif)
        yield encoded(COLORS, kind, xmp=b'<x tiff:Orientation="8"/>')
    yield from (encoded(COLORS, "TIFF", mode, compression="tiff_lzw") for mode in ("RGBA", "P", "CMYK", "F", "I;16"))
    yield from (encoded(COLORS, "JPEG", "CMYK"), encoded(COLORS, "JPEG", progressive=True), encoded(COLORS, mode="P"))
    yield from (b"P1\n# a\n2 2\n0110", b"P2 2 1 1000\n0 999", b"P3 1 1 255 1 2 3", b"P5 1 2 4095 \x01abc")
    yield image_files.deep_png(COLORS.astype(np.uint16) * 9)
    yield image_files.webp_animation((8, 8), (2, 2), (6, 4), encoded(COLORS, "WEBP", lossless=True))
    for options in ({"bits": 4}, {"tile": 16}, {"planar": True, "order": ">"}, {"tags": {274: [5]}}):
        yield from (image_files.tiff(COLORS.astype(dtype), 2, **options) for dtype in (np.uint8, np.uint16))


def configs() -> Iterator[Folder]:
    names, triple = ["ant", "bee", "cat"], [0.4, 0.5, 0.6]
    transformers = {"architectures": ["ToyForImageClassification"], "id2label": dict(enumerate(names))}
    timm = {"input_size": [3, 16, 16], "mean": triple, "std": triple, "num_classes": 3}
    for files in (
        {"config": transformers, "preprocessor_config": {"image_mean": triple, "image_std": 0.2, "size": 9}},
        {"preprocessor_config": {"do_rescale": False, "size": {"height": 6, "width": 7}, "crop_size": 5}},
        {"preprocessor_config": {"rescale_factor": 0.01, "rescale_offset": True, "size": {"shortest_edge": 8}}},
        {"preprocessor_config": {"do_normalize": False, "include_top": True, "do_flip_channel_order": True}},
        {"config": {"architecture": "toy", "num_classes": 3, "label_names": names, "pretrained_cfg": timm}},
        {"1_Pooling/config": {"pooling_mode_cls_token": True}},
    ):
        yield {f"{name}.json": json.dumps(content) for name, content in files.items()}
    record = {"normalize": "custom", "mean": triple, "std": triple, "bgr": True, "size": [6, 7], "range": [0, 999]}
    for metadata in (
        {"author": "Ultralytics", "imgsz": "[6, 7]", "names": "{0: 'ant', 1: \"b'\\xe9\", 2: 'cat'}", "nc": "3"},
        {"mean": str(triple), "std": "128", "label2id": json.dumps(dict(zip(names, range(3), strict=True)))},
        {"Image.NominalPixelRange": "Normalized_1_1", "Image.BitmapPixelFormat": "Bgr8", "labels": "ant,bee,cat"},
        {"model_info mean_values": "123 116 103", "model_info scale_values": "58", "model_info labels": "a b_c d"},
        {"burnish.preprocess": json.dumps(record | {"resize": "letterbox", "pad": 9}), "burnish.labels": '["a", "b"]'},
        {"burnish.preprocess": '{"max_length": 9, "pooling": "cls", "pairs": true}', "burnish.trained_on": "AAEC gAAA"},
        {"burnish.columns": '{"input": ["a"], "target": ["b"], "multilabel": true}'},
    ):
        yield {f"metadata/{key}": value for key, value in metadata.items()} | {"labels.txt": "x\r\ny z\n\n"}


FOLDERS = {"table": tables, "yolo": yolo, "coco": coco, "voc": voc, "masks": masks, "config": configs}
KINDS = {name: lambda folders=folders: map(packed, folders()) for name, folders in FOLDERS.items()}
KINDS |= {"zip": archives, "image": images}
