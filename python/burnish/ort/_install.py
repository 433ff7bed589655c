"""Makes `import onnxruntime` give burnish.ort, in this process and in those that multiprocessing starts."""

import importlib
import importlib.util
import multiprocessing.spawn
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from burnish.ort._environment import VERSION

NAME = "onnxruntime"
TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")
"""ONNX Runtime's subpackages that are written in Python on top of its API, and so run on burnish as they are."""

_EXTENSION = f"{NAME}.capi.onnxruntime_pybind11_state"
_INNER_MODULES = "_pybind_state build_and_package_info onnxruntime_inference_collection onnxruntime_pybind11_state"
_METADATA = {"METADATA": f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\n", "top_level.txt": NAME}

_real_extension: ModuleType | None = None


def _real_folders() -> list[str]:
    spec = PathFinder.find_spec(NAME)
    return list(spec.submodule_search_locations or []) if spec else []


def real_extension() -> ModuleType | None:
    """ONNX Runtime's own extension, if it is installed. Its quantizers do their arithmetic there."""
    global _real_extension
    if _real_extension is None and _Finder not in sys.meta_path:
        _real_extension = sys.modules.get(_EXTENSION)
    if _real_extension is None and (spec := PathFinder.find_spec(_EXTENSION, [f"{f}/capi" for f in _real_folders()])):
        ours = sys.modules.pop(_EXTENSION, None)
        try:
            _real_extension = importlib.util.module_from_spec(spec)
            assert spec.loader is not None
            spec.loader.exec_module(_real_extension)
        finally:
            if ours is not None:
                sys.modules[_EXTENSION] = ours
    return _real_extension


class _Finder:
    """Finds ONNX Runtime's tools where it is installed, and answers for its version where it is not."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, tool = name.partition(".")
        return PathFinder.find_spec(name, _real_folders()) if package == NAME and tool in TOOLS else None

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        from importlib import metadata  # slow to import, and seldom needed

        class StandIn(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                return _METADATA.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(__file__).parent / path

        if (getattr(context, "name", None) or NAME).lower() == NAME:
            real = metadata.MetadataPathFinder.find_distributions(metadata.DistributionFinder.Context(name=NAME))
            if not any(real):
                yield StandIn()


class _InstallInChild:
    """Unpickling it calls `install`, with the parent's path."""

    def __reduce__(self) -> tuple[Any, ...]:
        code = "import sys; sys.path[:] = path; from burnish import ort; ort.install()"
        return exec, (code, {"path": list(sys.path)})


def _extend_to_children() -> None:
    """A child that is not forked imports the main module afresh. This data is all that it reads before that."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: prepare(name) | {"burnish": _InstallInChild()}


def install() -> None:
    """From here on, `import onnxruntime` gives this module. Call it before importing the packages that run models.

    If ONNX Runtime has been imported already, it warns: modules that hold it keep running on it.
    """
    global _real_extension
    ours = sys.modules["burnish.ort"]
    if sys.modules.get(NAME) is ours:
        return
    if sys.modules.get(NAME) is not None:
        warnings.warn(
            "onnxruntime was imported before ort.install(), and the modules that did so keep running on it; "
            "call install() first, or start the program with `python -m burnish.ort`",
            RuntimeWarning,
            stacklevel=2,
        )
        _real_extension = _real_extension or sys.modules.get(_EXTENSION)
    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        del sys.modules[name]
    for inner in ["", ".capi", *(f".capi.{name}" for name in _INNER_MODULES.split())]:
        sys.modules[NAME + inner] = importlib.import_module(ours.__name__ + inner)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        _extend_to_children()
