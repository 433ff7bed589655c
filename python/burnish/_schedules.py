"""Learning-rate schedules. In each, T = max(1, floor(steps_per_epoch * epochs))."""

from collections.abc import Sequence
from dataclasses import dataclass

from burnish import _core


class Schedule:
    def __post_init__(self) -> None:
        self.rate(1, 0, 1)  # refuses senseless settings now, rather than at the first update

    def rate(self, lr: float, step: int, steps_per_epoch: int) -> float:
        """Returns the rate of update number `step`, counting from 0, for a starting rate of `lr`."""
        return _core.rate(self, lr, step, steps_per_epoch)


@dataclass(frozen=True)
class PolynomialDecay(Schedule):
    """(lr - end) * (1 - f) ** power + end, with f = min(step, T) / T; when cycling, f = step / (T * ceil(step / T))."""

    epochs: float = 2
    end: float = 1e-4
    power: float = 1
    cycle: bool = False


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """lr * factor ** (step / T), the exponent floored under `staircase`."""

    epochs: float = 2
    factor: float = 0.94
    staircase: bool = True


@dataclass(frozen=True)
class StepDecay(Schedule):
    """lr times the multiplier of the last (epoch, multiplier) reached, and times batch_size / 128 if that is given."""

    milestones: Sequence[tuple[float, float]] = ((91, 0.1), (136, 0.01), (182, 0.0001))
    batch_size: int | None = None


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """end + (lr - end) * (1 + cos(pi * min(step, T) / T)) / 2."""

    epochs: float = 2
    end: float = 0
