"""`python -m burnish.ort` runs a program as `python` does, with burnish in ONNX Runtime's place."""

import os
import runpy
import sys

from burnish.ort import install

USAGE = "usage: python -m burnish.ort SCRIPT [ARGUMENT...]\n       python -m burnish.ort -m MODULE [ARGUMENT...]"


def main() -> None:
    install()
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if os.path.exists(script):
            sys.argv = [script, *arguments]
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case words:
            cause = f"there is no script {words[0]}\n" if words and not words[0].startswith("-") else ""
            print(cause + USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
