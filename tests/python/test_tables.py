"""Tables as data: photos that they list, and rows of numbers."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from toys import COLORS, classifier, command, command_json, declare, difference, model_of, write_photos

QUICK = ("-o", "out.onnx", "--epochs", 1, "--normalize", "unit")
UNIT = ("--normalize", "unit")
SAMPLES = [(f"{name[0]}{index}", name) for name in COLORS for index in range(4)]
ALL_RIGHT = (4 * np.eye(3)).tolist()


def labelled(model, labels):
    proto = onnx.load_from_string(model)
    helper.set_model_props(proto, {"burnish.labels": json.dumps(list(labels))})
    return proto.SerializeToString()


def color_meter():
    """Its scores are an image's mean blue, green and red, less a half, times ten."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["a"]),
        helper.make_node("Flatten", ["a"], ["b"]),
        helper.make_node("Gemm", ["b", "w", "c"], ["y"]),
    ]
    weights = {"w": 10 * np.eye(3, dtype=np.float32)[::-1], "c": np.full(3, -5, np.float32)}
    return model_of(nodes, [declare("x", ["n", 3, 16, 16])], [declare("y", ["n", 3])], **weights)


def linear(weights):
    weights = np.float32(weights)
    inputs, outputs = [declare("x", ["n", weights.shape[0]])], [declare("y", ["n", weights.shape[1]])]
    return model_of([helper.make_node("MatMul", ["x", "w"], ["y"])], inputs, outputs, w=weights)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(classifier())
    Path("colors.onnx").write_bytes(labelled(color_meter(), COLORS))
    write_photos(Path("source"), each=4)


def place_photos(pattern, wrong=False):
    """`wrong` puts photos of another color under the same names."""
    for stem, name in SAMPLES:
        path = Path(pattern.format(stem=stem, name=name))
        path.parent.mkdir(parents=True, exist_ok=True)
        shown = name if not wrong else "red" if name == "blue" else "blue"
        shutil.copy(f"source/{shown}/{stem[1:]}.png", path)


def write_table(path, header, row, samples=SAMPLES):
    lines = [
        row.format(stem=stem, name=name, n=n, index=list(COLORS).index(name), NAME=name.upper(), STEM=stem.upper())
        for n, (stem, name) in enumerate(samples)
    ]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([header, *lines] if header else lines) + "\n")


def confusion(data, *options):
    return command_json("eval", "colors.onnx", data, *UNIT, *options)["confusion"]


@pytest.mark.parametrize(
    ("photo", "cell"),
    [
        ("set/{stem}.png", "{stem}.png"),
        ("set/{stem}.png", "{stem}"),
        ("set/images/{stem}.png", "images\\{stem}.png"),
        ("set/images/{stem}.png", "{STEM}.PNG"),
        ("set/train_images/{stem}.png", "{stem}"),
        ("set/train/train/{stem}.png", "{stem}.jpg"),
        ("set/scans/{name}/{stem}.png", "{stem}"),
        ("set/images/{name}/{stem}.png", "/home/stranger/data/{name}/{stem}.png"),
        ("set/images/{stem}.png", "C:\\Users\\stranger\\{stem}.png"),
    ],
)
def test_listed_photos_are_found(photo, cell):
    place_photos(photo)
    write_table("set/train.csv", "photo,kind", cell + ",{name}")
    assert confusion("set/train.csv") == ALL_RIGHT
    if "scans" not in photo:
        assert confusion("set") == ALL_RIGHT


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{stem},{name}"),
        ("", "{name}\t{stem}.png"),
        (",File,LABEL", "{n},{stem}.png,{NAME}"),
        ("id,width,label,path", "{n},24,{name},{stem}.png"),
        ("image;class_id", "{stem};{index}"),
        ("image,class_id,class_name", "{stem},{index}.0,{name}"),
        ("image,label", "{stem},{index}.0"),
        ("image,label", "{stem},['{name}']"),
    ],
)
def test_columns_are_told_apart(header, row):
    place_photos("images/{stem}.png")
    shutil.rmtree("source")
    write_table("t.csv", header, row)
    assert confusion("t.csv") == ALL_RIGHT


