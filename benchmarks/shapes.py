"""A model whose input changes its size at each call, beside ONNX Runtime, on one thread.

Each round opens fresh sessions, and takes the sizes twice in random order: when they are new, and when they have been
seen. The engines take turns call by call. The times are the processor's, and the medians of the rounds.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import burnish


def feeds_for(size: int, shapes: list[str], model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Floats from 0 to 1, and integers that are 0 or 1."""
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    feeds = {}
    for name, text in (shape.rsplit("=", 1) for shape in shapes):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[name])
        shape = [size if length == "N" else int(length) for length in text.split("x")]
        feeds[name] = np.random.default_rng(size).uniform(0, 1 if dtype.kind == "f" else 2, shape).astype(dtype)
    return feeds


def one_round(path: Path, calls: list[dict[str, np.ndarray]], random: np.random.Generator) -> np.ndarray:
    """Seconds for each call, as [new or seen, burnish or ONNX Runtime]. The very first call is left out."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = (burnish.InferenceSession(path, threads=1), onnxruntime.InferenceSession(path, options))
    for session in sessions:
        session.run(None, calls[0])
    seconds = np.zeros((2, 2))
    for totals in seconds:
        for index in random.permutation(np.arange(1, len(calls))):
            results = []
            for engine, session in enumerate(sessions):
                start = time.process_time()
                results.append(session.run(None, calls[index])[0])
                totals[engine] += time.process_time() - start
            np.testing.assert_allclose(*results, atol=2e-3 * np.abs(results[1]).max())
    return seconds / (len(calls) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("shapes", nargs="+", metavar="NAME=1x3x48xN", help="for each input; N is the size that changes")
    parser.add_argument("--sizes", nargs=3, type=int, required=True, metavar=("FIRST", "LAST", "STEP"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    first, last, step = options.sizes
    model = onnx.load(options.model, load_external_data=False)
    calls = [feeds_for(size, options.shapes, model) for size in range(first, last + 1, step)]
    random = np.random.default_rng(0)
    medians = np.median([one_round(options.model, calls, random) for _ in range(options.rounds)], axis=0)
    print(f"| {len(calls) - 1} sizes | burnish, ms | ONNX Runtime | Speed |\n|-|-|-|-|")
    for title, (ours, theirs) in zip(("new", "seen"), medians * 1e3, strict=True):
        print(f"| {title} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}× |")


if __name__ == "__main__":
    main()
