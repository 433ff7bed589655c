"""Holds the order of the folders in src/, which docs/contributing/architecture.md explains."""

import re

from toys import ROOT

LAYERS = [
    {"base"},
    {"options"},
    {"graph", "kernels", "onnx"},
    {"lower", "autodiff", "passes"},
    {"runtime"},
    {"cpu"},
    {"opencl"},
    {"engine"},
    {"edit"},
    {"train"},
    {"mpi"},
    {"api"},
    {"data", "quantization"},
    {"report"},
    {"tasks"},
    {"recipe"},
    {"json"},
    {"cli", "python"},
]


def includes(folder):
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".h", ".cc"):
            for name in re.findall(r'^#include ["<](.+?)[">]', file.read_text(), re.MULTILINE):
                yield file.relative_to(ROOT), name


def test_a_folder_includes_only_earlier_layers():
    folders = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    assert folders == set().union(*LAYERS)
    faults = []
    for depth, layer in enumerate(LAYERS):
        for folder in layer:
            barred = folders - set().union(*LAYERS[:depth]) - {folder} | {".."}
            faults += [
                f"{file}: {name}" for file, name in includes(ROOT / "src" / folder) if name.split("/")[0] in barred
            ]
    assert faults == []


def test_protobuf_stays_in_its_folder():
    users = {file.parts[1] for file, name in includes(ROOT / "src") if re.search(r"protobuf/|\.pb\.h", name)}
    assert users == {"onnx"}


def test_public_headers_need_only_each_other_and_the_standard_library():
    public = {f"burnish/{path.name}" for path in (ROOT / "include/burnish").iterdir()}
    used = list(includes(ROOT / "include"))
    assert {name for _, name in used if not re.fullmatch(r"\w+", name)} <= public
    assert {name for file, name in used if file.name == "burnish.h"} == public - {"burnish/burnish.h"}


def test_only_the_table_knows_a_task():
    tasks = {path.name for path in (ROOT / "src/tasks").iterdir() if path.is_dir()} - {"head"}
    assert {"classify", "regress"} <= tasks
    for task in tasks:
        users = {str(file) for file, name in includes(ROOT / "src") if name.startswith(f"tasks/{task}/")}
        assert {user for user in users if not user.startswith(f"src/tasks/{task}/")} == {"src/tasks/table.cc"}


def test_the_recipe_knows_no_task_and_no_modality():
    used = {name for _, name in includes(ROOT / "src/recipe")}
    assert [name for name in used if re.match(r"tasks/\w+/|data/\w+/", name)] == []
    names = "|".join(path.name for path in (ROOT / "src/tasks").iterdir() if path.is_dir())
    assert [file.name for file in (ROOT / "src/recipe").iterdir() if re.search(f'"({names})"', file.read_text())] == []
