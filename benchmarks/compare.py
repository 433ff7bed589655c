"""Times burnish beside its peers, in alternating rounds on the same CPUs, and checks that their results agree."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image

import reporting
from engines import ENGINES, OURS, Job
from workers import EngineFailure, Host

MODELS = ["resnet18", "resnet50", "mobilenetv2_100", "efficientnet_b0", "vit_small_patch16_224", "minilm"]
OTHERS = [
    "bilstm",
    "convnext_tiny",
    "densenet121",
    "ghostnet_100",
    "inception_v3",
    "levit_128",
    "lstm",
    "mixer_s16_224",
    "mobilenetv3_large_100",
    "mobilevit_xs",
    "poolformer_s12",
    "regnety_004",
    "resnext50_32x4d",
    "swin_tiny_patch4_window7_224",
]
TEXT_MODELS = ("minilm", "lstm", "bilstm")
FEWEST_ROUNDS, MOST_ROUNDS = 3, 15
USUAL_BATCH = {"inference": 1, "training": 16}
# Relative to the largest value of an output, or to the first step's loss.
TOLERANCE = {"f32": 2e-3, "half": 5e-2, "int8": 0.1}
ONLY_AVX2 = {
    "BURNISH_NO_AVX512": "1",
    "BURNISH_NO_VNNI": "1",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=MODELS, help="names, or FILE.onnx with its inputs in any FILE.npz")
    add("--others", action="store_true", help=f"instead, {len(OTHERS)} further architectures")
    add("--all", action="store_true", help=f"instead, all {len(MODELS + OTHERS)} architectures")
    add("--release", type=Path, metavar="FOLDER", help="another build of burnish, to time as one more engine")
    add("--mode", choices=[*USUAL_BATCH, "both"], default="both")
    add("--engines", default=",".join(ENGINES), help="default: %(default)s")
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="default: %(default)s")
    add("--batch", type=int, help="default: 1 for inference, 16 for training")
    add("--shape", action="append", default=[], metavar="NAME=1x3x224x224", help="for a file's open input")
    add("--photo", type=Path, help="for a file's image input, so that a detector has boxes to suppress")
    add("--precision", choices=["f32", "bf16", "int8"], default="f32", help="int8 quantizes the named models")
    add(
        "--avx2",
        action="store_true",
        help="without AVX-512 and VNNI; only burnish, OpenVINO and PyTorch can be",
    )
    add("--device", choices=["cpu", "opencl"], default="cpu", help="only engines that have it take part")
    add("--torch-device", metavar="cuda|cpu", help="PyTorch's name for the OpenCL device, to time it there too")
    add("--rounds", type=int, help=f"default: {MOST_ROUNDS}, or down to {FEWEST_ROUNDS} where a run is slow")
    add("--seconds", type=float, default=0.1, help="for each engine in each round; default: %(default)s")
    add("--starts", type=int, default=1, help="fresh processes in which to time the first result; default: 1")
    add("--quick", action="store_true", help=f"{FEWEST_ROUNDS} rounds")
    add("--cache", type=Path, default=Path("build/models"), help="for exported models; default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="write all figures")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the ratios")
    arguments = parser.parse_args()
    arguments.models = MODELS + OTHERS if arguments.all else OTHERS if arguments.others else arguments.models
    arguments.engines = arguments.engines.split(",")
    if unknown := set(arguments.engines) - set(ENGINES):
        parser.error(f"unknown engines: {', '.join(unknown)}")
    if arguments.release is None:
        arguments.engines = [key for key in arguments.engines if key != "release"]
    elif not (arguments.release / "python" / "burnish").is_dir():
        parser.error(f"{arguments.release} has no python/burnish; build the target burnish_python there")
    if arguments.torch_device is None:
        arguments.engines = [key for key in arguments.engines if key != "eager"]
    elif arguments.device != "opencl":
        parser.error("--torch-device needs --device opencl")
    if arguments.precision == "int8":
        arguments.mode = "inference"
        arguments.engines = [key for key in arguments.engines if key in ("burnish", "onnxruntime", "openvino")]
    if arguments.avx2:
        arguments.engines = [key for key in arguments.engines if key in (*OURS, "openvino", "torch")]
        os.environ.update(ONLY_AVX2)
    arguments.rounds = arguments.rounds or (FEWEST_ROUNDS if arguments.quick else None)
    return arguments


def export(models: list[str], mode: str, batch: int, cache: Path) -> list[Path]:
    """Returns their files. One process writes all that the cache lacks, since PyTorch takes seconds to import."""
    paths = {model: cache / f"{model}.{mode}.b{batch}.onnx" for model in models if not model.endswith(".onnx")}
    if missing := [word for model, path in paths.items() if not path.exists() for word in (model, path)]:
        exporter = Path(__file__).with_name("architectures.py")
        subprocess.run([sys.executable, exporter, str(batch), mode, *missing], check=True)
    return [paths.get(model, Path(model)) for model in models]


def model_file(model: str, mode: str, batch: int, cache: Path, int8: bool = False) -> Path:
    (path,) = export([model], mode, batch, cache)
    if model.endswith(".onnx") or not int8:
        return path
    quantized = path.with_suffix(".int8.onnx")
    if not quantized.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("int8.py"), path, quantized], check=True)
    return quantized


def made_up_input(value: onnx.ValueInfoProto, batch: int, shapes: dict[str, str]) -> np.ndarray:
    declared = [size.dim_value for size in value.type.tensor_type.shape.dim]
    usual = [batch] + [224 if len(declared) == 4 else 128] * len(declared)
    shape = [size if size > 0 else usual[axis] for axis, size in enumerate(declared)]
    if value.name in shapes:
        shape = [int(size) for size in shapes[value.name].split("x")]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return np.random.default_rng(0).uniform(0, 1 if dtype.kind == "f" else 2, shape).astype(dtype)


def with_photo(feeds: dict[str, np.ndarray], photo: Path, model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Normalizes it as the model's metadata says, or else to 0..1. A detector's sizes and scales become ones."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    how = {"mean": 0, "std": 1, "bgr": False} | json.loads(metadata.get("burnish.preprocess", "{}"))

    def like(feed: np.ndarray) -> np.ndarray:
        if feed.ndim != 4:
            return np.ones_like(feed)
        pixels = np.asarray(Image.open(photo).convert("RGB").resize((feed.shape[3], feed.shape[2])))
        planes = ((pixels / 255 - how["mean"]) / how["std"]).transpose(2, 0, 1)[:: -1 if how["bgr"] else 1]
        return np.ascontiguousarray(np.broadcast_to(planes, feed.shape), feed.dtype)

    return {name: like(feed) for name, feed in feeds.items()}


def make_job(model: str, mode: str, arguments: argparse.Namespace) -> Job:
    batch = arguments.batch or USUAL_BATCH[mode]
    path = model_file(model, mode, batch, arguments.cache, arguments.precision == "int8")
    file = onnx.load(path, load_external_data=False)
    graph = file.graph
    stored = {tensor.name for tensor in graph.initializer}
    shapes = dict(shape.rsplit("=", 1) for shape in arguments.shape)
    feeds = {value.name: made_up_input(value, batch, shapes) for value in graph.input if value.name not in stored}
    if model in TEXT_MODELS:
        feeds["x"] = np.random.default_rng(0).integers(30000, size=feeds["x"].shape)
    if arguments.photo:
        feeds = with_photo(feeds, arguments.photo, file)
    if path.with_suffix(".npz").exists():
        feeds |= np.load(path.with_suffix(".npz"))
    target = np.arange(batch) % 10 if mode == "training" else None
    outputs = [value.name for value in graph.output]
    name = Path(model).stem if model.endswith(".onnx") else model
    is_quantized = any(node.op_type.endswith("QuantizeLinear") for node in graph.node)
    precision = "int8" if is_quantized and arguments.precision != "bf16" else arguments.precision
    places = arguments.device, arguments.cache, arguments.torch_device or "cpu"
    return Job(name, path, feeds, outputs, target, arguments.threads, precision, *places)


def difference(got: list[np.ndarray], wanted: list[np.ndarray]) -> float:
    """The largest error, relative to each output's largest value; 1 if they cannot be compared."""
    if [array.size for array in got] != [array.size for array in wanted]:
        return 1.0
    pairs = [(a.astype(float).ravel(), b.astype(float).ravel()) for a, b in zip(got, wanted, strict=True) if b.size]
    return float(np.nan_to_num(np.max([np.abs(a - b).max() / max(np.abs(b).max(), 1e-6) for a, b in pairs]), nan=1))


