"""Tests and times burnish on this machine's first OpenCL device, and prints one table."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from gpu_kit import drivers, kernels, models, parity
from gpu_kit.machine import Failure, Machine, is_gpu, lacking, prepend
from gpu_kit.table import FAILED, Row, failed, render

PARTS = ["parity", "gemm", "bandwidth", "inference", "training"]
NO_DEVICE = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
    add("--quick", action="store_true", help="few tests, one model and small sizes, to try the kit")
    add("--models", type=lambda text: text.split(","), metavar="A,B", help=f"default: {','.join(models.MODELS)}")
    add("--filter", metavar="PATTERN", help=f"of the parity tests, as for GoogleTest; default: {parity.ALL}")
    add("--jobs", type=int, metavar="N", help="processes for the parity tests; default: one for each core, up to 16")
    add("--peak", type=float, metavar="TFLOPS", help="the card's float32 peak; default: measure it")
    add("--work", type=Path, default=Path("gpu-kit-work"), metavar="FOLDER", help="default: %(default)s")
    add("--tune", nargs=argparse.REMAINDER, help="instead, run tune_opencl.py with the words that follow")
    add("--exec", nargs=argparse.REMAINDER, help="instead, run the command that follows, such as `burnish devices`")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if arguments.exec == []:
        parser.error("--exec needs a command")
    if any(number is not None and not number > 0 for number in (arguments.jobs, arguments.peak)):
        parser.error("--jobs and --peak must be positive")
    return arguments


def kit_environment(kit: Path, work: Path) -> dict[str, str]:
    programs = kit / "python/burnish/bin"
    environment = {"XDG_CACHE_HOME": str(work / "cache"), **os.environ}
    prepend(environment, "PATH", programs)
    prepend(environment, "PYTHONPATH", kit / "python")
    if subprocess.run([programs / "burnish", "--version"], capture_output=True).returncode != 0:
        prepend(environment, "LD_LIBRARY_PATH", kit / "python/burnish/lib/fallback")
    return environment


def run_part(part: str, machine: Machine, device: str, arguments: argparse.Namespace) -> list[Row]:
    quick = arguments.quick
    counts = is_gpu(device) and not quick
    if part == "parity":
        pattern = arguments.filter or (parity.QUICK if quick else parity.ALL)
        return [parity.run_parity(machine, pattern, arguments.jobs or min(len(os.sched_getaffinity(0)), 16))]
    if part == "gemm":
        return [kernels.run_gemm(machine, quick, counts, arguments.peak)]
    if part == "bandwidth":
        return kernels.run_bandwidth(machine, quick, counts)
    chosen = arguments.models or (models.MODELS[:1] if quick else models.MODELS)
    return models.run_models(machine, device, part, chosen, quick, counts)


def run_parts(machine: Machine, device: str, arguments: argparse.Namespace) -> list[Row]:
    """After Ctrl-C or a time limit's SIGTERM, returns what there is."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rows = []
    for part in arguments.parts or PARTS:
        print(f"Running {part}; the logs are in {machine.work}", file=sys.stderr)
        try:
            rows += run_part(part, machine, device, arguments)
        except Failure as failure:
            rows.append(failed(part, str(failure)))
        except KeyboardInterrupt:
            return [*rows, failed(part, "it was interrupted")]
    return rows


def hand_over(words: list[str], environment: dict[str, str]) -> int:
    try:
        return subprocess.call(words, env=environment)
    except OSError as error:
        sys.exit(f"Cannot run {words[0]}: {error.strerror}")


def main(folder: str) -> int:
    arguments = parse_arguments()
    kit, work = Path(folder), arguments.work.absolute()
    libraries = drivers.gpu_libraries(drivers.library_folders(os.environ))
    try:
        work.mkdir(parents=True, exist_ok=True)
        machine = Machine(kit, work, drivers.with_nvidia(kit_environment(kit, work), libraries, work / "vendors"))
        if arguments.exec:
            return hand_over(arguments.exec, machine.environment)
        device = machine.device()
    except (OSError, Failure) as error:
        sys.exit(f"The kit cannot start: {error}\nIt needs glibc 2.36, its programs executable, and --work writable.")

    if device is None or not is_gpu(device):
        print("There is no OpenCL driver with a device." if device is None else "OpenCL finds no GPU.")
        print(drivers.inventory(machine.environment, libraries), end="\n\n", flush=True)
    if device is None:
        return NO_DEVICE
    if arguments.tune is not None:
        if why := lacking("numpy", "onnx"):
            sys.exit(f"Cannot tune: {why}.")
        return hand_over([sys.executable, str(kit / "benchmarks/tune_opencl.py"), *arguments.tune], machine.environment)
    rows = run_parts(machine, device, arguments)
    print(render(device, rows), end="")
    return int(any(row.verdict == FAILED for row in rows))
