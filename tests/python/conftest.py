import os
import signal
from pathlib import Path

import burnish

# The programs that tests start must import the package under test too.
os.environ["PYTHONPATH"] = str(Path(burnish.__file__).parents[1])

# A job that a shell starts in the background ignores Ctrl-C, and so would the programs that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
