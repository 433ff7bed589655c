"""Runs clang-tidy on the named source files, or on all that the build compiles.

A file is skipped if it passed before with the same flags, checks, content and project headers. The record of that is
in the user's cache, and holds for any checkout.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Debian's default, 14, cannot parse all the C++20 that g++ 12 does.
CLANG_TIDY = "clang-tidy-16"
ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "burnish" / "tidy"


def parsing_flags(command: str) -> list[str]:
    """Keeps the flags that decide what a file means. g++'s precompiled header, for one, is no use to clang."""
    words = shlex.split(command)
    flags = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith(("-I", "-D", "-std=")) or re.match(r"-m(?!tls)", word):
            flags.append(word)
    return flags


@functools.cache
def content(file: Path) -> str:
    return file.read_text()


def with_headers(source: Path, flags: list[str]) -> list[Path]:
    """Returns the file and all that it includes, directly or not, between quotes."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    files = [source]
    for file in files:
        for name in re.findall(r'^\s*#\s*include "(.+)"', content(file), re.MULTILINE):
            found = next((folder / name for folder in [file.parent, *folders] if (folder / name).is_file()), None)
            if found and found.resolve() not in files:
                files.append(found.resolve())
    return files


def is_ours(files: list[Path]) -> bool:
    """Generated code and nanobind's are not; a generated file that only includes ours is."""
    return any(f.suffix == ".cc" and f.is_relative_to(ROOT) and not f.is_relative_to(BUILD) for f in files)


def passes(source: Path, flags: list[str], files: list[Path]) -> bool:
    facts = [CLANG_TIDY, content(ROOT / ".clang-tidy"), *flags, *map(content, files)]
    stamp = STAMPS / hashlib.sha256("\0".join(facts).replace(str(ROOT), "").encode()).hexdigest()
    if stamp.exists():
        return True
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source), "--", "-w", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    named = {Path(name).resolve() for name in sys.argv[1:]}
    jobs = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source, flags = Path(entry["file"]), parsing_flags(entry["command"])
        if source.exists() and is_ours(files := with_headers(source, flags)) and (not named or named & set(files)):
            jobs.append((source, flags, files))
    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda job: passes(*job), jobs))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files pass")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
