"""Holds the order of the folders in src/, which docs/architecture.md explains."""

import re

from toys import ROOT

LAYERS = [
    {"base"},
    {"graph", "kernels", "onnx"},
    {"lower", "autodiff", "passes"},
    {"runtime"},
    {"cpu"},
    {"opencl"},
    {"engine"},
    {"edit"},
    {"data", "train"},
    {"mpi"},
    {"api"},
    {"recipe"},
]
# These stand on include/burnish, and on the headers that say what they need beyond it.
FRONT_ENDS = [{"base"}, {"json"}, {"cli", "python"}]
# Like include/burnish, it only declares, and any folder may include it.
PRIVATE_API = "private_api"


def includes(folder):
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cc"):
            for name in re.findall(r'^#include ["<](.+?)[">]', file.read_text(), re.MULTILINE):
                yield file.relative_to(ROOT), name


def test_a_folder_includes_only_earlier_layers():
    folders = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} - {PRIVATE_API}
    assert folders <= set().union(*LAYERS, *FRONT_ENDS)
    faults = []
    for layers in (LAYERS, FRONT_ENDS):
        for depth, layer in enumerate(layers):
            for folder in layer:
                barred = folders - set().union(*layers[:depth]) - {folder} | {".."}
                for file, name in includes(ROOT / "src" / folder):
                    if name.split("/")[0] in barred:
                        faults.append(f"{file}: {name}")
    assert faults == []


def test_protobuf_stays_in_its_folder():
    users = {file.parts[1] for file, name in includes(ROOT / "src") if re.search(r"protobuf/|\.pb\.h", name)}
    assert users == {"onnx"}


def test_public_headers_need_only_each_other_and_the_standard_library():
    public = {f"burnish/{path.name}" for path in (ROOT / "include/burnish").iterdir()}
    used = list(includes(ROOT / "include"))
    assert {name for _, name in used if not re.fullmatch(r"\w+", name)} <= public
    assert {name for file, name in used if file.name == "burnish.h"} == public - {"burnish/burnish.h"}


def test_the_private_api_shows_no_internals():
    used = {name for _, name in includes(ROOT / "src" / PRIVATE_API)}
    assert [name for name in used if not re.fullmatch(rf"\w+|(burnish|{PRIVATE_API})/\w+\.h", name)] == []
