"""Where packages look for the name and the version of ONNX Runtime's build."""

from burnish.ort import __version__, package_name

__all__ = ["__version__", "package_name"]
