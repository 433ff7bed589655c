"""Builds a wheel for one Python, with its libraries and their licences: make_wheel.py PYTHON DIST"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from auditwheel.wheeltools import InWheel

from notices import ROOT, output, write_notices

MOST_BYTES = 20_000_000
JBIG = "libjbig.so.0"
# These must be the system's own. libheif stays out too, for the licences of its codecs.
LEFT_TO_THE_SYSTEM = ["--exclude=libmpi.so*", "--exclude=libOpenCL.so*"]


def run(*words: str | Path, **variables: str) -> None:
    subprocess.run(words, check=True, env=os.environ | variables)


def compile_wheel(python: str, build: Path, folder: Path) -> Path:
    # Not in pip's isolation, which would delete nanobind before its licence is read.
    pip: list[str | Path] = [build / "venv/bin/python", "-m", "pip", "--disable-pip-version-check"]
    if not (build / "venv").exists():
        run(python, "-m", "venv", build / "venv")
    run(*pip, "install", "--quiet", *tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"])
    options = ["--no-build-isolation", "--no-deps", f"--config-settings=build-dir={build}", f"--wheel-dir={folder}"]
    # With the compiler named as CMake names it, ccache has the objects of an earlier `make`.
    run(*pip, "wheel", *options, ROOT, BURNISH_HEIF="OFF", CXX=os.environ.get("CXX", "c++"))
    return next(folder.glob("*.whl"))


def build_refusing_jbig(folder: Path) -> None:
    """Debian's libtiff links to libjbig, which is under the GPL. In this one, decoding fails, and libtiff says so."""
    calls = "dec_free dec_getimage dec_getsize dec_in dec_init enc_free enc_init enc_out newlen".split()
    source = [f"int jbg_{call}() {{ return 1; }}" for call in calls]
    source.append('const char* jbg_strerror() { return "the wheel reads no JBIG"; }')
    folder.mkdir()
    (folder / "jbig.c").write_text("\n".join(source))
    run("cc", "-shared", "-fPIC", f"-Wl,-soname,{JBIG}", "-o", folder / JBIG, folder / "jbig.c")


def originals(copies: Path, build: Path, libraries: Path) -> list[Path]:
    """The files that auditwheel copied. It adds a hash to each one's name."""
    listing = output("env", f"LD_LIBRARY_PATH={libraries}", "ldd", *build.glob("lib/*.so"))
    loaded = {path.name: path for path in (Path(name).resolve() for name in re.findall(r"=> (/.+) \(", listing))}
    return [loaded[re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name)] for copy in copies.iterdir()]


def add_licences(unpacked: Path, build: Path, libraries: Path) -> None:
    bundled = originals(unpacked / "burnish.libs", build, libraries)
    bundled = [library for library in bundled if library.parent != libraries]
    (information,) = unpacked.glob("*.dist-info")
    licences = information / "licenses"
    write_notices(licences / "third-party", build, ["burnish_cli", "burnish_python"], bundled)
    files = sorted(path.relative_to(licences) for path in licences.glob("third-party/**/*") if path.is_file())
    fields, description = (information / "METADATA").read_text().split("\n\n", 1)
    (information / "METADATA").write_text(
        "\n".join([fields, *(f"License-File: {file}" for file in files), "", description])
    )


def main() -> None:
    python, dist = sys.argv[1], Path(sys.argv[2]).resolve()
    build = ROOT / ("build-wheel-" + output(python, "-c", "import sys; print(sys.implementation.cache_tag)").strip())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        libraries = scratch / "libraries"
        build_refusing_jbig(libraries)
        plain = compile_wheel(python, build, scratch / "plain")
        repair = ["auditwheel", "repair", "--strip", *LEFT_TO_THE_SYSTEM, f"--wheel-dir={scratch}"]
        # auditwheel and its patchelf are beside this Python.
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        run(*repair, plain, LD_LIBRARY_PATH=str(libraries), PATH=path)
        (wheel,) = scratch.glob("*.whl")
        with InWheel(wheel, wheel) as unpacked:
            add_licences(unpacked, build, libraries)
        size = wheel.stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"{wheel.name} has {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f} MB")
        dist.mkdir(exist_ok=True)
        print(f"Wrote {shutil.copy(wheel, dist)}, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
