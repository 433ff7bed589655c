"""Tables, archives and the files beside them, at their limits and in awkward shapes, within the caps of test_limits."""

import os
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import toy_encoders
from test_limits import MEMORY, refusal
from toys import classifier, command, command_json, declare, line, model_of
from tuning import perceptron

PHOTO = b"P5 2 2 255 abcd"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.onnx").write_bytes(line())
    Path("photos.onnx").write_bytes(classifier())
    Path("texts.onnx").write_bytes(toy_encoders.encoder(head="sequence", labels=2))
    Path("tokenizer.json").write_text(toy_encoders.tokenizer())


def within_caps(*words):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY, 2 * MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    return command_json(*words, "--threads", 1, preexec_fn=set_caps)


def hollow(name, size):
    Path(name).touch()
    os.truncate(name, size)
    return name


def archive(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("data.zip", "w", method) as made:
        for name, content in entries.items():
            made.writestr(name, content)
    return "data.zip"


def change_directory(offset, form, value):
    """A field of the first entry in the central directory: section 4.3.12 of PKWARE's APPNOTE."""
    content = bytearray(Path("data.zip").read_bytes())
    struct.pack_into(form, content, content.index(b"PK\1\2") + offset, value)
    Path("data.zip").write_bytes(content)


TABLES = {
    "many rows": ("t.csv", lambda: "1,2\n" * 800_000, "over 24 MB, a quarter of the memory"),
    "many columns": ("t.csv", lambda: "1," * 6_000_000, "over 24 MB, a quarter of the memory"),
    "a huge cell": ("t.csv", lambda: "x,y\n1," + "2" * (25 << 20), "over 24 MB, a quarter of the memory"),
    "an open quote": ("t.csv", lambda: 'x,y\n"1,2\n' + "1,2\n" * 10_000_000, "row 2, column 1: a quote is not closed"),
    "short rows": (
        "t.csv",
        lambda: "sep=,\n" + "x," * 9999 + "y\n" + "1," * 9999 + "1\n" + "1,2\n" * 10**5,
        "1 in 256",
    ),
    "scattered keys": ("t.jsonl", lambda: "".join(f'{{"k{i}": 1}}\n' for i in range(10**5)), "1 in 256"),
    "open lists": ("t.jsonl", lambda: '{"x": ' + "[" * 5_000_000, "it is no JSON"),
    "many labels": (
        "t.csv",
        lambda: "x,y\n" + "".join(f"{i}.5,a{i}|b\n" for i in range(3000)),
        "3,001 possible labels",
    ),
}


@pytest.mark.parametrize("case", TABLES)
def test_a_table_past_a_limit(case):
    name, content, cause = TABLES[case]
    Path(name).write_text(content())
    assert cause in refusal("train", "line.onnx", name, "-o", "out.onnx")


def test_files_that_are_too_large_are_not_read():
    assert "over half of the memory" in refusal("eval", "line.onnx", hollow("t.csv", 1 << 40))
    assert "over 16 MB" in refusal("eval", "line.onnx", "t.csv", "--labels", hollow("labels.txt", 1 << 40))
    assert "more than 128 MB" in refusal("run", "texts.onnx", "--text", "a", "--tokenizer", hollow("t.json", 1 << 40))


def test_tokens_past_the_limit():
    Path("t.csv").write_text("text1,text2,label\n" + f"{'!' * 15},{'?' * 14},a\n" * 205_000)
    columns = ("--input-column", 1, "--input-column", 2)
    assert "tokens of t.csv take over half" in refusal("eval", "texts.onnx", "t.csv", "--task", "classify", *columns)


def test_columns_are_found_by_name_in_linear_time():
    width = 30_000
    Path("wide.onnx").write_bytes(perceptron(width, 2, hidden=2))
    rows = np.c_[np.random.default_rng(0).integers(0, 9, (4, width)), [0, 1, 0, 1]]
    np.savetxt("t.csv", rows, "%d", ",", header=",".join([*(f"gène {i}" for i in range(width)), "label"]), comments="")
    result = within_caps("train", "wide.onnx", "t.csv", "--val", "t.csv", "-o", "out.onnx", "--epochs", 1)
    assert result["train_samples"] == within_caps("eval", "out.onnx", "t.csv")["samples"] == 4


def test_a_huge_text_and_deep_lists_are_one_cell_each():
    deep = "[" * 10**6 + "1" + "]" * 10**6
    Path("t.jsonl").write_text(f'{{"text": "{"my card " * 10**6}", "label": 0}}\n{{"text": "a b", "label": {deep}}}')
    assert len(within_caps("run", "texts.onnx", "t.jsonl")) == 2


def test_an_archive_of_too_many_entries():
    entries = dict.fromkeys(map(str, range(MEMORY // 1024 + 1)), b"")
    assert "over 98,304 entries" in refusal("eval", "photos.onnx", archive(entries, zipfile.ZIP_STORED))


def test_an_archive_that_is_too_deep():
    assert "over 32 deep" in refusal("eval", "photos.onnx", archive({"a/" * 32 + "x.pgm": PHOTO}))


@pytest.mark.parametrize(
    ("offset", "form", "value", "cause"),
    [
        (24, "<I", 20 << 20, "past the limit of 1,0"),
        (24, "<I", 1000, "is damaged"),
        (24, "<I", 4, "is damaged"),
        (20, "<I", 1 << 20, "claims more than it can hold"),
        (8, "<H", 1, "needs a password"),
    ],
    ids=["far larger", "larger", "smaller", "overlapping", "locked"],
)
def test_an_archive_that_lies(offset, form, value, cause):
    archive({"t.csv": "x,y\n1,2\n3,4\n"})
    change_directory(offset, form, value)
    assert cause in refusal("eval", "line.onnx", "data.zip")


def test_an_entry_that_unpacks_to_too_much():
    assert "limit of 25,165,824" in refusal("eval", "line.onnx", archive({"t.csv": b"1,2\n3,4\n" * (4 << 20)}))


def test_an_archive_in_an_archive_is_not_opened():
    inner = Path(archive({"a/1.pgm": PHOTO, "b/1.pgm": PHOTO})).read_bytes()
    archive({"inner.zip": inner})
    for data in ("data.zip", "data.zip/inner.zip"):
        assert "holds no images" in refusal("eval", "photos.onnx", data, "--normalize", "unit")


def test_no_entry_leads_out_of_its_archive_or_of_the_folder_of_drawings(tmp_path):
    Path("mask.onnx").write_bytes(toy_segmenter())
    Path("outside.pgm").write_bytes(PHOTO)
    names = ["../../up.pgm", f"{tmp_path}/absolute.pgm", "..\\..\\back.pgm", "C:\\drive.pgm", "a/../../../mixed.pgm"]
    cells = ["up.pgm", "../../up.pgm", "..\\..\\back.pgm", "../outside.pgm", f"{tmp_path}/outside.pgm", "link.pgm"]
    archive(dict.fromkeys(names, PHOTO) | {"list.csv": "\n".join(["image", *cells])})
    with zipfile.ZipFile("data.zip", "a") as made:
        link = zipfile.ZipInfo("link.pgm")
        link.external_attr = 0o120777 << 16
        made.writestr(link, f"{tmp_path}/outside.pgm")
    before = set(Path().rglob("*"))
    inputs = ("data.zip", "data.zip/list.csv")
    log = command("run", "mask.onnx", *inputs, "--draw", "a/b/out", "-o", "out.csv", "--normalize", "unit").stderr
    assert "skipped 4 of 12 images" in log  # the link and the photo outside, twice each
    written = {path for path in set(Path().rglob("*")) - before if path.is_file()} - {Path("out.csv")}
    assert len(written) == 2 * 8
    assert {path.parent for path in written} == {Path("a/b/out")}


def toy_segmenter():
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"])]
    weights = np.ones((2, 3, 1, 1), np.float32)
    return model_of(nodes, [declare("x", ["n", 3, 16, 16])], [declare("y", ["n", 2, 16, 16])], w=weights)
