"""The optimizers' settings. docs/reference/training.md has the equations."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from burnish import _core


@dataclass(frozen=True)
class Const:
    """A value that may be compiled in, and never changes. A schedule scales a constant rate all the same."""

    value: float


Value = float | Const
StateType = Literal["float32", "float16"]
ClipGroups = Sequence[tuple[str | Sequence[str], Value]]


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent.

    A plain number is changeable through `Trainer.set_optimizer`; a `Const` is not. What is omitted is constant at its
    default, or in a replacement keeps its earlier setting.

    Args:
        lr: Default: 0.1.
        momentum: Default: 0. While it is constant 0, a weight has no velocity.
        dampening: Default: 0.
        weight_decay: Default: 0.
        nesterov: Default: False.
        velocity_scaling: Keeps a float16 velocity in range. Default: 1.
        loss_scaling: What backpropagation starts from. Default: 1.
        state: "separate", the default; or "combined", which accumulates in the velocity and so saves a copy of the
            weights.
        clip_norm: The most that the joint L2 norm may be of the gradients that are in no clip group.
        per_weight: Values by glob over weight names, such as {"fc.*": {"lr": 0.1}}; any from lr to velocity_scaling.
        clip_groups: Pairs of (globs, norm): the weights of each are clipped together.
        velocity_type: Default: "float32".
        accumulator_type: Default: "float32".
    """

    lr: Value | None = None
    momentum: Value | None = None
    dampening: Value | None = None
    weight_decay: Value | None = None
    nesterov: bool | None = None
    velocity_scaling: Value | None = None
    loss_scaling: Value | None = None
    state: Literal["separate", "combined"] | None = None
    clip_norm: Value | None = None
    per_weight: Mapping[str, Mapping[str, Value]] | None = None
    _: KW_ONLY
    clip_groups: ClipGroups | None = None
    velocity_type: StateType | None = None
    accumulator_type: StateType | None = None

    def __post_init__(self) -> None:
        _core.validate(self)


@dataclass(frozen=True)
class AdamW:
    """PyTorch's AdamW. Omitted values, and the arguments that it shares with `SGD`, work as they do there.

    Args:
        lr: Default: 1e-3.
        betas: Default: (0.9, 0.999).
        eps: Default: 1e-8.
        weight_decay: Default: 1e-2.
        amsgrad: Default: False.
        per_weight: Any of lr, betas, eps and weight_decay, by glob.
    """

    lr: Value | None = None
    betas: tuple[Value, Value] | None = None
    eps: Value | None = None
    weight_decay: Value | None = None
    amsgrad: bool | None = None
    _: KW_ONLY
    loss_scaling: Value | None = None
    clip_norm: Value | None = None
    per_weight: Mapping[str, Mapping[str, Value | tuple[Value, Value]]] | None = None
    clip_groups: ClipGroups | None = None
    accumulator_type: StateType | None = None

    def __post_init__(self) -> None:
        _core.validate(self)
