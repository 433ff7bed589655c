"""Large files: peak memory and the time to the first result, beside ONNX Runtime. With --nodes, large graphs instead.

The models are made up, in a temporary folder (TMPDIR). Each measurement has a process of its own, and finds the files
in the page cache. Peak memory is that process's largest resident set, Python and the engine included.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

FORMS = {
    "plain": "a table of tokens, products with transposed and plain weights, and a head; one data file",
    "tied": "the head is the table",
    "float16": "the weights are float16, and are cast",
    "files": "a data file for each tensor",
    "single": "one read-only file, so under 2 GB",
}
ENGINES = ("burnish", "onnxruntime")
TOKENS = 16


def write_language_model(path: Path, form: str, megabytes: float) -> None:
    """The table is a fifth of the file. The data starts at an odd offset."""
    dtype = np.dtype(np.float16 if form == "float16" else np.float32)
    elements = megabytes * 1e6 / dtype.itemsize
    width = 4096 if megabytes >= 1000 else 1024 if megabytes >= 200 else 512
    vocabulary = int(elements / 5 / width)
    layers = round(elements * (0.8 if form == "tied" else 0.6) / width**2)
    noise = (np.random.default_rng(0).standard_normal(1_000_003) / width**0.5).astype(dtype)
    nodes: list[onnx.NodeProto] = []
    tensors: list[onnx.TensorProto] = []

    def weight(rows: int) -> str:
        name = f"w{len(tensors)}"
        values = np.resize(np.roll(noise, len(tensors)), (rows, width))
        if form == "single":
            tensors.append(numpy_helper.from_array(values, name))
            return name
        tensor = onnx.TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(dtype), dims=values.shape)
        location = name if form == "files" else "weights"
        with (path.parent / location).open("ab") as file:
            file.write(b"" if file.tell() else b"\0")
            for key, value in (("location", location), ("offset", file.tell()), ("length", values.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            file.write(values.data)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensors.append(tensor)
        return add("Cast", name, to=onnx.TensorProto.FLOAT) if form == "float16" else name

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"v{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    table = weight(vocabulary)
    x = add("Gather", table, "tokens")
    for layer in range(layers):
        x = add("Tanh", add("Gemm", x, weight(width), transB=1) if layer % 2 else add("MatMul", x, weight(width)))
    x = add("Gemm", x, table if form == "tied" else weight(vocabulary), transB=1)
    save(path, nodes, helper.make_tensor_value_info("tokens", onnx.TensorProto.INT64, ["count"]), tensors)
    if form == "single":
        path.chmod(0o444)


def write_long_model(path: Path, count: int) -> None:
    """Convolutions with batch norms, and the shape arithmetic that exporters write."""
    rng = np.random.default_rng(0)
    nodes = []
    tensors = [numpy_helper.from_array(np.array([1]), "one")]
    x = "x"
    for i in range(count // 6):
        shapes = {"filters": (4, 4, 1, 1), "scale": (4,), "bias": (4,), "mean": (4,), "variance": (4,)}
        for name, shape in shapes.items():
            tensors.append(numpy_helper.from_array(rng.uniform(0.1, 0.5, shape).astype(np.float32), f"{name}{i}"))
        filters, *norm = (f"{name}{i}" for name in shapes)
        nodes += [
            helper.make_node("Conv", [x, filters], [f"conv{i}"]),
            helper.make_node("BatchNormalization", [f"conv{i}", *norm], [f"norm{i}"]),
            helper.make_node("Tanh", [f"norm{i}"], [f"tanh{i}"]),
            helper.make_node("Shape", [f"tanh{i}"], [f"shape{i}"]),
            helper.make_node("Mul", [f"shape{i}", "one"], [f"target{i}"]),
            helper.make_node("Reshape", [f"tanh{i}", f"target{i}"], [x := f"y{i}"]),
        ]
    save(path, nodes, helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 4, 4, 4]), tensors)


def save(path: Path, nodes: list[onnx.NodeProto], x: onnx.ValueInfoProto, tensors: list[onnx.TensorProto]) -> None:
    y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "large", [x], [y], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def first_result(engine: str, path: Path, threads: int) -> tuple[float, int, np.ndarray]:
    """Seconds, the peak in bytes, and the result."""
    session: Any
    if engine == "burnish":
        import burnish

        start = time.perf_counter()
        session = burnish.InferenceSession(path, threads=threads)
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        start = time.perf_counter()
        session = onnxruntime.InferenceSession(path, options)
    result = session.run(None, {"tokens": np.arange(TOKENS) * 37})[0]
    seconds = time.perf_counter() - start
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) * 1024, result


def optimize_and_train(path: Path, threads: int) -> tuple[float, float]:
    import burnish

    x = np.ones((1, 4, 4, 4), np.float32)
    start = time.perf_counter()
    burnish.optimize(path)
    middle = time.perf_counter()
    burnish.Trainer(path, loss="mse", threads=threads).step({"x": x}, x)
    return middle - start, time.perf_counter() - middle


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def compare_loading(form: str, megabytes: float, threads: int, rounds: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        write_language_model(path, form, megabytes)
        size = sum(file.stat().st_size for file in path.parent.iterdir())
        # An engine's rounds follow each other, and so use the same memory. A virtual machine may have given unused
        # memory back to its host, and getting that again takes longer than all the rest.
        runs = [[isolated(first_result, engine, path, threads) for _ in range(rounds)] for engine in ENGINES]
    ours, theirs = (min(results, key=lambda run: run[0]) for results in runs)
    np.testing.assert_allclose(ours[2], theirs[2], atol=1e-3 * np.abs(theirs[2]).max())
    cells = [f"{size / 1e6:.0f}", *(f"{run[1] / size:.2f}" for run in (ours, theirs))]
    cells += [f"{ours[0]:.2f}", f"{theirs[0]:.2f}", f"{theirs[0] / ours[0]:.2f}×"]
    return f"| {form} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["plain", "tied"], help=str(FORMS))
    parser.add_argument("--megabytes", type=float, default=2400, help="of the files")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    parser.add_argument("--nodes", nargs="+", type=int, help="time optimize and the first training step at these sizes")
    options = parser.parse_args()
    if options.nodes:
        print("| Nodes | optimize, s | First training step, s |\n|-|-|-|")
        for count in options.nodes:
            with tempfile.TemporaryDirectory() as folder:
                write_long_model(path := Path(folder, "model.onnx"), count)
                runs = [isolated(optimize_and_train, path, options.threads) for _ in range(options.rounds)]
            print(f"| {count:,} |", *(f"{min(seconds):.2f} |" for seconds in zip(*runs, strict=True)), flush=True)
        return
    print("| Form | MB | Peak / file | ONNX Runtime's | First result, s | ONNX Runtime's | Speed |\n|-|-|-|-|-|-|-|")
    for form in options.forms:
        print(compare_loading(form, options.megabytes, options.threads, options.rounds), flush=True)


if __name__ == "__main__":
    main()
