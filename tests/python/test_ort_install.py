"""`ort.install()` and `python -m burnish.ort`. Both change a process for good, so each test starts its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import burnish
from both_runtimes import WEIGHTED


def python(*words, status=0, path=(), **options):
    folders = [Path(burnish.__file__).parent.parent, *path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, env=environment, **options
    )
    assert done.returncode == status, done.stderr
    return done


def test_imports_and_metadata_without_onnxruntime(tmp_path):
    for folder in Path(np.__file__).parent.parent.glob("numpy*"):
        (tmp_path / folder.name).symlink_to(folder)
    code = """
        import importlib.metadata, importlib.util
        from burnish import ort
        assert importlib.util.find_spec("onnxruntime") is None
        ort.install()
        ort.install()
        import onnxruntime.capi.onnxruntime_pybind11_state as state
        from onnxruntime.capi import _pybind_state, build_and_package_info
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession, Session
        import onnxruntime
        assert onnxruntime is ort and InferenceSession is ort.InferenceSession and state.Fail is _pybind_state.Fail
        assert importlib.util.find_spec("onnxruntime") and importlib.util.find_spec("onnxruntime.capi._pybind_state")
        assert importlib.util.find_spec("onnxruntime.quantization") is None and not hasattr(ort, "quantization")
        assert importlib.metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
        assert not list(importlib.metadata.distributions(name="onnxruntime-gpu"))
        print(importlib.metadata.version("onnxruntime"))
    """
    assert python("-S", "-W", "error", "-c", textwrap.dedent(code), path=[tmp_path]).stdout == "1.32.0\n"


def test_onnxruntimes_tools_run_on_burnish():
    code = """
        from burnish import ort
        ort.install()
        from onnxruntime import datasets
        import numpy as np, onnxruntime.quantization.calibrate as calibrate
        from onnxruntime.capi._pybind_state import InvalidArgument, quantize_matmul_4bits
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert calibrate.onnxruntime is ort and Fail.__module__.startswith("burnish")
        session = ort.InferenceSession(datasets.get_example("sigmoid.onnx"))
        print(session.run(None, {"x": np.zeros((3, 4, 5), np.float32)})[0].max())
    """
    assert python("-c", textwrap.dedent(code)).stdout == "0.5\n"


def test_installing_late_warns():
    done = python(
        "-c", "import onnxruntime, burnish; burnish.ort.install(); import onnxruntime as a; print(a.__name__)"
    )
    assert done.stdout == "burnish.ort\n"
    assert "imported before ort.install()" in done.stderr


def test_a_script_and_its_children_run_on_burnish(tmp_path):
    (tmp_path / "m.onnx").write_bytes(WEIGHTED)
    (tmp_path / "neighbour.py").write_text("from onnxruntime import InferenceSession")
    script = """
        import multiprocessing, sys
        from neighbour import InferenceSession

        def work(path):
            return InferenceSession.__module__, InferenceSession(path).run(["y"], {"x": [1, 2]})[0].tolist()

        if __name__ == "__main__":
            for method in sys.argv[2:]:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(work, [sys.argv[1]]) == work(sys.argv[1])
            print(*work(sys.argv[1]))
            sys.exit(7)
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(script))
    as_script = python("-m", "burnish.ort", tmp_path / "program.py", tmp_path / "m.onnx", "spawn", "fork", status=7)
    as_module = python("-m", "burnish.ort", "-m", "program", "m.onnx", "forkserver", status=7, cwd=tmp_path)
    assert as_script.stdout == as_module.stdout == "burnish.ort._session [6.0, 16.0]\n"


def test_a_missing_script_is_named():
    assert "there is no script missing.py\nusage:" in python("-m", "burnish.ort", "missing.py", status=2).stderr
