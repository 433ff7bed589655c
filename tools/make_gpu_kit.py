"""Copies a build into a folder that runs elsewhere: make_gpu_kit.py BUILD KIT. See docs/contributing/gpu-kit.md."""

import os
import re
import shutil
import sys
from pathlib import Path

from notices import ROOT, output, write_notices

MOST_BYTES = 40_000_000
PROGRAMS = ["burnish", "primitives_test", "bandwidth", "opencl_limits"]
BENCHMARKS = ["architectures", "compare", "engines", "opencl_kernels", "reporting", "tune_opencl", "workers"]
GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv)\.so")
# A process must have only one copy of these, and a driver or PyTorch may need a newer one. They lie apart, for a system
# whose own are missing or too old.
FALLBACKS = ("libstdc++.so.6", "libgcc_s.so.1")


def copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def system_libraries(binaries: list[Path]) -> dict[str, Path]:
    """By soname, all that they load but glibc's and burnish's own."""
    listing = output("ldd", *binaries)
    if "not found" in listing:
        sys.exit(f"A library is missing:\n{listing}")
    found = dict(re.findall(r"(\S+) => (\S+)", listing))
    return {name: Path(path) for name, path in found.items() if not GLIBC.match(name) and "burnish" not in name}


def relocate(binary: Path, libraries: Path, new_names: dict[str, str]) -> None:
    output("strip", "--strip-unneeded", binary)
    if binary.name in new_names.values():
        output("patchelf", "--set-soname", binary.name, binary)
    output("patchelf", *(word for pair in new_names.items() for word in ("--replace-needed", *pair)), binary)
    output("patchelf", "--set-rpath", "$ORIGIN/" + os.path.relpath(libraries, binary.parent), binary)


def assemble(build: Path, kit: Path) -> None:
    # As in the wheel, the programs and the libraries are inside the package.
    package = kit / "python/burnish"
    for folder, target in (("python/burnish", package), ("tools/gpu_kit", kit / "python/gpu_kit")):
        shutil.copytree(ROOT / folder, target, ignore=shutil.ignore_patterns("__pycache__", "run"))
    copy(ROOT / "tools/gpu_kit/run", kit / "run")
    copy(ROOT / "docs/contributing/gpu-kit.md", kit / "README.md")
    for name in BENCHMARKS:
        copy(ROOT / f"benchmarks/{name}.py", kit / f"benchmarks/{name}.py")

    own = {build / "bin" / name: package / "bin" / name for name in PROGRAMS}
    for name in ("libburnish.so", "libburnish_opencl.so"):
        soname = (build / "lib" / name).resolve().name
        own[build / "lib" / soname] = package / "lib" / soname
    own |= {build / "python/burnish/_core.abi3.so": package / "_core.abi3.so"}
    libraries = system_libraries(list(own))
    # Under its own name, a library would also be given to all else in the process that asks for the system's.
    new_names = {name: name.replace(".so", "-burnish.so", 1) for name in libraries if name not in FALLBACKS}
    for source, target in (own | {libraries[old]: package / "lib" / new for old, new in new_names.items()}).items():
        relocate(copy(source, target), package / "lib", new_names)
    for name in FALLBACKS:
        copy(libraries[name], package / "lib/fallback" / name)
    write_notices(kit / "licences", build, [str(path.relative_to(build)) for path in own], libraries.values())
    copy(ROOT / "LICENSE", kit / "licences/burnish")


def main() -> None:
    build, kit = map(Path, sys.argv[1:])
    shutil.rmtree(kit, ignore_errors=True)
    assemble(build, kit)
    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    if size >= MOST_BYTES:
        sys.exit(f"{kit} has {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f} MB")
    print(f"Wrote {kit}, {size / 1e6:.1f} MB. Copy the folder to a machine with a GPU, and start `run` in it.")


if __name__ == "__main__":
    main()
