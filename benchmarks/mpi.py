"""Times data-parallel training on this machine: one rank against several, burnish beside PyTorch's DDP on Gloo.

Each rank has one thread and a batch of its own, so perfect scaling multiplies the rate by the number of ranks.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compare import model_file
from engines import ENGINES, LEARNING_RATE, MOMENTUM

WARM_UP_STEPS = 2
IMAGE = (3, 224, 224)
TRANSPORTS = {
    "shared memory": ["--mca", "btl", "self,vader"],
    "TCP": ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"],
}
LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/tx_bytes")
Step = Callable[[], object]


class Timing(NamedTuple):
    seconds: float
    sent_bytes: float


def burnish_step(arguments: argparse.Namespace, x: np.ndarray, target: np.ndarray) -> Step:
    import burnish

    optimizer = burnish.SGD(lr=LEARNING_RATE, momentum=MOMENTUM)
    trainer = burnish.Trainer(arguments.file, optimizer=optimizer, threads=1, distributed=True)
    return lambda: trainer.step({"x": x}, target)


def torch_step(arguments: argparse.Namespace, x: np.ndarray, target: np.ndarray) -> Step:
    import torch

    import architectures

    torch.set_num_threads(1)
    module = architectures.create(arguments.model).train().to(memory_format=torch.channels_last)
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    if ranks > 1:
        torch.distributed.init_process_group("gloo", f"file://{arguments.meeting}", rank=rank, world_size=ranks)
        module = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True, static_graph=True)
    optimizer = torch.optim.SGD(module.parameters(), lr=LEARNING_RATE, momentum=MOMENTUM, fused=True)
    images, labels = torch.from_numpy(x).contiguous(memory_format=torch.channels_last), torch.from_numpy(target)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(images), labels).backward()
        optimizer.step()

    return step


def be_a_rank(arguments: argparse.Namespace) -> None:
    """Rank 0 prints a step's median seconds, and the bytes that each rank sends over the loopback in one."""
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    x = np.random.default_rng(rank).standard_normal((arguments.batch, *IMAGE), np.float32)
    step = {"burnish": burnish_step, "torch": torch_step}[arguments.engine](arguments, x, np.arange(len(x)) % 10)
    marks = []
    for _ in range(WARM_UP_STEPS + arguments.steps):
        step()
        marks.append((time.perf_counter(), int(LOOPBACK_BYTES.read_text())))
    if rank == 0:
        seconds, sent = np.median(np.diff(marks[WARM_UP_STEPS - 1 :], axis=0), axis=0)
        print(seconds, sent / int(os.environ["OMPI_COMM_WORLD_SIZE"]))


def launch(arguments: argparse.Namespace, engine: str, ranks: int, transport: str) -> Timing:
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    launcher += ["--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo", *TRANSPORTS[transport]]
    with tempfile.TemporaryDirectory() as folder:
        own = ["--engine", engine, "--file", str(arguments.file), "--meeting", f"{folder}/gloo"]
        command = [*launcher, sys.executable, __file__, *sys.argv[1:], *own]
        variables = ENGINES[engine].variables() | {"GLOO_SOCKET_IFNAME": "lo"}
        printed = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout
    return Timing(*map(float, printed.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", default="resnet18", help="a timm name; default: %(default)s")
    add("--ranks", type=int, default=2, help="default: %(default)s")
    add("--batch", type=int, default=16, help="for each rank; default: %(default)s")
    add("--steps", type=int, default=8, help="in each round; default: %(default)s")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add("--engines", default="burnish,torch", help="default: %(default)s")
    add("--cache", type=Path, default=Path("build/models"), help="for exported models; default: %(default)s")
    add("--file", type=Path, help="an export of the model with its batch norms, in place of a new one")
    for internal in ("--engine", "--meeting"):
        add(internal, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.engine:
        be_a_rank(arguments)
        return

    arguments.file = arguments.file or model_file(arguments.model, "training", arguments.batch, arguments.cache)
    jobs = []
    for engine in arguments.engines.split(","):
        transports = TRANSPORTS if engine == "burnish" else ["TCP"]
        jobs += [(engine, 1, "TCP"), *((engine, arguments.ranks, transport) for transport in transports)]
    rounds = [{job: launch(arguments, *job) for job in jobs} for _ in range(arguments.rounds)]

    print(f"{arguments.model}, {arguments.batch} samples and one thread for each rank")
    print("| Engine | Ranks | Transport | Step, ms | Samples/s | Against one rank | MB a rank sends |\n|-|-|-|-|-|-|-|")
    for job in jobs:
        engine, ranks, transport = job
        seconds = statistics.median(times[job].seconds for times in rounds)
        gain = statistics.median(ranks * times[engine, 1, "TCP"].seconds / times[job].seconds for times in rounds)
        figures = f"{1e3 * seconds:.0f} | {ranks * arguments.batch / seconds:.1f} | {gain:.2f}"
        sent = f"{rounds[0][job].sent_bytes / 1e6:.1f}" if ranks > 1 and transport == "TCP" else ""
        print(f"| {engine} | {ranks} | {transport if ranks > 1 else ''} | {figures} | {sent} |")


if __name__ == "__main__":
    main()
