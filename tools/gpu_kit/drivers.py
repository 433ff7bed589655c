"""Finds the machine's GPU drivers, and shows the OpenCL loader one that no vendor file names."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from gpu_kit.machine import prepend

NVIDIA = "libnvidia-opencl.so"
# Where containers, WSL and distributions put drivers without always telling ldconfig.
USUAL_FOLDERS = [
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/lib/wsl/lib",
    "/usr/lib/wsl/drivers/*",
    "/usr/lib/*-linux-gnu",
    "/usr/lib/*-linux-gnu/nvidia/current",
    "/usr/lib/*-linux-gnu/intel-opencl",
    "/usr/lib64",
    "/usr/lib64/nvidia",
    "/usr/lib64-nvidia",
    "/usr/lib",
    "/usr/lib/nvidia*",
    "/run/nvidia/driver/usr/lib/*-linux-gnu",
    "/run/opengl-driver/lib",
    "/opt/rocm*/lib",
]
GPU_LIBRARY = re.compile(
    r"lib(cuda|nvidia-[\w-]+|amdocl\w*|amdhip\w*|hsa-runtime\w*|igdrcl|ze_intel_gpu|[mM]ali|\w+OpenCL|vulkan_\w+)\.so"
)


def linker_folders() -> list[Path]:
    """Those of the libraries in ldconfig's cache."""
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    listing = subprocess.run([ldconfig, "-p"], capture_output=True, text=True).stdout if ldconfig else ""
    return list(dict.fromkeys(Path(path).parent for path in re.findall(r" => (/.*)", listing)))


def library_folders(environment: Mapping[str, str]) -> list[Path]:
    """In the order in which the dynamic linker would search them, and then the usual ones."""
    given = [Path(folder).absolute() for folder in environment.get("LD_LIBRARY_PATH", "").split(":") if folder]
    usual = [Path(folder) for pattern in USUAL_FOLDERS for folder in sorted(glob.glob(pattern))]
    return list(dict.fromkeys(folder.resolve() for folder in given + linker_folders() + usual))


def is_library(path: Path) -> bool:
    """Drivers also come in 32 bits, and a container may keep an empty file in the place of one."""
    try:
        with path.open("rb") as file:
            return file.read(5) == b"\x7fELF\x02"
    except OSError:
        return False


def gpu_libraries(folders: list[Path]) -> list[Path]:
    """Each file once, under its shortest name."""
    found: dict[Path, Path] = {}
    for folder in folders:
        for path in sorted(folder.glob("lib*.so*")):
            if GPU_LIBRARY.match(path.name) and is_library(path):
                found.setdefault(path.resolve(), path)
    return list(found.values())


def vendor_libraries(environment: Mapping[str, str]) -> list[str]:
    """What the loader, ocl-icd, would open by itself. libOpenCL(7) has the rules."""
    usual = Path(environment.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")
    chosen = environment.get("OCL_ICD_VENDORS") or str(usual)
    if os.path.isdir(chosen):
        files = sorted(Path(chosen).glob("*.icd"))
    elif chosen.endswith(".icd"):
        files = [usual / chosen if "/" not in chosen and (usual / chosen).exists() else Path(chosen)]
    else:
        return [] if chosen == str(usual) else [chosen]
    lines = (file.read_text(errors="replace").partition("\n")[0].strip() for file in files if os.access(file, os.R_OK))
    return [line for line in lines if line]


def with_nvidia(environment: Mapping[str, str], libraries: list[Path], vendors: Path) -> dict[str, str]:
    """The environment in which the loader opens NVIDIA's driver beside the others. Writes vendor files in `vendors`."""
    driver = next((path for path in libraries if path.name.startswith(NVIDIA)), None)
    named = vendor_libraries(environment)
    if driver is None or any(NVIDIA in name and os.path.isabs(name) and is_library(Path(name)) for name in named):
        return dict(environment)
    shutil.rmtree(vendors, ignore_errors=True)
    vendors.mkdir(parents=True)
    for number, name in enumerate([str(driver.resolve()), *(name for name in named if NVIDIA not in name)]):
        (vendors / f"{number}.icd").write_text(f"{name}\n")
    result = {**environment, "OCL_ICD_VENDORS": str(vendors)}
    # The driver opens its compiler, which lies beside it, by name.
    if driver.parent not in [folder.resolve() for folder in linker_folders()]:
        prepend(result, "LD_LIBRARY_PATH", driver.parent)
    return result


def inventory(environment: Mapping[str, str], libraries: list[Path]) -> str:
    """For a machine on which OpenCL finds no GPU."""
    lines = [f"OpenCL drivers that were tried: {', '.join(vendor_libraries(environment)) or 'none'}"]
    lines += ["GPU driver libraries on this machine:" + ("" if libraries else " none")]
    lines += [f"  {path}" for path in libraries]
    names = " ".join(path.name for path in libraries)
    if NVIDIA in names:
        lines += ["NVIDIA's OpenCL library is there, but offers no GPU. See whether nvidia-smi does."]
    elif "libcuda.so" in names:
        lines += [f"NVIDIA's driver is there without its OpenCL part, {NVIDIA}.1, which must be of the same version."]
    return "\n".join(lines)
