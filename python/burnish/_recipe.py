"""What the `train`, `eval` and `quantize` commands do."""

import contextlib
import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from burnish import _core
from burnish._arrays import Feeds, ModelSource, Path
from burnish._data import Data, source_of
from burnish._errors import Error

Result = dict[str, Any]
EpochCallback = Callable[[Result], bool | None]


class Listener:
    """Hears from the extension while it works."""

    def __init__(self, quiet: bool, callback: EpochCallback | None = None) -> None:
        if callback is not None and not callable(callback):
            raise Error(f"callback must be a function that takes an epoch's figures, not {callback!r}")
        self._quiet = quiet
        self._callback = callback

    def on_note(self, note: str) -> None:
        if self._quiet:
            return
        with contextlib.suppress(OSError):  # a closed pipe is no reason to lose the run
            print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in note), file=sys.stderr)

    def on_epoch(self, text: str) -> bool:
        """Returns whether to go on."""
        epoch = json.loads(text)
        shown = {"loss": epoch["loss"], "val_loss": epoch["val_loss"], **epoch["metrics"], "seconds": epoch["seconds"]}
        figures = ", ".join(f"{name} {value:.4g}" for name, value in shown.items() if value is not None)
        self.on_note(f"epoch {epoch['epoch']}: {figures}")
        answer = self._callback(epoch) if self._callback else None
        return answer is None or bool(answer)


class Terminated(BaseException):
    """Carries SIGTERM out of the extension."""


@contextlib.contextmanager
def deferred_termination() -> Iterator[None]:
    """Lets the work save what it has before SIGTERM ends the process, unless the program handles that signal itself."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise Terminated

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None  # a container's first process outlives the signal
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def train(
    model: ModelSource,
    data: Path | Feeds | Sequence[tuple[Path, Any]],
    output: Path,
    *,
    callback: EpochCallback | None = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Does what `burnish train` does, and returns what that prints under --json.

    Args:
        model: A path, or the bytes of a binary model.
        data: What the command takes; a list of (path, label); or arrays, one under the name of each of the model's
            inputs, and "target".
        output: Where to write the inference model.
        callback: Gets each epoch's figures, and may return False to stop.
        quiet: Prints neither the recipe's choices nor the epochs to stderr.
        options: The command's flags with _ for -, such as batch_size=16, head_only=True or size=(224, 224);
            and distributed=True to join an MPI job.
    """
    for name in ("augment", "staircase"):
        if options.pop(f"no_{name}", False):
            options[name] = False
    for name, example in (("optimizer", "adamw"), ("schedule", "cosine")):
        if not isinstance(options.get(name), str | None):
            raise Error(f"{name} must be a name such as {example!r}; to pass an object, use a Trainer")
    source = source_of(data, repeats=False)
    options["val"] = source_of(options.get("val"), repeats=True)
    with deferred_termination():
        result: Result = json.loads(_core.train(model, source, output, options, Listener(quiet, callback)))
    return result


def evaluate(model: ModelSource, data: Data, *, quiet: bool = False, **options: Any) -> Result:
    """Does what `burnish eval` does, and returns what that prints under --json: task, metrics, loss and more.

    `data` and `options` are as in `train`, and `data` may also be batches as in `Trainer.fit`.
    """
    result: Result = json.loads(_core.evaluate(model, source_of(data, repeats=False), options, Listener(quiet)))
    return result


def quantize(
    model: ModelSource,
    data: Path | Feeds | Sequence[tuple[Path, Any]],
    output: Path,
    *,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Does what `burnish quantize` does, and returns what that prints under --json.

    `data` and `options` are as in `train`, but the data needs no labels. Raises Error, and writes nothing, if the drop
    stays above `max_drop`.
    """
    result: Result = json.loads(_core.quantize(model, source_of(data, repeats=False), output, options, Listener(quiet)))
    return result
