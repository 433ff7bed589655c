"""Training, one micro-batch at a time."""

import json
from collections.abc import Mapping, Sequence, Sized
from typing import Any, Literal, Self, overload

from numpy.typing import ArrayLike

from burnish import _core
from burnish._arrays import Array, ModelSource, Path
from burnish._data import Data, Inputs, Targets, source_of
from burnish._optimizers import SGD, AdamW
from burnish._recipe import EpochCallback, Listener, Result
from burnish._schedules import Schedule
from burnish._session import Precision


class Trainer:
    """Trains a model's weights. It chooses no head, loss or rate by itself; `burnish.train` has a recipe for those.

    Args:
        model: A path, or the bytes of a binary model.
        loss: "cross_entropy", "bce", "mse" or "l1", each a mean as PyTorch's. Integer targets are indices, with -100
            ignored; float targets are probabilities. Or a dictionary of these by output, which are summed. Or an ONNX
            model that computes a scalar: from the output and the target, in that order, or from any outputs and
            targets, by the names of its inputs. A detector has "detection", and an embedder "similarity".
        output: The output that the loss reads; the first by default. A list gives each of several the same loss.
        class_axis: That output's axis of classes.
        class_weights: For the two entropies, one for each class.
        optimizer: `SGD()` by default.
        schedule: Scales every rate. It needs `steps_per_epoch`, unless `fit` can count them.
        steps_per_epoch: In updates.
        warmup: The updates over which the rate rises.
        classes: A count or a list of names: replaces the classifier's head.
        freeze: Globs over the names of weights that do not learn.
        accumulate: The micro-batches in one update.
        reduction: How their gradients combine.
        batch_norm: "frozen" keeps the stored statistics, while scale and bias still learn.
        dropout: Whether the model's Dropout nodes drop anything.
        seed: For a new head and for dropout.
        threads: As in `InferenceSession`, like `device` and `precision`.
        distributed: Joins the MPI job. Then all ranks must call the constructor, `step`, `flush` and `save` together.
        head_only: Freezes all but the classifier's head.
        unfreeze: Globs over the stored tensors that burnish would hold fixed, such as masks: these become weights.
        loss_settings: The options that tune the built-in losses, as `burnish.train` takes them.
    """

    def __init__(
        self,
        model: ModelSource,
        loss: str | ModelSource | Mapping[str, str] = "cross_entropy",
        output: str | Sequence[str] | None = None,
        class_axis: int = 1,
        class_weights: ArrayLike | None = None,
        optimizer: SGD | AdamW | None = None,
        schedule: Schedule | None = None,
        steps_per_epoch: int | None = None,
        warmup: int = 0,
        classes: int | Sequence[str] | None = None,
        freeze: Sequence[str] = (),
        accumulate: int = 1,
        reduction: Literal["mean", "sum"] = "mean",
        batch_norm: Literal["train", "frozen"] = "train",
        dropout: bool = True,
        seed: int = 0,
        threads: int | None = None,
        device: str = "cpu",
        precision: Precision = "f32",
        distributed: bool = False,
        *,
        head_only: bool = False,
        unfreeze: Sequence[str] = (),
        **loss_settings: Any,
    ) -> None:
        options = dict(locals()) | loss_settings
        del options["self"], options["model"], options["loss_settings"]
        self._trainer = _core.open_trainer(model, options)

    @classmethod
    def resume(cls, path: Path, threads: int | None = None, device: str = "cpu", distributed: bool = False) -> Self:
        """Goes on from a checkpoint that `save` wrote, exactly where it stopped."""
        trainer = cls.__new__(cls)
        trainer._trainer = _core.resume_trainer(
            path, {"threads": threads, "device": device, "distributed": distributed}
        )
        return trainer

    def step(self, feeds: Inputs, target: Targets = None) -> float:
        """Takes one micro-batch, or under MPI this rank's share, and returns its loss.

        `feeds` and `target` are dictionaries of arrays by name, or each just the array where there is only one.
        Every `accumulate`-th call updates the weights. A gradient that is not finite changes nothing, and warns.
        """
        return self._trainer.step(feeds, target)

    def flush(self) -> None:
        """Updates from a short last group of micro-batches, if there is one."""
        self._trainer.flush()

    def fit(
        self,
        data: Data,
        epochs: int = 1,
        *,
        val: Data | None = None,
        callback: EpochCallback | None = None,
        **options: Any,
    ) -> list[Result]:
        """Runs epochs of `step` and `flush`, and returns each one's figures, such as loss, val_loss and metrics.

        Args:
            data: What `burnish.train` takes; an iterable of (feeds, target) as `step` takes them, such as a PyTorch
                DataLoader; or a function that returns one for each epoch. An iterator's batches are kept for the later
                epochs, up to 1 GiB.
            epochs: How many.
            val: Validation data, in any of those forms.
            callback: Gets each epoch's figures, and may return False to stop.
            options: batch_size=32, shuffle=True, seed=0, val_fraction=0, patience=0, keep_best=False, augment=False,
                flip=False; for images normalize, mean, std, bgr and size; for tables input_column and target_column;
                and for texts tokenizer and max_length.
        """
        options |= {"epochs": epochs, "val": source_of(val, repeats=epochs != 1)}
        source = source_of(data, repeats=epochs != 1)
        batches = _batch_count(data) if callable(source) else 0
        history: list[Result] = json.loads(
            _core.fit(self._trainer, source, batches, options, Listener(quiet=True, callback=callback))
        )
        return history

    def gradients(self, feeds: Inputs, target: Targets = None, inputs: Sequence[str] = ()) -> dict[str, Array]:
        """Returns the loss's gradient for each weight that learns and each named input. Changes nothing."""
        return self._trainer.gradients(feeds, target, inputs)

    def forward(self, feeds: Inputs, outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """Returns the named outputs, or all, as the exported model would give them now. It takes any batch size."""
        return self._trainer.forward(feeds, outputs)

    def weights(self) -> dict[str, Array]:
        """Returns copies of the weights, frozen ones included."""
        return self._trainer.weights()

    def statistics(self) -> dict[str, Array]:
        """Returns copies of the batch norms' running means and variances."""
        return self._trainer.statistics()

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replaces any of the weights and statistics."""
        self._trainer.set_weights(weights)

    def optimizer_state(self) -> dict[str, dict[str, Array]]:
        """Returns, for each weight that learns, copies of its state tensors, such as "velocity" and "accumulator"."""
        return self._trainer.optimizer_state()

    def set_optimizer(self, optimizer: SGD | AdamW) -> None:
        """Changes changeable values and keeps the state. What `optimizer` omits keeps its setting."""
        self._trainer.set_optimizer(optimizer)

    @overload
    def export(self, path: None = None) -> bytes: ...
    @overload
    def export(self, path: Path) -> None: ...
    def export(self, path: Path | None = None) -> bytes | None:
        """Writes the inference model, with batch norms folded, to `path`; or else returns its bytes."""
        return self._trainer.export(path)

    def save(self, path: Path) -> None:
        """Writes a checkpoint, between any two micro-batches."""
        self._trainer.save(path)

    @property
    def lr(self) -> float:
        """The learning rate of the next update, after the schedule and the warm-up."""
        return self._trainer.rate()

    @property
    def updates(self) -> int:
        """How often the weights were updated."""
        return self._trainer.updates()

    @property
    def skipped_steps(self) -> int:
        """How often a gradient was not finite."""
        return self._trainer.skipped_steps()

    @property
    def rank(self) -> int:
        """This process's place in the MPI job; 0 without one."""
        return self._trainer.rank()

    @property
    def ranks(self) -> int:
        """The processes in the MPI job; 1 without one."""
        return self._trainer.ranks()


def _batch_count(data: Data) -> int:
    """Of ready batches; 0 where that is not known."""
    try:
        return len(data) if isinstance(data, Sized) else 0
    except TypeError:  # as from a loader over a stream
        return 0
