"""The `burnish` command: hands over to the program that the package holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    name = "burnish" if __name__ == "__main__" else sys.argv[0]
    os.execv(Path(__file__).parent / "bin" / "burnish", [name, *sys.argv[1:]])


if __name__ == "__main__":
    main()
