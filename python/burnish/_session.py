"""Running a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from burnish import _core
from burnish._arrays import ModelSource
from burnish._images import ImageSource, each_image
from burnish._texts import TextSource, each_text

Precision = Literal["f32", "bf16"]

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class TensorInfo:
    """A model's input or output, as the file declares it and as ONNX Runtime shows it."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """An open size is its name, or None."""


class Prediction(NamedTuple):
    """A class that an image or a text may have. One without a name has its index for a label."""

    label: str
    probability: float


class Detection(NamedTuple):
    """An object that an image may show."""

    label: str
    probability: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels of the upright image."""
    index: int  # type: ignore[assignment]  # it hides the method of tuples
    """Of its class."""


def _described(values: list[tuple[str, str, list[int | str | None]]]) -> list[TensorInfo]:
    return [
        TensorInfo(name, kind if "(" in kind else f"tensor({_ONNX_TYPE_NAMES.get(kind, kind)})", shape)
        for name, kind, shape in values
    ]


class InferenceSession:
    """Runs a model. Safe from many threads at once, and after a fork.

    It can be pickled and copied. A pickle holds the whole model, external data included, and these options.

    Args:
        model: A path, or the bytes of a binary model.
        threads: By default, the cores that this process may use.
        device: "cpu", "opencl" or "opencl:N".
        precision: With "bf16", matrix products round their operands to bfloat16 where the hardware has it.

    Raises:
        ModelError: The model cannot be loaded; the message names everything in it that cannot run.
    """

    def __init__(
        self, model: ModelSource, threads: int | None = None, device: str = "cpu", precision: Precision = "f32"
    ) -> None:
        self._options: dict[str, object] = {"threads": threads, "device": device, "precision": precision}
        self._session = _core.open_session(model, self._options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": self._session.pack()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model, config = state["_session"]
        vars(self).update(state, _session=_core.unpack_session(model, config, state["_options"]))

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Returns the named outputs in that order, or all of the model's for None.

        Each is an array, of objects for strings; that of a ZipMap is a list of dictionaries. A map is fed as one.
        """
        return self._session.run(output_names, input_feed)

    def predict(
        self, images: ImageSource | Iterable[ImageSource] | Iterable[TextSource], top: int = 1, **options: Any
    ) -> list[Any]:
        """Returns, for each input, the `top` likeliest classes as (label, probability), or a regression's numbers.

        From a detector it is a list of (label, probability, box, index), best first. From a segmenter it is an int16
        array [H, W] of class indices, at the image's own size. From an embedder it is a float32 vector of length 1.

        Args:
            images: One, or any iterable of them, which is read a few at a time. Each is a file's path, its bytes, the
                open file, a Pillow image, or uint8 or uint16 pixels shaped [H, W] or [H, W, C] in any kind of array.
                They are preprocessed as `burnish run` does. For a model that takes tokens, each is a text, or for a
                cross-encoder a pair of them.
            top: How many classes for each, best first. Above 1, it also limits a detector's boxes.
            options: threshold, task, draw and max_length, as for `burnish run`. For a model without burnish's metadata:
                tokenizer, normalize, mean, std, bgr, size, and labels, which are a list or a file with one name a line.

        Raises:
            Error: An image cannot be read; the message has its path or its number.
        """
        options["top"] = top
        if _core.takes_texts(self._session):
            return _core.predict_texts(self._session, each_text(images), options, Prediction)
        return _core.predict_images(self._session, each_image(images), options, Prediction, Detection)

    def get_inputs(self) -> list[TensorInfo]:
        """Returns what `run` must be fed; initializers are not listed."""
        return _described(self._session.inputs())

    def get_outputs(self) -> list[TensorInfo]:
        """Returns the model's outputs."""
        return _described(self._session.outputs())

    @property
    def labels(self) -> list[str]:
        """The class names from the model's metadata or its config.json; empty if there are none."""
        return self._session.labels()