def test_a_table_trains_as_its_folders_do():
    command("train", "model.onnx", "source", *QUICK)
    clean = Path("out.onnx").read_bytes()
    rows = [(f"source/{name}/{stem[1:]}.png", name) for stem, name in SAMPLES]
    one_hot = [",".join([path, *(str(int(name == color)) for color in COLORS)]) for path, name in rows]
    Path("hot.csv").write_text("\n".join(["file,blue,green,red", *one_hot]))
    Path("t.jsonl").write_text("\n".join(json.dumps({"image": path, "label": name}) for path, name in rows))
    for table in ("hot.csv", "t.jsonl"):
        command("train", "model.onnx", table, *QUICK)
        assert Path("out.onnx").read_bytes() == clean


def test_rows_that_cannot_be_used_are_counted_and_named():
    place_photos("set/train/{stem}.png")
    place_photos("set/test/{stem}.png", wrong=True)
    write_table("set/train.csv", "id,label", "{stem},{name}")
    Path("set/train/b0.png").unlink()
    Path("set/train/g0.png").write_bytes(b"broken")
    Path("set/train.csv").write_text(Path("set/train.csv").read_text().replace("r0,red", "r0,"))
    result = command("eval", "colors.onnx", "set", *UNIT, "--json")
    assert json.loads(result.stdout)["confusion"] == (3 * np.eye(3)).tolist()
    assert json.loads(result.stdout)["skipped"] == 3
    for words in ('row 2, column 1 ("id"): "b0"', "row 6: set/train/g0.png", 'row 10, column 2 ("label")'):
        assert words in result.stderr


def test_a_competitions_test_table_is_no_labelled_part():
    place_photos("set/train_images/{stem}.png")
    place_photos("set/test_images/{stem}.png", wrong=True)
    write_table("set/train.csv", "id,label", "{stem},{name}")
    write_table("set/sample_submission.csv", "id,label", "{stem},blue")
    for header, row in (("id", "{stem}"), ("id,label", "{stem},")):
        write_table("set/test.csv", header, row)
        assert confusion("set") == ALL_RIGHT
    assert command_json("train", "model.onnx", "set", *QUICK)["labels"] == list(COLORS)

    write_table("set/test.csv", "id,label", "{stem},{name}")
    assert confusion("set") == [[0, 0, 4], [4, 0, 0], [4, 0, 0]]


def test_tables_and_their_rows_are_parts():
    place_photos("set/images/{stem}.png")
    write_table("set/train.csv", "id,label", "{stem},{name}", SAMPLES[1:])
    write_table("set/val.csv", "label,id", "{name},{stem}", SAMPLES[:1])
    result = command_json("train", "model.onnx", "set", *QUICK)
    assert (result["train_samples"], result["validation"]["samples"]) == (11, 1)

    parts = ["train", "train", "valid", "test"] * 3
    rows = [f"{stem},{name},{part}" for (stem, name), part in zip(SAMPLES, parts, strict=True)]
    Path("set/all.csv").write_text("\n".join(["id,kind,split", *rows]))
    result = command_json("train", "model.onnx", "set/all.csv", *QUICK)
    assert (result["train_samples"], result["validation"]["samples"]) == (6, 3)
    assert confusion("set/all.csv") == np.eye(3).tolist()


def test_a_table_among_each_parts_photos_lists_them():
    for part, samples in (("train", SAMPLES), ("test", SAMPLES[:2])):
        place_photos(f"set/{part}/{{stem}}.png")
        write_table(f"set/{part}/metadata.csv", "file_name,label", "{stem}.png,{name}", samples)
    assert confusion("set")[0] == [2, 0, 0]


