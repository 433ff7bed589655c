"""Runs the device's tests against the float64 reference, in several processes, since each builds its own kernels."""

import re

from gpu_kit.machine import Machine, stop
from gpu_kit.table import FAILED, Row

ALL = "OpenCl*"
QUICK = "OpenClDevice.*:OpenClLookUp.*:OpenCl.matmul_b*"


def tally(logs: str, total: int, ended_well: bool, note: str) -> Row:
    """A test that began and never ended has crashed, and those after it in its process did not run."""
    begun = re.findall(r"\[ RUN      \] (\S+)", logs)
    passed = set(re.findall(r"\[       OK \] (\S+)", logs))
    if total > 0 and len(passed) == total and ended_well:
        return Row("Parity tests passed", f"{total} of {total}", "all", "met", note)
    wrong = [name for name in begun if name not in passed]
    names = ", ".join(wrong[:3] + ["..."] * (len(wrong) > 3))
    troubles = [f"{len(wrong)} failed: {names}"] * bool(wrong) + [f"{total - len(begun)} not run"] * (
        len(begun) < total
    )
    why = "; ".join(troubles) or ("a process ended badly" if total else "the filter matches no test")
    return Row("Parity tests passed", f"{len(passed)} of {total}", "all", FAILED, f"{why}; see parity-*.log")


def run_parity(machine: Machine, pattern: str, jobs: int) -> Row:
    words = "primitives_test", f"--gtest_filter={pattern}"
    total = len(re.findall(r"^  \w", machine.run("parity", *words, "--gtest_list_tests"), re.MULTILINE))
    variables = {"BURNISH_SLOW_TESTS": "1", "GTEST_TOTAL_SHARDS": str(jobs)}
    shards = [machine.start(f"parity-{i}", *words, GTEST_SHARD_INDEX=str(i), **variables) for i in range(jobs)]
    try:
        statuses = [shard.wait() for shard in shards]
    finally:
        for shard in shards:
            stop(shard)
    logs = "".join(machine.log(f"parity-{i}").read_text(errors="replace") for i in range(jobs))
    return tally(logs, total, not any(statuses), "" if pattern == ALL else f"only {pattern}")
