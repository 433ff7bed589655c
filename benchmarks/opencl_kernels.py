"""Times single GEMMs and convolutions on the first OpenCL device, without transfers, and checks them against float64.

As a program, it prints the seconds of one square GEMM: opencl_kernels.py SIZE
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

COMMAND = shutil.which("burnish") or Path(__file__).parents[1] / "build/bin/burnish"
# Relative to the largest result, as in the parity tests.
TOLERANCE = 3e-5


class KernelFailure(Exception):
    """The device refused a kernel, or gave a wrong result."""


@dataclass(frozen=True)
class Gemm:
    rows: int
    columns: int
    depth: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.depth}"

    def node(self, x: str, w: str, y: str) -> onnx.NodeProto:
        return helper.make_node("MatMul", [x, w], [y], name=y)

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (self.rows, self.depth), (self.depth, self.columns)

    def sample(self, x: np.ndarray, w: np.ndarray) -> tuple[slice, np.ndarray]:
        """Some rows, and their exact results. The step is odd, so that they fall on all rows of a block."""
        rows = slice(None, None, -(self.rows // 256 | 1))
        return rows, x[rows].astype(float) @ w.astype(float)


@dataclass(frozen=True)
class Convolution:
    """3 × 3, and as large at its output as at its input."""

    batch: int
    channels: int
    side: int

    def __str__(self) -> str:
        return f"{self.batch}x{self.channels}x{self.side}x{self.side}"

    def node(self, x: str, w: str, y: str) -> onnx.NodeProto:
        return helper.make_node("Conv", [x, w], [y], name=y, pads=[1] * 4)

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (self.batch, self.channels, self.side, self.side), (self.channels, self.channels, 3, 3)

    def sample(self, x: np.ndarray, w: np.ndarray) -> tuple[int, np.ndarray]:
        """The last image, and its exact result."""
        padded = np.pad(x[-1].astype(float), [(0, 0), (1, 1), (1, 1)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        return -1, np.tensordot(w.astype(float), patches, [(1, 2, 3), (0, 3, 4)])


class Workload:
    """One model in `folder`, which has an output for each problem."""

    def __init__(self, problems: list[Gemm] | list[Convolution], folder: Path) -> None:
        self._folder = folder
        self._samples = {}
        graph, feeds = helper.make_graph([], "problems", [], []), {}
        random = np.random.default_rng(0)
        for index, problem in enumerate(problems):
            x, w = (random.random(shape, np.float32) - 0.5 for shape in problem.shapes())
            feeds[f"x{index}"] = x
            graph.node.append(problem.node(f"x{index}", f"w{index}", f"y{index}"))
            graph.input.append(helper.make_tensor_value_info(f"x{index}", onnx.TensorProto.FLOAT, x.shape))
            graph.initializer.append(onnx.numpy_helper.from_array(w, f"w{index}"))
            graph.output.append(helper.make_tensor_value_info(f"y{index}", onnx.TensorProto.FLOAT, [None] * x.ndim))
            self._samples[f"y{index}"] = problem, *problem.sample(x, w)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, folder / "model.onnx")
        np.savez(folder / "inputs.npz", **feeds)

    def seconds(self, tiles: str) -> list[float]:
        """Each problem's shortest time, in a fresh process with `tiles` as BURNISH_OPENCL_TILES."""
        self._burnish(tiles, "run", "-o", self._folder / "outputs.npz")
        with np.load(self._folder / "outputs.npz") as outputs:
            for name, (problem, part, exact) in self._samples.items():
                error = np.abs(outputs[name][part] - exact).max() / np.abs(exact).max()
                if not error <= TOLERANCE:
                    raise KernelFailure(f"WRONG: {problem} is off by {error:.0e}")
        # The others change the layout of images, which a network does only at its ends.
        products = [kernel for kernel in self.profile(tiles, runs=5) if kernel["kernel"].startswith(("matmul", "conv"))]
        seconds = [sum(k["seconds"] for k in products if f'"{name}"' in k["node"]) for name in self._samples]
        if not all(seconds):
            raise KernelFailure("the profile lacks a product's kernel")
        return seconds

    def profile(self, tiles: str, runs: int) -> list[dict[str, Any]]:
        return json.loads(self._burnish(tiles, "bench", "--profile", "--json", f"--runs={runs}"))["profile"]["kernels"]

    def _burnish(self, tiles: str, verb: str, *options: str | Path) -> str:
        words = [COMMAND, verb, self._folder / "model.onnx", self._folder / "inputs.npz", "--device=opencl", *options]
        result = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"BURNISH_OPENCL_TILES": tiles})
        if result.returncode != 0:
            raise KernelFailure(" ".join(result.stderr.split())[:300] or f"it ended with status {result.returncode}")
        return result.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            workload = Workload([Gemm(*[int(sys.argv[1])] * 3)], Path(scratch))
            print(workload.seconds(os.environ.get("BURNISH_OPENCL_TILES", ""))[0])
        except KernelFailure as failure:
            sys.exit(str(failure))