def test_doubts_are_refused_with_their_place():
    def refusal(data="set/t.csv", model="colors.onnx"):
        return command("eval", model, data, *UNIT, status=1).stderr

    place_photos("set/a/{stem}.png")
    write_table("set/t.csv", "photo,color,owner", "{stem},{name},Ann")
    assert '2 ("color"), 3 ("owner"); choose with --target-column' in refusal()
    write_table("set/t.csv", "photo", "{stem}")
    assert "no column of targets" in refusal()
    write_table("set/t.csv", "text,label", "my card is {name},{name}")
    assert '"my card is blue" in row 2, column 1 ("text")' in refusal()
    tokens = [declare("input_ids", ["n", "length"], TensorProto.INT64)]
    cast = helper.make_node("Cast", ["input_ids"], ["y"], to=TensorProto.FLOAT)
    Path("text.onnx").write_bytes(model_of([cast], tokens, [declare("y", ["n", "length"])]))
    assert "the model takes tokens" in refusal(model="text.onnx")
    write_table("set/t.csv", "photo,label,notes", "{stem},{name}s,nice")
    assert 'row 6, column 2 ("label"): "greens"' in refusal()
    write_table("set/t.csv", "photo,mass", "{stem},{n}.5 kg")
    assert 'row 2, column 2 ("mass"): "0.5 kg" is no number' in refusal()
    Path("set/t.csv").write_text("photo,p,q\n" + "".join(f"{stem},0,1{'?' * (stem == 'g0')}\n" for stem, _ in SAMPLES))
    assert 'row 6, column 3 ("q") holds "1?"' in refusal()
    place_photos("set/b/{stem}.png")
    write_table("set/t.csv", "photo,label", "{stem},{name}")
    assert 'row 2, column 1 ("photo"): "b0" could be set/a/b0.png or set/b/b0.png' in refusal()


def test_names_with_spaces_and_other_spellings_are_one_class():
    place_photos("set/{stem}.png")
    names = {"blue": "dog", "green": "hot dog", "red": "tench, Tinca tinca"}
    rows = [f'{stem}.png,"{names[name].title() if stem == "g3" else names[name]}"' for stem, name in SAMPLES]
    Path("set/t.csv").write_text("\n".join(["file,label", *rows]))
    assert command_json("train", "model.onnx", "set", *QUICK)["labels"] == list(names.values())


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("a,b,y", "{a},{b},{y}"),
        ("", "{a},{b},{y}"),
        ("Id,target,a,b", "{n},{y},{a},{b}"),
        (",a,b,price", "{n},{a},{b},{y}"),
    ],
)
def test_rows_of_numbers_score_as_their_arrays_do(header, row):
    Path("linear.onnx").write_bytes(linear([[2], [-1]]))
    a, b, y = np.random.default_rng(0).normal(size=(3, 20)).round(2)
    text = "\n".join([header, *(row.format(n=n, a=a[n], b=b[n], y=y[n]) for n in range(20))])
    for spelling in (text, text.replace(",", ";").replace(".", ",")):
        Path("t.csv").write_text(spelling)
        result = command_json("eval", "linear.onnx", "t.csv")
        assert result["task"] == "regress"
        assert result["metrics"]["rmse"] == pytest.approx(np.sqrt(np.mean((2 * a - b - y) ** 2)), rel=1e-5)


def test_several_inputs_take_the_columns_of_their_names():
    Path("minus.onnx").write_bytes(difference())
    Path("t.csv").write_text("B,result,a\n1,4.5,5\n2,-1.5,1\n")
    assert command_json("eval", "minus.onnx", "t.csv")["metrics"]["mae"] == 0.5


