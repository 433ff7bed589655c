"""The command as its users meet it: what it prints, where, and how it ends."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import onnxruntime
import pytest

import small_graphs
import toys
from toys import COMMAND, command, command_json

QUICKLY = ["--epochs", 8, "--batch-size", 8, "--lr", 0.1]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    toys.fill_workplace(folder)
    return folder, command("train", "model.onnx", "photos", "-o", "mine.onnx", *QUICKLY, cwd=folder)


@pytest.fixture(autouse=True)
def workplace(trained, tmp_path, monkeypatch):
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_train_prints_a_table_and_a_summary_without_terminal_codes(trained):
    _, result = trained
    assert re.search(r"epoch +loss +val loss +val accuracy", result.stdout)
    assert re.search(r"Wrote epoch \d+ to mine.onnx: 100.0% right", result.stdout)
    assert not re.search("[\r\x1b]", result.stdout + result.stderr)


def test_train_prints_one_json_value():
    result = command_json("train", "model.onnx", "photos", "-o", "out.onnx", "--epochs", 2)
    assert result["labels"] == ["blue", "green", "red"]
    assert [{"loss", "val_loss", "val_accuracy", "seconds"} <= set(epoch) for epoch in result["epochs"]] == [True] * 2


@pytest.mark.parametrize("output", ["it's $HOME; `x`.onnx", "-dash.onnx", "bell\a 'q' \\n.onnx", "花.onnx"])
def test_the_suggested_command_runs_in_a_shell(output):
    printed = command("train", "mine.onnx", "photos", f"--output={output}", "--epochs", 1).stdout
    assert "\a" not in printed
    answer = subprocess.run(["bash", "-c", printed.splitlines()[-1]], capture_output=True, text=True, check=True)
    assert answer.stdout.split()[-2] in toys.COLORS


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_leaves_a_checkpoint(workplace):
    ours, theirs = pty.openpty()
    words = "train model.onnx photos -o out.onnx --epochs 1000000 --patience 0 --checkpoint state.onnx".split()
    with subprocess.Popen([COMMAND, *words], stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(theirs)
        shown = b""
        while not re.search(rb"\repoch \d+/1000000 .*%", shown):
            shown += os.read(ours, 4096)
        run.send_signal(signal.SIGINT)
        while b"Interrupted" not in shown:
            shown += os.read(ours, 4096)
        assert run.wait(60) == 130
    os.close(ours)
    assert (workplace / "state.onnx").exists() and not (workplace / "out.onnx").exists()


def test_an_endless_loop_yields_to_ctrl_c(workplace):
    (workplace / "loop.onnx").write_bytes(toys.endless_loop())
    with subprocess.Popen([COMMAND, "bench", "loop.onnx"]) as run:
        time.sleep(1)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130


def test_eval_shows_classes_and_confusions(workplace):
    shutil.move(workplace / "photos/red/0.png", workplace / "photos/blue/misfiled.png")
    scores = command_json("eval", "mine.onnx", "photos")
    assert (scores["samples"], scores["accuracy"]) == (48, pytest.approx(47 / 48))
    assert scores["confusion"] == [[16, 0, 1], [0, 16, 0], [0, 0, 15]]
    text = command("eval", "mine.onnx", "photos").stdout
    assert re.search(r"blue +17 +100.0% +94.1%", text)
    assert re.search(r"0 +blue +16 +\. +1\n", text)
    assert re.search(r"misfiled.png +blue +red", text)


def test_run_names_the_class():
    assert command("run", "mine.onnx", "new.jpg").stdout.split()[:2] == ["new.jpg", "red"]
    (answer,) = command_json("run", "mine.onnx", "new.jpg", "--top", 3)
    assert answer["predictions"][0]["label"] == "red"
    assert sum(guess["probability"] for guess in answer["predictions"]) == pytest.approx(1)


def test_run_stacks_the_outputs_of_several_images():
    command("run", "mine.onnx", "photos/green/0.png", "new.jpg", "-o", "out.npz")
    assert np.load("out.npz")["y"].argmax(1).tolist() == [1, 2]


def test_run_fills_the_batch_of_a_model_that_fixes_it():
    model = onnx.load("mine.onnx")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 2
    onnx.save(model, "pairs.onnx")
    images = ["photos/green/0.png", "new.jpg", "photos/blue/0.png"]
    command("run", "pairs.onnx", *images, "-o", "pairs.npz")
    command("run", "mine.onnx", *images, "-o", "singles.npz")
    np.testing.assert_allclose(np.load("pairs.npz")["y"], np.load("singles.npz")["y"], atol=1e-5)


def test_run_ranks_the_classes_of_arrays():
    y = onnxruntime.InferenceSession("model.onnx").run(None, {"x": np.load("x.npy")})[0]
    answers = command_json("run", "model.onnx", "x.npy", "--top", 4)
    assert [[guess["index"] for guess in answer["predictions"]] for answer in answers] == np.argsort(-y).tolist()


def test_run_takes_labels_as_people_save_them(workplace):
    (workplace / "names.txt").write_bytes("\ufeffeins\r\nzwei\r\ndrei\r\nvier\r\n".encode())
    (answer,) = command_json("run", "model.onnx", "new.jpg", "--normalize", "unit", "--labels", "names.txt", "--top", 4)
    assert {guess["index"]: guess["label"] for guess in answer["predictions"]} == dict(
        enumerate(["eins", "zwei", "drei", "vier"])
    )


def test_numbers_may_be_joined_by_commas_or_stand_apart():
    joined = command_json("run", "--mean", "0.1,0.2,0.3", "--std", "0.5", "model.onnx", "new.jpg")
    assert joined == command_json("run", "--mean", 0.1, 0.2, 0.3, "--std", 0.5, "model.onnx", "new.jpg")


def test_run_takes_arrays_whose_names_and_paths_hold_equals_signs(workplace):
    (workplace / "sub.onnx").write_bytes(toys.difference("a=1", "b"))
    a, b = np.float32([5, 7]), np.float32([1, 2])
    np.save("lr=0.1 a.npy", a)
    onnx.save_tensor(onnx.numpy_helper.from_array(b), "b.pb")
    np.savez("all=both.npz", **{"a=1": a, "b": b, "target": b})
    assert command_json("run", "sub.onnx", "b=b.pb", "a=1=lr=0.1 a.npy")["y"]["values"] == [4, 5]
    command("run", "sub.onnx", "all=both.npz", "-o", "out.npz")
    assert np.load("out.npz")["y"].tolist() == [4, 5]


def test_optimize_reports_sizes_and_the_difference():
    report = command_json("optimize", "model.onnx", "-o", "out.onnx")
    assert (report["before"]["nodes"], report["after"]["nodes"]) == (6, 5)
    assert report["after"]["bytes"] == os.path.getsize("out.onnx")
    assert 0 <= report["largest_difference"] < 1e-5
    outputs = [onnxruntime.InferenceSession(f).run(None, {"x": np.load("x.npy")}) for f in ("model.onnx", "out.onnx")]
    np.testing.assert_allclose(*outputs, atol=1e-5)


def test_optimize_does_not_take_chance_for_a_difference(workplace):
    noise = onnx.helper.make_node("RandomNormalLike", ["x"], ["y"])
    (workplace / "noise.onnx").write_bytes(toys.model_of([noise], [toys.declare("x", [9])], [toys.declare("y", [9])]))
    assert command_json("optimize", "noise.onnx", "-o", "out.onnx")["largest_difference"] is None


def unknown_operators():
    nodes = [onnx.helper.make_node("Frobnicate", ["x"], ["a"]), onnx.helper.make_node("Wibble", ["a"], ["y"])]
    return toys.model_of(nodes, [toys.declare("x", [1])], [toys.declare("y", [1])])


def test_inspect_lists_weights_and_obstacles(workplace):
    found = command_json("inspect", "model.onnx")
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3, 16, 16]}]
    assert {w["name"] for w in found["weights"]} == {"conv.weight", "bn.weight", "bn.bias", "fc.weight", "fc.bias"}
    assert "268 parameters in 5 weights. The model runs and trains." in command("inspect", "model.onnx").stdout
    (workplace / "odd.onnx").write_bytes(unknown_operators())
    assert re.search(r"Cannot run:.*Frobnicate.*Wibble", command("inspect", "odd.onnx").stdout, re.DOTALL)


def test_inspect_names_what_stops_a_gradient_in_a_branch_that_the_data_picks(workplace):
    node, result = onnx.helper.make_node, [toys.declare("r", [1, 2])]
    stopping = onnx.helper.make_graph([node("Round", ["a"], ["r"], name="snap")], "then", [], result)
    plain = onnx.helper.make_graph([node("Neg", ["x"], ["r"])], "else", [], result)
    nodes = [
        node("MatMul", ["x", "early"], ["a"]),
        node("If", ["c"], ["b"], then_branch=stopping, else_branch=plain),
        node("MatMul", ["b", "late"], ["y"]),
    ]
    inputs = [toys.declare("x", [1, 2]), toys.declare("c", [], onnx.TensorProto.BOOL)]
    weights = dict.fromkeys(["early", "late"], np.eye(2, dtype=np.float32))
    (workplace / "snap.onnx").write_bytes(toys.model_of(nodes, inputs, [toys.declare("y", [1, 2])], **weights))
    found = command_json("inspect", "snap.onnx")
    assert [weight["name"] for weight in found["weights"]] == ["late"]
    (obstacle,) = found["cannot_train"]
    assert re.search('Round node "snap".*"early"', obstacle)


def test_a_model_whose_first_output_is_an_arg_max():
    model = onnx.load("model.onnx")
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["y"], ["best"], axis=1, keepdims=0))
    model.graph.output.insert(0, toys.declare("best", ["batch"], onnx.TensorProto.INT64))
    onnx.save(model, "best.onnx")
    assert "--loss-output y" in command("train", "best.onnx", "photos", "-o", "out.onnx", status=1).stderr
    assert "--loss-output y" in command("eval", "best.onnx", "photos", "--normalize", "unit", status=1).stderr
    ranked = [command_json("run", name, "x.npy", "--top", 4) for name in ("best.onnx", "model.onnx")]
    assert ranked[0] == ranked[1]
    command("bench", "best.onnx", "--train", "--runs", 1)

    command("train", "best.onnx", "photos", "-o", "out.onnx", "--loss-output", "y", *QUICKLY)
    assert command_json("eval", "out.onnx", "photos")["accuracy"] == 1
    assert command("run", "out.onnx", "new.jpg").stdout.split()[1] == "red"


@pytest.mark.parametrize("option", ["--normalize imagenet", "--size 8x8", "--bgr"])
@pytest.mark.parametrize("words", ["run", "eval", "train -o out.onnx --epochs 1 --val val.npz"])
def test_options_for_images_get_one_warning_with_arrays(words, option):
    np.savez("data.npz", x=np.load("x.npy"), target=[0, 3])
    np.savez("val.npz", x=1 - np.load("x.npy"), target=[0, 3])
    assert command(*words.split(), "model.onnx", "data.npz", *option.split()).stderr.count("only to images") == 1


@pytest.mark.parametrize("mode", [[], ["--train"]])
def test_bench_profiles_the_shape_asked_for(mode):
    result = command_json("bench", "model.onnx", "--shape", "x=4x3x16x16", "--runs", 3, "--profile", *mode)
    assert (result["shapes"], result["runs"]) == ({"x": [4, 3, 16, 16]}, 3)
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert sum(kernel["flops"] for kernel in result["profile"]["kernels"]) >= 2 * 4 * 8 * 27 * 16 * 16
    assert result["profile"]["limits"]["flops_per_second"] > 0


def test_a_session_chains_the_layers_of_a_large_image(tmp_path):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=(1, 8, 96, 96)).astype(np.float32)}
    nodes = [
        small_graphs.node("Conv", "x expansion", "wide"),
        small_graphs.node("Conv", "wide filters", "y", group=32, pads=[1] * 4),
    ]
    weights = {"expansion": rng.normal(size=(32, 8, 1, 1)), "filters": rng.normal(size=(32, 1, 3, 3))}
    stored = {name: array.astype(np.float32) for name, array in weights.items()}
    block = small_graphs.model(nodes, feeds, {"y": np.zeros((1, 32, 96, 96), np.float32)}, 17, **stored)
    small_graphs.assert_as_onnxruntime(block, feeds)
    (tmp_path / "block.onnx").write_bytes(block.SerializeToString())
    result = command_json("bench", tmp_path / "block.onnx", "--runs", 1, "--threads", 2, "--profile")
    assert "chain conv, depthwise" in [kernel["kernel"] for kernel in result["profile"]["kernels"]]


def test_bench_counts_its_own_memory_and_not_its_callers():
    ballast = np.ones(1 << 29, np.uint8)
    assert 1e6 < command_json("bench", "model.onnx", "--runs", 1)["peak_bytes"] < ballast.nbytes


def test_devices_starts_with_the_cpu():
    assert command_json("devices")[0]["name"] == "cpu"


def test_names_cannot_steer_the_terminal(workplace):
    name = "\x1b[2J\x9b\u202e"
    (workplace / "sub.onnx").write_bytes(toys.difference(name))
    toys.write_photos(workplace / "odd", {name: (0, 0, 0), "white": (255, 255, 255)})
    results = [
        command("inspect", "sub.onnx"),
        command("run", "sub.onnx", "b=x.npy", status=1),
        command("train", "model.onnx", "odd", "-o", "out.onnx", "--epochs", 1),
        command("eval", "out.onnx", "odd"),
        command("run", "out.onnx", "new.jpg", "--top", 2),
    ]
    assert not any(set("\x1b\x9b\u202e") & set(result.stdout + result.stderr) for result in results)
    assert r"\x1b[2J" in results[-1].stdout
    assert command_json("inspect", "sub.onnx")["inputs"][0]["name"] == name


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("optimize absent.onnx -o out.onnx", "absent.onnx"),
        ("optimize empty.onnx -o out.onnx", "empty"),
        ("optimize cut.onnx -o out.onnx", "cut.onnx"),
        ("optimize new.jpg -o out.onnx", "new.jpg"),
        ("optimize model.onnx -o absent/out.onnx", "absent"),
        ("run odd.onnx x.npy -o out.npz", "Frobnicate.*Wibble"),
        ("run model.onnx z=x.npy -o out.npz", '"z".*"x"'),
        ("run model.onnx x=flat.npy -o out.npz", "shape"),
        ("run model.onnx x=wide.npy -o out.npz", "float64"),
        ("run model.onnx x=x.npy x.npy", "twice"),
        ("run mine.onnx x=x.npy new.jpg", "both"),
        ("run model.onnx new.jpg", "--normalize"),
        ("run mine.onnx absent.jpg", "absent.jpg"),
        ("run mine.onnx new.jpg --device abacus", "abacus"),
        ("optimize model.onnx -o out.onnx --device abacus", "abacus"),
        ("run model.onnx x.npy -o model.onnx", "a file of its own"),
        ("train model.onnx photos -o out.onnx --report model.onnx", "a file of its own"),
        ("train model.onnx photos -o out.onnx --checkpoint model.onnx", "a file of its own"),
        ("eval model.onnx photos", "--normalize"),
        ("train model.onnx bare -o out.onnx", "bare"),
        ("train model.onnx photos -o absent/out.onnx", "absent"),
        ("train model.onnx photos -o out.onnx --momentum -1", "momentum"),
        ("train model.onnx photos -o out.onnx --freeze nothing*", "nothing"),
        ("bench model.onnx --shape z=1x3", '"z".*"x"'),
    ],
)
def test_bad_input_gets_one_message_and_touches_nothing(workplace, words, cause):
    model = toys.classifier()
    files = {"empty": b"", "cut": model[: len(model) // 2], "odd": unknown_operators(), "out": b"precious"}
    for name, content in files.items():
        (workplace / f"{name}.onnx").write_bytes(content)
    np.save("flat.npy", np.zeros(3, np.float32))
    np.save("wide.npy", np.load("x.npy").astype(np.float64))
    (workplace / "bare").mkdir()
    before = set(workplace.iterdir())
    result = command(*words.split(), "--quiet", status=1)
    assert result.stdout == "" and result.stderr.count("error: ") == 1
    assert re.search(cause, result.stderr, re.DOTALL)
    assert set(workplace.iterdir()) == before and (workplace / "out.onnx").read_bytes() == b"precious"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("polish", "polish"),
        ("train model.onnx photos", "--output"),
        ("train model.onnx photos -o out.onnx --epoch 3", "--epoch"),
        ("train model.onnx photos -o out.onnx --epochs 2.5", "whole number"),
        ("train model.onnx photos -o out.onnx --lr 0,01", "--lr"),
        ("train model.onnx photos -o out.onnx --optimizer lion", "sgd, adamw"),
        ("train model.onnx photos -o out.onnx --resume", "--checkpoint"),
        ("run model.onnx", "INPUT"),
        ("run model.onnx x.npy -o y.npy", ".npz"),
        ("run model.onnx x.npy --threads -1", "--threads"),
        ("inspect model.onnx model.onnx", "unexpected"),
        ("bench model.onnx --shape 1x3", "NAME="),
    ],
)
def test_wrong_usage_ends_with_2(words, cause):
    result = command(*words.split(), status=2)
    assert result.stdout == "" and cause in result.stderr


def test_a_full_disk_under_stdout_is_an_error():
    with open("/dev/full", "w") as full:
        result = subprocess.run([COMMAND, "inspect", "model.onnx"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "standard output" in result.stderr


def test_quiet_leaves_only_results():
    result = command("run", "model.onnx", "x.npy", "-o", "out.npz", "--quiet")
    assert result.stderr == "" and result.stdout.startswith("y  float32  [2, 4]")