def start(host: Host, job: Job, starts: int) -> tuple[dict[str, Any], list[np.ndarray]]:
    host.convert(job)
    times = []
    for _ in range(starts):
        host.finish()
        seconds, result = host.start(job)
        times.append(seconds)
    return {"first_result": statistics.median(times), "rounds": []}, result


def tolerances(results: dict[str, list[np.ndarray]], judge: str, job: Job) -> dict[str, float]:
    """How far each engine's results may be from the judge's."""
    if job.precision != "int8":
        half = job.precision == "bf16" or any(array.dtype == np.float16 for array in job.feeds.values())
        return dict.fromkeys(results, TOLERANCE["half" if half else "f32"])
    # One level's difference in an early layer spreads through all others, and without VNNI the peers saturate. So they
    # count whatever they give, and burnish may differ twice as much as they do.
    among_peers = max((difference(results[key], results[judge]) for key in results if key != "burnish"), default=0)
    return dict.fromkeys(results, np.inf) | {"burnish": max(TOLERANCE["int8"], 2 * among_peers)}


def compare(hosts: dict[str, Host], job: Job, arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Returns each engine's figures, or {"failure": why}."""
    figures, results, failures = {}, {}, {}
    for key, host in hosts.items():
        try:
            figures[key], results[key] = start(host, job, arguments.starts)
        except EngineFailure as failure:
            failures[key] = {"failure": str(failure)}
    # No round is spent on warming up: the medians leave out a slow beginning.
    enough = time.monotonic() + 2 * MOST_ROUNDS * arguments.seconds * len(figures)
    for number in range(arguments.rounds or MOST_ROUNDS):
        if not arguments.rounds and number >= FEWEST_ROUNDS and time.monotonic() > enough:
            break
        for key in list(figures)[:: -1 if number % 2 else 1]:
            figures[key]["rounds"].append(statistics.median(hosts[key].ask("measure", arguments.seconds)))

    judge = next((key for key in results if key not in OURS), "burnish")
    allowed = tolerances(results, judge, job)
    for key, own in figures.items():
        own["median"] = statistics.median(own["rounds"])
        own["peak_bytes"] = hosts[key].ask("peak_bytes")
        own["difference"] = difference(results[key], results[judge])
        own["agrees"] = own["difference"] <= allowed[key]
        hosts[key].finish()
    return figures | failures


def open_hosts(mode: str, arguments: argparse.Namespace, stack: ExitStack, versions: dict[str, str]) -> dict[str, Host]:
    able = [key for key in ENGINES if key in arguments.engines and getattr(ENGINES[key], mode)]
    able = [key for key in able if arguments.device in ENGINES[key].devices]
    able = [key for key in able if arguments.precision != "bf16" or ENGINES[key].has_bf16]
    hosts = {key: Host(key, arguments.release.resolve() if key == "release" else None) for key in able}
    for host in hosts.values():
        stack.callback(host.close)
    for key in list(hosts):
        try:
            versions[key] = hosts[key].wait_until_ready()
        except EngineFailure as failure:
            print(f"leaving out {key}: {failure}", file=sys.stderr)
            del hosts[key]
    return hosts


def main() -> int:
    arguments = parse_arguments()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    report: dict[str, Any] = {name: getattr(arguments, name) for name in ("threads", "precision", "device", "seconds")}
    report |= {"processor": processor[1] if processor else os.uname().machine, "versions": {}, "modes": {}}

    for mode, usual_batch in USUAL_BATCH.items():
        # PyTorch cannot train a file.
        models = [model for model in arguments.models if mode == "inference" or not model.endswith(".onnx")]
        if arguments.mode not in (mode, "both") or not models:
            continue
        section = report["modes"][mode] = {"batch": arguments.batch or usual_batch, "models": {}}
        export(models, mode, section["batch"], arguments.cache)
        print(reporting.heading(report, mode), flush=True)
        with ExitStack() as stack:
            hosts = open_hosts(mode, arguments, stack, report["versions"])
            for model in models:
                job = make_job(model, mode, arguments)
                section["models"][job.name] = compare(hosts, job, arguments)
                print(reporting.rows(job.name, section["models"][job.name]), flush=True)
                if arguments.json:
                    arguments.json.write_text(json.dumps(report, indent=1))
        print(reporting.summary(section["models"]))
        print(reporting.table(section["models"]))

    print(", ".join(f"{ENGINES[key].title} {version}" for key, version in report["versions"].items()))
    if arguments.chart:
        arguments.chart.write_text(reporting.chart([report]))
    ours = [row["burnish"] for mode in report["modes"].values() for row in mode["models"].values() if "burnish" in row]
    return 0 if all(figures.get("agrees") for figures in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