def test_rows_have_classes_by_name_or_index_and_parts_agree_on_their_columns():
    Path("plain.onnx").write_bytes(linear(np.eye(3)))
    Path("named.onnx").write_bytes(labelled(linear(np.eye(3)), COLORS))
    for model, target in (("plain", "{index}"), ("named", "{index}"), ("named", "{name}")):
        rows = [f"{int(name == 'blue')}.5,{int(name == 'green')}.5,{int(name == 'red')}.5" for _, name in SAMPLES]
        samples = [(row, name) for row, (_, name) in zip(rows, SAMPLES, strict=True)]
        write_table("rows/train.csv", "p,q,r,kind", "{stem}," + target, samples)
        assert command_json("eval", f"{model}.onnx", "rows")["confusion"] == ALL_RIGHT
    mirrored = [(",".join(row.split(",")[::-1]), name) for row, name in samples]
    write_table("rows/val.csv", "r,q,p,kind", "{stem},{name}", mirrored)
    result = command_json("train", "named.onnx", "rows", "-o", "out.onnx", "--epochs", 1)
    assert result["validation"]["confusion"] == ALL_RIGHT


def test_integers_are_classes_if_they_are_few_unless_the_task_is_regress():
    Path("wide.onnx").write_bytes(linear([[1, 0, -1]]))
    Path("t.csv").write_text("x,grade\n" + "".join(f"{n / 7},{3 + n % 2 * 2}\n" for n in range(40)))
    assert command_json("train", "wide.onnx", "t.csv", "-o", "out.onnx", "--epochs", 1)["labels"] == ["3", "5"]
    Path("linear.onnx").write_bytes(linear([[0]]))
    assert command_json("eval", "linear.onnx", "t.csv", "--task", "regress")["metrics"]["mae"] == 4


def test_a_faulty_number_is_refused_with_its_place():
    Path("linear.onnx").write_bytes(linear([[2], [-1]]))
    for cell, words in (("", "has no value"), ("3 kg", "is no number"), ("1e99", "no finite number")):
        Path("t.csv").write_text(f"a,b,y\n1,2,0.5\n2,{cell},1.5\n3,4,2.5\n4,5,3.5\n")
        log = command("eval", "linear.onnx", "t.csv", status=1).stderr
        assert 't.csv, row 3, column 2 ("b")' in log
        assert words in log
    Path("t.csv").write_text("a,y\n1,0.5\n")
    assert "t.csv" in command("eval", "linear.onnx", "t.csv", status=1).stderr


LABEL_SETS = [["blue"], ["green", "red"], [], ["red"], ["blue", "green", "red"], ["green"], ["blue", "red"], []]


def flags_of(labels, no="0", yes="1"):
    return [yes if name in labels else no for name in COLORS]


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        *(("tags", lambda labels, mark=mark: [mark.join(labels)]) for mark in (" ", "|", "; ", ",", "\n")),
        ("tags", lambda labels: [json.dumps(labels)]),
        ("tags", lambda labels: [str(tuple(labels))]),
        ("tags", lambda labels: ["{" + ",".join(labels) + "}"]),
        ("tags", lambda labels: [str(np.array(labels))]),
        ("tags", lambda labels: ["|".join(labels + labels).upper()]),
        ("target", lambda labels: [" ".join(str(list(COLORS).index(name)) for name in labels)]),
        ("labels", lambda labels: [str(np.array([list(COLORS).index(name) for name in labels]))]),
        ("labels", lambda labels: [str([int(flag) for flag in flags_of(labels)])]),
        ("labels", lambda labels: [str(np.float32(flags_of(labels)))]),
        ("red,green,blue", lambda labels: flags_of(labels)[::-1]),
        ("Blue,Green,Red", lambda labels: flags_of(labels, "-1")),
        ("blue,green,red", lambda labels: flags_of(labels, "0.000e+00", "1.000e+00")),
        ("blue,green,red", lambda labels: flags_of(labels, "No", "Yes")),
        ("blue,green,red", lambda labels: flags_of(labels, "", "x")),
    ],
)
def test_several_labels_score_as_their_arrays_do(header, spell):
    nodes = [helper.make_node("Sigmoid", ["x"], ["y"])]
    Path("tags.onnx").write_bytes(labelled(model_of(nodes, [declare("x", ["n", 3])], [declare("y", ["n", 3])]), COLORS))
    x = np.random.default_rng(0).normal(size=(len(LABEL_SETS), 3)).round(2)
    np.savez("t.npz", x=x, target=np.float32([flags_of(labels) for labels in LABEL_SETS]))
    with Path("t.csv").open("w", newline="") as file:
        rows = ([*inputs, *spell(labels)] for inputs, labels in zip(x, LABEL_SETS, strict=True))
        csv.writer(file).writerows([["p", "q", "r", *header.split(",")], *rows])
    assert command_json("eval", "tags.onnx", "t.csv") == command_json("eval", "tags.onnx", "t.npz")


