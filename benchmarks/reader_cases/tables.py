"""Tables, zip archives, tokenizers and arrays. The sizes are those at scale 1."""

import json
import random
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import helper

import toy_encoders
from toys import classifier, declare, model_of
from tuning import perceptron

TRAIN = "train model.onnx {} -o out.onnx"
EVAL = "eval model.onnx {}"
RUN = "run model.onnx {} -o out.csv"
QUANTIZE = "quantize model.onnx {} -o out.onnx"
MILLION = 1_000_000


def commands(data: str, *lines: str) -> list[str]:
    return [line.format(data) for line in lines]


def write_lines(path: str, header: str, count: int, line: Callable[[int], str]) -> None:
    with Path(path).open("w", encoding="utf-8") as file:
        file.write(header and header + "\n")
        file.writelines(line(i) + "\n" for i in range(count))


def text_writer() -> Callable[[int], str]:
    """Also writes a model that costs next to nothing. The texts all differ, and have about 80 bytes and 17 tokens."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("ReduceMean", ["words"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("Gemm", ["mean", "w", "b"], ["logits"]),
    ]
    inputs = [declare(name, ["n", "length"], 7) for name in ("input_ids", "attention_mask")]
    rng = np.random.default_rng(0)
    shapes = {"table": (len(toy_encoders.WORDS), 8), "w": (8, 3), "b": (3,)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    Path("model.onnx").write_bytes(model_of(nodes, inputs, [declare("logits", ["n", 3])], **weights))
    Path("tokenizer.json").write_text(toy_encoders.tokenizer())
    halves = [" ".join(rng.choice(toy_encoders.WORDS[4:28], 7)) for _ in range(5000)]
    return lambda i: f"{halves[i % 5000]} {halves[(i + i // 5000) % 5000]}"


def number_writer(width: int) -> Callable[[int], str]:
    """Also writes a model."""
    Path("model.onnx").write_bytes(perceptron(width, 3, hidden=4))
    rests = [",".join(f"{x:.5f}" for x in row) for row in np.random.default_rng(0).normal(size=(11, width - 1))]
    return lambda i: f"{i}.5,{rests[i % 11]}"


def column_names(width: int) -> str:
    return ",".join(f"x{i}" for i in range(width))


def photo(i: int) -> bytes:
    return b"P5 4 4 255 " + i.to_bytes(16, "little")


def texts(scale: int) -> list[str]:
    """A million rows."""
    text = text_writer()
    write_lines("data.csv", "text,label", scale * MILLION, lambda i: f"{text(i)},{'abc'[i % 3]}")
    return commands("data.csv", TRAIN, EVAL, RUN, QUANTIZE)


def text_pairs(scale: int) -> list[str]:
    """300,000 objects of JSON Lines, in which each text is in two pairs."""
    text = text_writer()
    row = '{{"premise": "{}", "hypothesis": "{}", "label": "{}"}}'
    write_lines("data.jsonl", "", scale * 300_000, lambda i: row.format(text(i // 2), text(i + 1), "abc"[i % 3]))
    return commands("data.jsonl", TRAIN)


def numbers(scale: int) -> list[str]:
    """A million rows of eight numbers and a class."""
    row = number_writer(8)
    write_lines("data.csv", column_names(8) + ",label", scale * MILLION, lambda i: f"{row(i)},{i % 3}")
    return commands("data.csv", TRAIN, EVAL, RUN, QUANTIZE)


def quantities(scale: int) -> list[str]:
    """300,000 rows whose targets all differ, and of which every other one is skipped."""
    row = number_writer(2)
    write_lines("data.csv", "a,b,target", scale * 300_000, lambda i: f"{row(i)},{i / 8 if i % 2 else ''}")
    return commands("data.csv", TRAIN)


def photo_names(scale: int) -> list[str]:
    """100,000 rows that name a thousand photos by their stems."""
    Path("model.onnx").write_bytes(classifier())
    Path("images").mkdir()
    for i in range(1000):
        Path(f"images/p{i}.pgm").write_bytes(photo(i))
    write_lines("data.csv", "image,label", scale * 100_000, lambda i: f"p{i % 1000},{'abcd'[i % 4]}")
    return commands("data.csv --normalize unit", TRAIN)


def zip_archive(scale: int) -> list[str]:
    """130,000 photos in a thousand classes: ten times that is ImageNet. Either needs zip64."""
    Path("model.onnx").write_bytes(classifier())
    with zipfile.ZipFile("data.zip", "w") as archive:
        for i in range(scale * 130_000):
            archive.writestr(zipfile.ZipInfo(f"set/train/n{i % 1000:08}/n{i % 1000:08}_{i}.pgm"), photo(i))
    return commands("data.zip --normalize unit", TRAIN)


def deep_folders(scale: int) -> list[str]:
    """5,000 photos in an archive, each below three folders of its own."""
    Path("model.onnx").write_bytes(classifier())
    with zipfile.ZipFile("data.zip", "w") as archive:
        for i in range(5000):
            archive.writestr(f"{'ab'[i % 2]}/{f'{i}/' * 3 * scale}photo.pgm", photo(i))
    return commands("data.zip --normalize unit", TRAIN)


def many_columns(scale: int) -> list[str]:
    """100,000 columns, which the validation table is matched to by name."""
    width = scale * 100_000
    row = number_writer(width)
    write_lines("data.csv", column_names(width) + ",label", 6, lambda i: f"{row(i)},{i % 3}")
    return commands("data.csv --val data.csv", TRAIN)


def many_classes(scale: int) -> list[str]:
    """100,000 rows, each with a class of its own."""
    row = number_writer(2)
    write_lines("data.csv", "a,b,label", scale * 100_000, lambda i: f"{row(i)},kind_{i}_a")
    return commands("data.csv", TRAIN)


def duplicates(scale: int) -> list[str]:
    """100,000 copies of two texts, which are the validation table too."""
    text = text_writer()
    write_lines("data.csv", "text,label", scale * 100_000, lambda i: f"{text(i % 2)},{'ab'[i % 2]}")
    return commands("data.csv", TRAIN, TRAIN + " --val data.csv")


def huge_cell(scale: int) -> list[str]:
    """One text of 8 MB, with line breaks."""
    text = text_writer()
    cells = {50: '"' + (text(0) + "\n") * scale * 100_000 + '"'}
    write_lines("data.csv", "text,label", 100, lambda i: f"{cells.get(i, text(i))},{'abc'[i % 3]}")
    return commands("data.csv", TRAIN)


def unclosed_quote(scale: int) -> list[str]:
    """It opens the first of 200,000 rows."""
    text = text_writer()
    write_lines("data.csv", 'text,label\n"oops,a', scale * 200_000, lambda i: f"{text(i)},{'abc'[i % 3]}")
    return commands("data.csv", TRAIN)


def deep_json(scale: int) -> list[str]:
    """A label inside a million lists."""
    text, depth = text_writer(), scale * MILLION
    labels = {7: "[" * depth + '"a"' + "]" * depth}
    write_lines("data.jsonl", "", 99, lambda i: f'{{"text": "{text(i)}", "label": {labels.get(i, i % 3)}}}')
    return commands("data.jsonl", TRAIN)


def scattered_keys(scale: int) -> list[str]:
    """100,000 objects, each with a key of its own."""
    text_writer()
    write_lines("data.jsonl", "", scale * 100_000, lambda i: f'{{"key{i}": 1}}')
    return commands("data.jsonl", TRAIN)


def large_tokenizer(scale: int) -> list[str]:
    """Unigram with 100,000 tokens, which are more than the model has: it is refused once it is read."""
    text_writer()
    draw = random.Random(0)
    tokens = [[f"\u2581{draw.getrandbits(40):x}", -20 * draw.random()] for _ in range(scale * 100_000)]
    model = {"type": "Unigram", "unk_id": 0, "vocab": tokens}
    Path("tokenizer.json").write_text(json.dumps({"model": model}, indent=2), encoding="utf-8")
    return ["run model.onnx --text hello"]


def arrays(scale: int) -> list[str]:
    """A million rows of eight numbers and a class."""
    number_writer(8)
    x = np.random.default_rng(0).random((scale * MILLION, 8), np.float32)
    np.savez("data.npz", x=x, target=np.arange(len(x)) % 3)
    return commands("data.npz", TRAIN)


CASES = [
    texts,
    text_pairs,
    numbers,
    quantities,
    photo_names,
    zip_archive,
    deep_folders,
    many_columns,
    many_classes,
    duplicates,
    huge_cell,
    unclosed_quote,
    deep_json,
    scattered_keys,
    large_tokenizer,
    arrays,
]
