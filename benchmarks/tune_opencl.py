"""Finds the first OpenCL device's best blocks, and prints its line for src/opencl/kernels/tiles.txt."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from opencl_kernels import COMMAND, Convolution, Gemm, KernelFailure, Workload

TABLE = Path(__file__).parents[1] / "src/opencl/kernels/tiles.txt"
BLOCKS = (
    "128x128x16/8x8 128x128x8/8x8 128x128x16/16x8 256x128x8/16x8 128x256x8/8x16 256x128x8/8x8 128x64x16/8x8 "
    "128x64x16/8x4 64x128x16/8x8 64x64x16/8x8 64x64x16/8x4 64x64x16/4x4 32x64x32/4x4 32x32x32/4x4 128x32x16/8x4 "
    "128x32x16/4x4 256x16x16/8x4 128x16x16/4x4"
).split()
# Large, as in training; small, as at batch 1; and narrow, as in mobile networks.
GEMMS = [
    *(Gemm(4096, 4096, 4096), Gemm(12608, 1536, 384), Gemm(25088, 128, 1152), Gemm(100352, 64, 256)),
    *(Gemm(197, 1536, 384), Gemm(784, 128, 512), Gemm(49, 2048, 512)),
    *(Gemm(100352, 24, 144), Gemm(401408, 16, 32)),
]
SIDES = {16: 56, 32: 56, 64: 56, 128: 28, 256: 14, 512: 7}
CONVOLUTIONS = [Convolution(batch, channels, side) for channels, side in SIDES.items() for batch in (1, 64)]
QUICK_BLOCKS = ["128x128x8/8x8", "64x64x16/8x4", "128x16x16/4x4"]
QUICK_GEMMS = [Gemm(256, 256, 256), Gemm(49, 128, 128), Gemm(2048, 16, 32)]
QUICK_CONVOLUTIONS = [Convolution(1, 16, 16), Convolution(1, 64, 16)]
# A block stays in the list only if it saves more than this share of the time.
NOISE = 0.01


def print_row(title: str, cells: list[str]) -> None:
    print("".join(f"{cell:>17}" for cell in cells), title, flush=True)


def measure(workload: Workload, tiles: str) -> list[float] | None:
    """Prints a row. A failure returns None, so that a wrong block is never chosen."""
    try:
        seconds = workload.seconds(tiles)
    except KernelFailure as failure:
        print(f"{tiles}: {failure}", flush=True)
        return None
    print_row(tiles or "as built", [f"{1e6 * value:.0f}" for value in seconds])
    return seconds


def mean_time(workload: Workload, blocks: list[str]) -> float:
    return geometric_mean(measure(workload, ",".join(blocks)) or [math.inf])


def winners(times: dict[str, list[float]]) -> list[str]:
    """The blocks that are the fastest for some GEMM, in the order of the GEMMs."""
    return list(dict.fromkeys(min(zip(column, times, strict=True))[1] for column in zip(*times.values(), strict=True)))


def tune_blocks(workload: Workload, candidates: list[str]) -> list[str]:
    times = {block: seconds for block in candidates if (seconds := measure(workload, block))}
    if not times:
        sys.exit("No block works on this device.")
    # burnish picks from a list by an estimate, which may miss the fastest. So the list is timed as a whole.
    blocks = winners(times)
    best = mean_time(workload, blocks)
    for block in blocks[::-1]:
        others = [other for other in blocks if other != block]
        if others and (time := mean_time(workload, others)) <= best * (1 + NOISE):
            blocks, best = others, time
    if math.isinf(best):
        sys.exit("No list of blocks works on this device.")
    print(
        f"The chosen blocks take {best / mean_time(workload, []):.2f} of the time of those that burnish was built with."
    )
    return blocks


def least_channels(channels: list[int], direct: list[float], winograd: list[float]) -> int:
    """The threshold with the least geometric mean of the times; 0 stands for never."""

    def mean(least: int) -> float:
        return geometric_mean(w if 0 < least <= c else d for c, d, w in zip(channels, direct, winograd, strict=True))

    return min([0, *sorted(set(channels), reverse=True)], key=mean)


def tune_winograd(workload: Workload, channels: list[int], blocks: list[str]) -> int:
    direct, winograd = (measure(workload, ",".join([*blocks, f"winograd={least}"])) for least in (0, 1))
    if direct is None:
        sys.exit("Convolution does not work with these blocks.")
    return least_channels(channels, direct, winograd) if winograd else 0


def with_line(table: str, line: str) -> str:
    """Replaces the device's line. It goes first, where no line with a shorter name can take its place."""
    name = line.partition(" ")[2]
    comments = [old for old in table.splitlines() if old.startswith("#")]
    others = [old for old in table.splitlines() if not old.startswith("#") and old.partition(" ")[2] != name]
    return "\n".join([*comments, line, *others, ""])


def device_name() -> str:
    """With the bracket that follows it, so that the line for an RTX 4070 does not also serve an RTX 4070 Ti."""
    devices = json.loads(subprocess.check_output([COMMAND, "devices", "--json"]))
    if len(devices) < 2:
        sys.exit("There is no OpenCL device.")
    description = devices[1]["description"]
    return description[: max(description.find(" (GPU, "), description.find(" (not a GPU, ")) + 2]


def uses_blocks(workload: Workload) -> bool:
    """Only the desktop style does, and only it has Winograd's algorithm."""
    return any("winograd" in kernel["kernel"] for kernel in workload.profile("winograd=1", runs=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", metavar="BLOCK", help=f"default: {len(BLOCKS)}, such as {BLOCKS[0]}")
    parser.add_argument("--quick", action="store_true", help="small sizes and few blocks, to try this script")
    parser.add_argument("--write", nargs="?", type=Path, const=TABLE, metavar="FILE", help="put the line in the table")
    arguments = parser.parse_args()
    if arguments.write and not arguments.write.is_file():
        parser.error(f"there is no {arguments.write}; leave out --write, and copy the line")
    gemms, convolutions = (QUICK_GEMMS, QUICK_CONVOLUTIONS) if arguments.quick else (GEMMS, CONVOLUTIONS)
    name = device_name()

    with tempfile.TemporaryDirectory() as scratch:
        if not uses_blocks(Workload(QUICK_CONVOLUTIONS[:1], Path(scratch))):
            sys.exit("The device's style has no blocks. To tune them all the same, set BURNISH_OPENCL_STYLE=desktop.")
        print("Microseconds of GEMMs, by rows x columns x depth")
        print_row("", list(map(str, gemms)))
        candidates = arguments.blocks or (QUICK_BLOCKS if arguments.quick else BLOCKS)
        blocks = tune_blocks(Workload(gemms, Path(scratch)), candidates)
        print("\nMicroseconds of 3 x 3 convolutions, by the shape of their images")
        print_row("", list(map(str, convolutions)))
        least = tune_winograd(Workload(convolutions, Path(scratch)), [c.channels for c in convolutions], blocks)

    line = f"{','.join(blocks)},winograd={least} {name}"
    print(f"\n{line}")
    if arguments.write:
        arguments.write.write_text(with_line(arguments.write.read_text(), line))


if __name__ == "__main__":
    try:
        main()
    except KernelFailure as failure:
        sys.exit(str(failure))
