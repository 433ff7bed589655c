"""What `enable_profiling` records: the loading and each run, as a trace that Chrome and Perfetto open."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3] + ".json"
        self._events: list[dict[str, object]] = []

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.time_ns()
        yield
        microseconds = {"ts": (start - self.start_ns) // 1000, "dur": (time.time_ns() - start) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": "Session", "name": name, "ph": "X", "args": {}, **place, **microseconds})

    def write(self) -> str:
        """Returns the file's path."""
        Path(self._path).write_text(json.dumps(self._events, indent=0))
        return self._path
