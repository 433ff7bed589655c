"""Runs the kit's programs on the device that was found."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


class Failure(Exception):
    """A program ended badly; the message is for the table."""


@dataclass(frozen=True)
class Machine:
    kit: Path
    # For logs, models and compiled kernels.
    work: Path
    environment: dict[str, str]

    def log(self, name: str) -> Path:
        return self.work / f"{name}.log"

    def start(self, name: str, *words: str | Path, **variables: str) -> subprocess.Popen[bytes]:
        """In a group of its own, so that `stop` reaches its children too."""
        with self.log(name).open("w") as log:
            environment = self.environment | variables
            return subprocess.Popen(words, stdout=log, stderr=log, env=environment, cwd=self.work, process_group=0)

    def run(self, name: str, *words: str | Path) -> str:
        """Returns what it printed."""
        process = self.start(name, *words)
        try:
            process.wait()
        finally:
            stop(process)
        text = self.log(name).read_text(errors="replace")
        if process.returncode != 0:
            last_line = text.strip().rpartition("\n")[2] or f"status {process.returncode}"
            raise Failure(f"{last_line[:200]}; see {self.log(name)}")
        return text

    def run_benchmark(self, name: str, script: str, *words: str | Path) -> str:
        return self.run(name, sys.executable, self.kit / "benchmarks" / script, *words)

    def device(self) -> str | None:
        """The description of the first OpenCL device. GPUs come first."""
        devices = json.loads(answer(self.run("devices", "burnish", "devices", "--json"), "["))
        return str(devices[1]["description"]) if len(devices) > 1 else None


def answer(text: str, beginning: str) -> str:
    """The last line that begins so. Drivers print warnings of their own."""
    return [line for line in text.splitlines() if line.startswith(beginning)][-1]


def stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def prepend(environment: dict[str, str], variable: str, folder: Path) -> None:
    environment[variable] = ":".join(filter(None, [str(folder), environment.get(variable)]))


def is_gpu(description: str) -> bool:
    return " (GPU, " in description


def lacking(*modules: str) -> str:
    """Says which of them this Python does not have, if any."""
    missing = [module for module in modules if find_spec(module) is None]
    return f"this Python lacks {', '.join(missing)}" if missing else ""
