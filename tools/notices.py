"""Gathers the licences of what a package holds of others' work: notices.py FOLDER BUILD TARGET...

Nothing is listed by hand. Compiled-in code is found in Ninja's record of what the compiler read, and a file whose
licence cannot be found is an error.
"""

import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMON_LICENCES = Path("/usr/share/common-licenses")
# Debian's source packages whose headers set no terms for the programs that include them.
TOOLCHAIN = re.compile(r"gcc-\d+|glibc|linux")
PREFACE = """\
This package holds libraries, or code compiled from the headers, of the projects below. Each has its licence in the file
of its name. The texts that Debian's notices refer to are in common-licenses.
`apt-get source NAME` gives the source of one that came from Debian.

"""


@dataclass(frozen=True, order=True)
class Notice:
    name: str
    origin: str
    text: str


def output(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True)


def compiled_files(build: Path, targets: Iterable[str]) -> set[Path]:
    """The sources, headers and static libraries that went into the targets."""
    inputs = output("ninja", "-C", build, "-t", "inputs", *targets).splitlines()
    record = output("ninja", "-C", build, "-t", "deps", *(name for name in inputs if name.endswith((".o", ".gch"))))
    names = set(re.findall(r"^ +(.+)$", record, re.MULTILINE)) | {name for name in inputs if name.endswith(".a")}
    return {(build / name).resolve() for name in names}


def from_python_package(file: Path, site: Path) -> Notice | None:
    name, *inner = file.relative_to(site).parts
    # nanobind keeps others' code in ext/, with the licence at the top of each file.
    if inner[0] == "ext":
        comment = file.read_text().partition("*/")[0]
        return Notice(inner[1], f"part of {name}", comment + "*/\n") if "Copyright" in comment else None
    licence = next(site.glob(f"{name}-*.dist-info/licenses/LICENSE*"), None)
    return Notice(name, licence.parents[1].stem, licence.read_text()) if licence else None


def from_surroundings(file: Path) -> Notice | None:
    for folder in file.parents:
        if folder.name == "site-packages":
            return from_python_package(file, folder)
        if (
            folder.parent.name == "include"
            and (licence := folder.parents[1] / "lib" / folder.name / "LICENSE.txt").exists()
        ):
            return Notice("python", f"the headers of {folder.name}", licence.read_text())
    return None


def from_debian_packages(files: set[Path]) -> set[Notice]:
    # A package may list a library under /lib or under /usr/lib.
    spellings = {spelling: file for file in files for spelling in (str(file), str(file).removeprefix("/usr"))}
    found = subprocess.run(["dpkg-query", "--search", *spellings], capture_output=True, text=True).stdout
    owners = {spellings[path]: package for package, path in re.findall(r"^([^\s:,]+)\S*: (/.*)$", found, re.MULTILINE)}
    if unowned := sorted(files - owners.keys()):
        sys.exit(f"No licence is known for {unowned[0]}; build with Debian's package of it, or teach tools/notices.py")
    notices = set()
    for package in set(owners.values()):
        source = output("dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package)
        name, version = source.split()[:2]
        notices.add(Notice(name, f"Debian's {version}", Path("/usr/share/doc", package, "copyright").read_text()))
    return notices


def notices_of(files: set[Path]) -> set[Notice]:
    nearby = {file: from_surroundings(file) for file in files}
    rest = {file for file, notice in nearby.items() if not notice}
    return {notice for notice in nearby.values() if notice} | (from_debian_packages(rest) if rest else set())


def write_notices(folder: Path, build: Path, targets: Iterable[str], libraries: Iterable[Path] = ()) -> None:
    """For the code compiled into Ninja's `targets`, and for the shared `libraries` that are copied beside them."""

    def is_own(file: Path) -> bool:
        return "site-packages" not in file.parts and (ROOT in file.parents or build.resolve() in file.parents)

    compiled = notices_of({file for file in compiled_files(build, targets) if not is_own(file)})
    notices = {notice for notice in compiled if not TOOLCHAIN.fullmatch(notice.name)}
    notices |= notices_of({library.resolve() for library in libraries})

    (folder / "common-licenses").mkdir(parents=True)
    by_name = {notice.name: notice for notice in sorted(notices)}
    for name, notice in by_name.items():
        (folder / name).write_text(notice.text)
        for common in re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", notice.text):
            if (COMMON_LICENCES / common).exists():
                (folder / "common-licenses" / common).write_text((COMMON_LICENCES / common).read_text())
    (folder / "README").write_text(PREFACE + "".join(f"{name}: {notice.origin}\n" for name, notice in by_name.items()))


if __name__ == "__main__":
    write_notices(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
