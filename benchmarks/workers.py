"""Keeps each engine in a process of its own, which is stopped while another is timed.

A host process imports an engine once, and forks a fresh worker for each model.
"""

import importlib
import importlib.metadata
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from engines import ENGINES, Engine, Job


class EngineFailure(Exception):
    """The engine cannot do this job."""


class Host:
    def __init__(self, key: str, build: Path | None = None) -> None:
        """With a build folder, the engine is imported from there."""
        self.engine = ENGINES[key]
        paths = {"PYTHONPATH": str(build / "python"), "LD_LIBRARY_PATH": str(build / "lib")} if build else {}
        self._connection, remote = multiprocessing.Pipe()
        with remote:
            self._process = subprocess.Popen(
                [sys.executable, __file__, key, str(remote.fileno())],
                pass_fds=[remote.fileno()],
                env=self.engine.variables() | paths,
                stdout=subprocess.DEVNULL,
            )
        self._worker: int | None = None

    def wait_until_ready(self) -> str:
        """Returns the engine's version."""
        return self._receive()

    def convert(self, job: Job) -> None:
        if self.engine.convert:
            self._fork()
            self.ask("convert", job)
            self.finish()

    def start(self, job: Job) -> tuple[float, list[np.ndarray]]:
        """Returns the seconds from opening the file to the first result, and that result."""
        self._fork()
        return self.ask("start", job)

    def ask(self, *request: Any) -> Any:
        os.kill(self._worker, signal.SIGCONT)
        self._connection.send(request)
        answer = self._receive()
        os.kill(self._worker, signal.SIGSTOP)  # its idle threads may spin
        return answer

    def finish(self) -> None:
        if self._worker:
            os.kill(self._worker, signal.SIGKILL)
            self._worker = None
            self._connection.recv()

    def close(self) -> None:
        if self._worker:
            os.kill(self._worker, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def _fork(self) -> None:
        self._connection.send("fork")
        self._worker = self._receive()

    def _receive(self) -> Any:
        kind, answer = self._connection.recv()
        if kind == "answer":
            return answer
        if kind == "ended":
            self._worker = None
        self.finish()
        raise EngineFailure(answer)


class Worker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def convert(self, job: Job) -> None:
        self._engine.convert(job)

    def start(self, job: Job) -> tuple[float, list[np.ndarray]]:
        began = time.perf_counter()
        self._run = (self._engine.inference if job.target is None else self._engine.training)(job)
        result = self._run()
        return time.perf_counter() - began, [np.array(value) for value in result]

    def measure(self, seconds: float) -> list[float]:
        """Returns the time of each run, of which there is at least one."""
        marks = [time.perf_counter()]
        while len(marks) < 2 or marks[-1] - marks[0] < seconds:
            self._run()
            marks.append(time.perf_counter())
        return np.diff(marks).tolist()

    def peak_bytes(self) -> int:
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def work(engine: Engine, connection: Connection) -> None:
    worker = Worker(engine)
    connection.send(("answer", os.getpid()))
    while True:
        method, *arguments = connection.recv()
        try:
            connection.send(("answer", getattr(worker, method)(*arguments)))
        except Exception as error:
            connection.send(("failed", " ".join(str(error).split())[:160]))


def host(key: str, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its hosts and workers
    engine = ENGINES[key]
    try:
        modules = [importlib.import_module(name) for name in engine.modules]
    except ImportError as error:
        connection.send(("failed", str(error)))
        return
    connection.send(("answer", getattr(modules[0], "__version__", None) or importlib.metadata.version(key)))
    while connection.recv():
        if (pid := os.fork()) == 0:
            try:
                work(engine, connection)
            finally:
                os._exit(1)
        connection.send(("ended", f"it crashed with status {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}"))


if __name__ == "__main__":
    host(sys.argv[1], Connection(int(sys.argv[2])))
