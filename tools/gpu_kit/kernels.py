"""A large GEMM, the fold and the optimizers, as shares of what the device can do."""

import json
import re

from gpu_kit.machine import Machine, answer, lacking
from gpu_kit.table import Row, against, skipped

GEMM_TARGET = 0.75
BANDWIDTH_TARGET = 0.8
# By the names of their rows in benchmarks/bandwidth.cc.
STREAMS = {"fold": "Fold", "SGD, separate": "SGD with momentum", "AdamW": "AdamW"}


def limits(machine: Machine, floats: int) -> dict[str, float]:
    return dict(json.loads(answer(machine.run("limits", "opencl_limits", str(floats)), "{")))


def run_gemm(machine: Machine, quick: bool, counts: bool, peak_tflops: float | None) -> Row:
    size = 512 if quick else 8192
    title = f"GEMM of {size}, share of peak"
    if why := lacking("numpy", "onnx"):
        return skipped(title, why)
    peak = peak_tflops or limits(machine, 1_000_000)["flops_per_second"] / 1e12
    tflops = 2 * size**3 / float(machine.run_benchmark("gemm", "opencl_kernels.py", str(size)).split()[-1]) / 1e12
    note = f"{tflops:.3g} of {peak:.3g} TFLOP/s, {'as given' if peak_tflops else 'as measured'}"
    return against(title, tflops / peak, GEMM_TARGET, "{:.0%}", note, counts)


def run_bandwidth(machine: Machine, quick: bool, counts: bool) -> list[Row]:
    # Many times the largest cache of a GPU.
    weights = 4_000_000 if quick else 100_000_000
    copy = limits(machine, weights)["bytes_per_second"] / 1e9
    printed = machine.run("bandwidth", "bandwidth", "0", "opencl", str(weights))
    rates = {name: float(rate) for name, rate in re.findall(r"^(\S.*?)  +[\d.]+ +([\d.]+)", printed, re.MULTILINE)}
    notes = {name: f"{rates[name]:.0f} of {copy:.0f} GB/s" for name in STREAMS}
    return [
        against(f"{title}, share of a copy", rates[name] / copy, BANDWIDTH_TARGET, "{:.0%}", notes[name], counts)
        for name, title in STREAMS.items()
    ]