def test_a_model_knows_its_columns_in_any_order():
    x = np.random.default_rng(0).normal(size=(40, 2))
    Path("first.csv").write_text("a,b,kind\n" + "".join(f"{a},{b},{'up' if a > b else 'down'}\n" for a, b in x))
    Path("other.csv").write_text("kind,b,a\n" + "".join(f"{'up' if a > b else 'down'},{b},{a}\n" for a, b in x))
    Path("new.csv").write_text("id,b,a\nlow,3.5,-2.5\nhigh,-1.5,2.5\n")
    Path("short.csv").write_text("a,c\n1.5,2.5\n")
    Path("rows.onnx").write_bytes(labelled(linear([[-5, 5], [5, -5]]), ["down", "up"]))
    command("train", "rows.onnx", "first.csv", "-o", "out.onnx", "--epochs", 1)
    assert command_json("eval", "out.onnx", "other.csv") == command_json("eval", "out.onnx", "first.csv")
    answers = command_json("run", "out.onnx", "new.csv")
    assert [(row["input"], row["predictions"][0]["label"]) for row in answers] == [("low", "down"), ("high", "up")]
    assert 'no column "b"' in command("run", "out.onnx", "short.csv", status=1).stderr


def test_run_takes_a_table_of_photos():
    place_photos("images/{stem}.png")
    write_table("photos.csv", "file", "{stem}.png")
    answers = command_json("run", "colors.onnx", "photos.csv", *UNIT)
    assert [(row["input"], row["predictions"][0]["label"]) for row in answers] == [
        (f"{stem}.png", name) for stem, name in SAMPLES
    ]


@pytest.mark.parametrize("word", ["nan", "NA", "<NA>", "#N/A"])
def test_a_word_for_a_missing_value_is_no_class_unless_the_model_has_it(word):
    Path("t.csv").write_text(f"a,b,label\n1,0,none\n0,1,some\n2,0,{word}\n3,0,none\n")
    Path("two.onnx").write_bytes(labelled(linear(np.eye(2)), ["none", "some"]))
    result = command("eval", "two.onnx", "t.csv", "--json")
    assert f'taking "{word}" for an empty cell' in result.stderr
    assert json.loads(result.stdout)["confusion"] == [[2, 0], [0, 1]]
    Path("three.onnx").write_bytes(labelled(linear(np.eye(2, 3)), ["none", "some", word]))
    assert command_json("eval", "three.onnx", "t.csv")["confusion"] == [[2, 0, 0], [0, 1, 0], [1, 0, 0]]
    Path("bare.onnx").write_bytes(linear(np.eye(2, 3)))
    Path("labels.txt").write_text(f"none\nsome\n{word}\n")
    assert command_json("eval", "bare.onnx", "t.csv", "--labels", "labels.txt")["samples"] == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "a\tb\tlabel\n1\t0\tnone\n0\t1\tsome\n"),
        ("t.txt", "1,0,none\n0,1,some\n"),
        ("t.json", json.dumps([{"a": 1, "b": 0, "label": "none"}, {"a": 0, "b": 1, "label": "some"}], indent=1)),
    ],
)
def test_a_table_that_is_named_may_end_in_txt_or_json(name, content):
    Path(name).write_text(content)
    Path("two.onnx").write_bytes(labelled(linear(np.eye(2)), ["none", "some"]))
    assert command_json("eval", "two.onnx", name)["confusion"] == [[1, 0], [0, 1]]
    assert len(command_json("run", "two.onnx", name)) == 2
