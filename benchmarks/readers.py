"""Gives the command large data, at a usual size and at ten times it, and prints processor time and peak memory.

    python benchmarks/readers.py                      # every case
    python benchmarks/readers.py texts zip_archive    # some

Each file in reader_cases/ lists its `CASES`. A case is a function that takes the scale, writes its models and data
into the current folder, and returns the command lines to measure. `train` is stopped once it has read and split the
data. The peak includes the pages of files that the command has mapped.
"""

import argparse
import importlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The cases take their tiny models from the tests.
sys.path += [str(ROOT / "tests/python"), str(ROOT / "build/python")]


def all_cases() -> dict[str, Callable[[int], list[str]]]:
    files = sorted((ROOT / "benchmarks/reader_cases").glob("*.py"))
    modules = [importlib.import_module(f"reader_cases.{file.stem}") for file in files]
    return {case.__name__: case for module in modules for case in module.CASES}


def case_names() -> list[str]:
    return list(all_cases())


def prepare(name: str, scale: int, folder: Path) -> list[str]:
    """A folder that was kept is not written again."""
    commands = folder / ".commands"
    if not commands.exists():
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        commands.write_text("\n".join(all_cases()[name](scale)))
    return commands.read_text().splitlines()


def measure(program: Path, line: str, folder: Path) -> tuple[float, float, str]:
    """Seconds, megabytes, and the message if the data is refused."""
    words = [str(program), *shlex.split(line), "--threads", "1"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        assert child.stderr is not None
        last = ""
        for last in child.stderr:
            if "to train on" in last:
                child.kill()
                break
        _, status, usage = os.wait4(child.pid, 0)
    refusal = "" if status == 0 or "to train on" in last else last.strip() or f"status {status}"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, refusal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", default="", help="only the command lines that start so, such as train")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs stay for the next time")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/burnish")
    options = parser.parse_args()
    # A child's peak starts at that of its parent, so another process imports the cases and writes the inputs.
    with ProcessPoolExecutor(1) as writer:
        for name in options.cases or writer.submit(case_names).result():
            for scale in options.scales:
                with tempfile.TemporaryDirectory() as scratch:
                    folder = (options.keep or Path(scratch)).resolve() / f"{name}-{scale}"
                    for line in writer.submit(prepare, name, scale, folder).result():
                        if not line.startswith(options.only):
                            continue
                        seconds, megabytes, refusal = measure(options.program.resolve(), line, folder)
                        figures = f"{seconds:7.2f} s {megabytes:6.0f} MB"
                        print(f"{name:20} {scale:2}x {line.split()[0]:8} {figures}  {refusal[:100]}", flush=True)


if __name__ == "__main__":
    main()
