"""Shows how burnish behaves beyond one process on a few cores: many cores, shared cores, idleness and larger inputs."""

import argparse
import difflib
import json
import math
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnx

import burnish
from compare import MODELS, USUAL_BATCH, made_up_input, model_file
from reporting import TITLES

# What starting a job and waiting for its end is taken to cost on many cores.
JOB_SECONDS = 3e-6


def bench(command: Path, model: Path, *flags: object) -> dict[str, Any]:
    words = [command, "bench", model, "--json", "--quiet", *flags]
    return json.loads(subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout)


def seconds_alone(alone: list[dict[str, Any]], many: list[dict[str, Any]]) -> list[float]:
    """For each kernel of `many`. Where the threads change how layers are joined, their kernels share the time."""
    names = ([(kernel["node"], kernel["bytes"]) for kernel in kernels] for kernels in (alone, many))
    seconds = []
    for tag, begin, end, first, last in difflib.SequenceMatcher(None, *names, autojunk=False).get_opcodes():
        timed = [kernel["seconds"] for kernel in alone[begin:end]]
        shares = [kernel["seconds"] for kernel in many[first:last]]
        seconds += timed if tag == "equal" else [sum(timed) * share / sum(shares) for share in shares]
    return seconds


def spread_over_cores(arguments: argparse.Namespace) -> None:
    """Each kernel's time on one thread, dealt out as the tasks that it makes for many."""
    cores = arguments.cores
    print(f"\nThe tasks for {cores} threads. The bound ignores memory, so it limits the gain and does not predict it.")
    print(f"{'model':18}{'mode':11}{'jobs':>6}{f'time with {cores} tasks or more':>28}{'bound':>8}")
    for mode, batch in USUAL_BATCH.items():
        for name in arguments.models:
            model = model_file(name, mode, batch, arguments.cache)
            flags = ["--profile", "--runs", 1, *["--train"] * (mode == "training")]
            reports = (bench(arguments.command, model, *flags, "--threads", threads) for threads in (1, cores))
            alone, many = (report["profile"]["kernels"] for report in reports)
            total = well_split = bound = 0.0
            for seconds, split in zip(seconds_alone(alone, many), many, strict=True):
                tasks = split["tasks"] / split["jobs"] if split["jobs"] else 1
                total += seconds
                well_split += seconds * (tasks >= cores)
                bound += seconds * math.ceil(tasks / cores) / tasks + JOB_SECONDS * split["jobs"] * (tasks > 1)
            jobs = sum(split["jobs"] for split in many)
            print(f"{TITLES.get(name, name):18}{mode:11}{jobs:6}{well_split / total:28.0%}{total / bound:7.0f}×")


def shared_cores(arguments: argparse.Namespace) -> None:
    print("\nTwo processes that each take all cores: their runs together, over those of one alone in the same time.")
    for name in arguments.models:
        model = model_file(name, "inference", 1, arguments.cache)
        alone = bench(arguments.command, model, "--seconds", 3)["runs"]
        with ThreadPoolExecutor(2) as pool:
            both = [pool.submit(bench, arguments.command, model, "--seconds", 3) for _ in range(2)]
        print(f"{TITLES.get(name, name):18}{sum(future.result()['runs'] for future in both) / alone:6.2f}")


def idleness(arguments: argparse.Namespace) -> None:
    model = model_file(arguments.models[0], "inference", 1, arguments.cache)
    session = burnish.InferenceSession(model)
    session.run(None, {"x": made_up_input(onnx.load(model).graph.input[0], 1, {})})
    before = time.process_time()
    time.sleep(2)
    print(
        f"\nIn the two seconds after a run, the process used {1e3 * (time.process_time() - before):.1f} ms of CPU time."
    )


def with_more_pixels(model: Path, folder: Path) -> Path | None:
    """A copy for images of ten times the area; None for a transformer, whose positions are fixed."""
    proto = onnx.load(model)
    if any(node.op_type == "Softmax" for node in proto.graph.node):
        return None
    for size in proto.graph.input[0].type.tensor_type.shape.dim[2:]:
        size.dim_value = round(size.dim_value * math.sqrt(10))
    onnx.save(proto, folder / model.name)
    return folder / model.name


def growth(arguments: argparse.Namespace) -> None:
    print("\nHow many times the time and the peak memory, for ten times the batch or the pixels.")
    print(f"{'model':18}{'mode':11}{'batch':>16}{'pixels':>16}")
    for mode, batch in {"inference": 1, "training": 2}.items():
        flags = ["--seconds", 1, *["--train"] * (mode == "training")]
        for name in arguments.models:
            small, large = (model_file(name, mode, size, arguments.cache) for size in (batch, 10 * batch))
            base = bench(arguments.command, small, *flags)
            with tempfile.TemporaryDirectory() as folder:
                models = filter(None, [large, with_more_pixels(small, Path(folder))])
                reports = [bench(arguments.command, model, *flags) for model in models]
            ratios = (report[key] / base[key] for report in reports for key in ("median_ms", "peak_bytes"))
            print(f"{TITLES.get(name, name):18}{mode:11}" + "".join(f"{ratio:8.1f}" for ratio in ratios), flush=True)


PARTS = {"tasks": spread_over_cores, "sharing": shared_cores, "idle": idleness, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=MODELS, help='"minilm", or timm names')
    add("--only", choices=PARTS, action="append")
    add("--cores", type=int, default=64, help="to make tasks for; default: %(default)s")
    add("--command", type=Path, default=Path("build/bin/burnish"), help="default: %(default)s")
    add("--cache", type=Path, default=Path("build/models"), help="for exported models; default: %(default)s")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for part in arguments.only or PARTS:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
