"""What follows from the rows in src/options: flags, keywords, checks, checkpoints, messages and the manual's tables."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import burnish
from small_graphs import model, node
from toys import ROOT, classifier, command, command_json, declare, write_photos

TRAIN = ["train", "linear.onnx", "data.npz", "-o", "out.onnx"]
RESUMABLE = {"epochs": 1, "schedule": "constant", "checkpoint": "state.onnx"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ends = [declare("x", ["n", 3])], [declare("y", ["n", 3])]
    onnx.save(model([node("MatMul", "x w")], *ends, w=np.eye(3, dtype=np.float32)), "linear.onnx")
    x = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    np.savez("data.npz", x=x, target=2 * x)


def train(**options):
    return burnish.train("linear.onnx", "data.npz", "out.onnx", **{"quiet": True, **options})


def help_entries(name):
    """For each group in a command's help, its (flags, placeholder, text)."""
    groups = re.findall(r"^(\w.*):\n((?:  .*\n)+)", command(name, "--help").stdout, re.MULTILINE)
    entry = r"^  (-[\w-]+(?:, -[\w-]+)?)(?: (\S+))?(?: \(required\))?\s+(.*\n(?:   .*\n)*)"
    return {title: re.findall(entry, body, re.MULTILINE) for title, body in groups}


def table(name, group):
    lines = ["| Option | Meaning |\n|-|-|\n"]
    for flags, placeholder, text in help_entries(name)[group]:
        term = f"`{flags} {placeholder}`".replace(" `", "`").replace(", -", "`, `-")
        cells = [cell.replace("|", r"\|") for cell in (term, " ".join(text.split()))]
        lines += [f"| {cells[0]} | {cells[1]}. |\n"] * ("--help" not in flags)
    return "".join(lines)


def test_the_manuals_tables_are_current():
    page = ROOT / "docs/reference/command.md"
    marked = r"(<!-- Generated from `burnish (\w+) --help`: (.*) -->\n\n)(?:\|.*\n)+"
    current, count = re.subn(marked, lambda found: found[1] + table(found[2], found[3]), page.read_text())
    if "BURNISH_UPDATE_DOCS" in os.environ:
        page.write_text(current)
    assert count > 10 and page.read_text() == current, "run this test with BURNISH_UPDATE_DOCS=1"


def evaluate(**options):
    return burnish.evaluate("linear.onnx", "data.npz", **options)


def quantize(**options):
    return burnish.quantize("linear.onnx", "data.npz", "out.onnx", **options)


@pytest.mark.parametrize(("name", "call"), [("train", train), ("eval", evaluate), ("quantize", quantize)])
def test_each_flag_is_a_keyword(name, call):
    flags = {flags.split(", ")[0] for group in help_entries(name).values() for flags, _, _ in group}
    expected = {re.sub(r"^--(no-)?", "", flag).replace("-", "_") for flag in flags - {"-h", "-o", "-q", "--json"}}
    with pytest.raises(burnish.Error, match="no option") as refusal:
        call(unheard_of=1)
    assert set(re.findall(r"'(\w+)'", str(refusal.value))[1:]) - {"distributed"} == expected


@pytest.mark.parametrize(
    ("words", "status", "in_command", "options", "in_python"),
    [
        ("--batch-size 0", 2, "--batch-size 0 is out of range", {"batch_size": 0}, "batch_size=0 is out of range"),
        ("--val-fraction 1", 2, "less than 1", {"val_fraction": 1}, "val_fraction=1 is out"),
        ("--val-fraction nan", 2, "out of range", {"val_fraction": np.nan}, "val_fraction=nan is out"),
        ("--optimizer lion", 2, "--optimizer lion is unknown", {"optimizer": "lion"}, 'optimizer="lion" is unknown'),
        ("--task guess", 2, "classify, regress", {"task": "guess"}, "classify, regress"),
        ("--power 2", 1, "--schedule cosine has no --power;", {"power": 2}, 'schedule="cosine" has no power=;'),
        ("--no-staircase", 1, "no --no-staircase;", {"staircase": False}, "no staircase=False;"),
        ("--balance-classes", 1, "--balance-classes needs", {"balance_classes": True}, "balance_classes=True needs"),
        ("--report data.npz", 1, "the data and --report are", {"report": "data.npz"}, "the data and report= are"),
    ],
)
def test_a_refusal_spells_the_option_as_its_caller_does(words, status, in_command, options, in_python):
    assert in_command in command(*TRAIN, *words.split(), status=status).stderr
    with pytest.raises(burnish.Error, match=re.escape(in_python)):
        train(**options)


def test_quantize_spells_its_own_option_as_a_keyword():
    with pytest.raises(burnish.Error, match="^max_drop=-1 is out of range"):
        quantize(max_drop=-1)


def test_a_warning_does_too():
    assert "--val-fraction is not" in command(*TRAIN, "--val", "data.npz", "--val-fraction", 0.5, "--epochs", 1).stderr
    with pytest.warns(RuntimeWarning) as warnings:
        train(val="data.npz", val_fraction=0.5, epochs=1)
    assert any("val_fraction= is not" in str(warning.message) for warning in warnings)


def test_a_files_name_is_never_respelled():
    Path("--resume --lr 1.onnx").write_text("taken")
    with pytest.raises(burnish.Error, match=re.escape("--resume --lr 1.onnx exists already; add resume=True to")):
        train(checkpoint="--resume --lr 1.onnx")


def test_the_command_reads_values_as_people_write_them():
    result = command_json(*TRAIN, "--optimizer", "AdamW", "--epochs", 3, "--epochs", "010", "--patience", 0)
    assert len(result["epochs"]) == 10
    assert "from 0 up" in command(*TRAIN, "--seed", -1, status=2).stderr
    assert command("help", "eval").stdout == command("eval", "--help").stdout != command("help").stdout
    assert "polish" in command("help", "polish", status=2).stderr
    assert command("--version").stdout == f"burnish {burnish.__version__}\n"


def test_a_file_may_be_named_as_a_command():
    os.rename("linear.onnx", "run")
    assert command_json("eval", "run", "data.npz")["samples"] == 40


@pytest.mark.parametrize(
    ("flags", "bgr"),
    [("--bgr", True), ("--rgb", False), ("--bgr --rgb", False), ("--bgr=false", False), ("--rgb=true", False)],
)
def test_a_switch_has_two_flags(flags, bgr):
    Path("model.onnx").write_bytes(classifier())
    write_photos(Path("photos"))
    words = f"train model.onnx photos -o out.onnx --epochs 1 --normalize unit {flags}".split()
    assert command_json(*words)["bgr"] == bgr


@pytest.mark.filterwarnings("ignore:this processor has no bf16")
@pytest.mark.parametrize(
    ("given", "said"),
    [({"lr": 0.5}, "lr=0.5"), ({"flip": True}, "flip=True"), ({"precision": "bf16"}, 'precision="bf16"')],
)
def test_a_resumed_run_keeps_its_stored_options(given, said):
    train(**RESUMABLE)
    with pytest.raises(burnish.Error, match=f"cannot resume with {said}:"):
        train(**RESUMABLE, resume=True, **given)
    assert len(train(checkpoint="state.onnx", resume=True, epochs=2, threads=1, report="page.html")["epochs"]) == 2
