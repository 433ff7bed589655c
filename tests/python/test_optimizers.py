"""The optimizers and schedules: worked values, state tensors, refusals, and a float64 reference."""

import math

import numpy as np
import pytest

import burnish
from burnish import SGD, AdamW, Const
from training_models import TARGET_IS_GRADIENT, assert_same, offsets, push

ONES = np.ones((2, 2))


def trainer_for(optimizer, weights=None, **options):
    model = offsets(**(weights or {"w": ONES}))
    return burnish.Trainer(model, loss=TARGET_IS_GRADIENT, optimizer=optimizer, threads=1, **options)


def trajectory(trainer, gradient, updates, accumulate=1):
    """The weight "w", whose elements are all alike, after each update."""
    values = []
    for _ in range(updates):
        for _ in range(accumulate):
            push(trainer, [gradient] * 4)
        (value,) = set(trainer.weights()["w"].flat)
        values.append(value)
    return values


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("scaling", [{}, {"velocity_scaling": 8, "loss_scaling": 1000}])
@pytest.mark.parametrize(
    ("settings", "expected", "states", "accumulated_states"),
    [
        ({}, [0.94, 0.8806], set(), {"accumulator"}),
        ({"momentum": Const(0.2)}, [0.94, 0.8686], {"velocity"}, {"velocity", "accumulator"}),
        ({"momentum": Const(0.2), "state": "combined"}, [0.94, 0.8686], {"velocity"}, {"velocity"}),
        ({"momentum": Const(0.2), "nesterov": True}, [0.928, 0.854464], {"velocity"}, {"velocity", "accumulator"}),
        (
            {"momentum": Const(0.2), "nesterov": True, "state": "combined"},
            [0.928, 0.854464],
            {"velocity"},
            {"velocity", "accumulator"},
        ),
    ],
)
def test_worked_values(settings, expected, states, accumulated_states, scaling, accumulate):
    trainer = trainer_for(SGD(lr=0.1, weight_decay=0.1, **settings, **scaling), accumulate=accumulate)
    assert trajectory(trainer, 0.5, 2, accumulate) == pytest.approx(expected, abs=1e-6)
    state = trainer.optimizer_state()["w"]
    assert set(state) == (states if accumulate == 1 else accumulated_states)
    assert all(tensor.shape == (2, 2) and tensor.dtype == np.float32 for tensor in state.values())


def test_defaults_have_no_state():
    trainer = trainer_for(SGD())
    assert trajectory(trainer, 0.5, 2) == pytest.approx([0.95, 0.9])
    assert trainer.optimizer_state() == {"w": {}}


def test_a_changeable_momentum_of_zero_has_a_velocity():
    assert set(trainer_for(SGD(momentum=0.0)).optimizer_state()["w"]) == {"velocity"}


@pytest.mark.parametrize(
    ("state", "start", "after"), [("separate", 0, 1.05), ("combined", 0.3, 0.6 * 1.05 + 0.3 * 0.97375)]
)
def test_custom_values(state, start, after):
    optimizer = SGD(0.05, 0.6, 0.25, 0.2, velocity_scaling=2, loss_scaling=16, state=state)
    trainer = trainer_for(optimizer)
    np.testing.assert_allclose(trainer.optimizer_state()["w"]["velocity"], start * ONES, rtol=1e-6)
    assert trajectory(trainer, 0.5, 1) == pytest.approx([1 - 0.05 / 2 * 1.05])
    np.testing.assert_allclose(trainer.optimizer_state()["w"]["velocity"], after * ONES, rtol=1e-6)


@pytest.mark.parametrize("state", ["separate", "combined"])
def test_a_new_rate_keeps_the_velocity(state):
    trainer = trainer_for(SGD(lr=0.1, momentum=Const(0.9), state=state), {"w": 0 * ONES})
    values = trajectory(trainer, 1, 2)
    trainer.set_optimizer(SGD(lr=0.01))
    assert values + trajectory(trainer, 1, 1) == pytest.approx([-0.1, -0.29, -0.3171])


def test_the_variant_is_chosen_for_each_weight():
    optimizer = SGD(lr=0.1, per_weight={"b*": {"momentum": 0.5}, "b2": {"lr": 1.0}})
    trainer = trainer_for(optimizer, {"a": [0.0], "b1": [0.0], "b2": [0.0]})
    for _ in range(2):
        push(trainer, [1, 1, 1])
    assert_same(trainer.weights(), {"a": [-0.2], "b1": [-0.25], "b2": [-2.5]}, 1e-6)
    assert {name: set(state) for name, state in trainer.optimizer_state().items()} == {
        "a": set(),
        "b1": {"velocity"},
        "b2": {"velocity"},
    }


def test_velocity_scaling_keeps_float16_from_underflowing():
    def moved(scaling):
        optimizer = SGD(lr=1e8, momentum=0.5, velocity_scaling=scaling, velocity_type="float16")
        trainer = trainer_for(optimizer, {"w": 0 * ONES})
        values = trajectory(trainer, 1e-8, 2)
        assert trainer.optimizer_state()["w"]["velocity"].dtype == np.float16
        return values[1]

    assert moved(1) == pytest.approx(-2)
    assert moved(2**20) == pytest.approx(-2.5, rel=1e-3)


def test_a_float16_accumulator_that_overflows_skips_the_update():
    trainer = trainer_for(SGD(loss_scaling=2.0**20, accumulator_type="float16"), accumulate=2)
    with pytest.warns(Warning, match="not finite"):
        assert trajectory(trainer, 1, 1, accumulate=2) == [1]
    trainer.set_optimizer(SGD(loss_scaling=2.0**10))
    assert trajectory(trainer, 1, 1, accumulate=2) == pytest.approx([0.9])
    assert trainer.optimizer_state()["w"]["accumulator"].dtype == np.float16


def test_clipping_by_groups():
    weights = {"a1": [0.0], "a2": [0.0], "b": [0.0], "c": [0.0]}
    trainer = trainer_for(SGD(lr=1, loss_scaling=64, clip_groups=[("a*", 1), ("b", 100)]), weights)
    push(trainer, [3, 4, 5, 600])
    assert_same(trainer.weights(), {"a1": [-0.6], "a2": [-0.8], "b": [-5], "c": [-600]}, 1e-6)


def test_a_gradient_whose_square_overflows_is_clipped():
    trainer = trainer_for(SGD(lr=1, clip_norm=1), {"w": [0.0, 0.0]})
    push(trainer, [3e25, 4e25])
    assert_same(trainer.weights(), {"w": [-0.6, -0.8]}, 1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr": -1}, "lr"),
        ({"lr": Const(0)}, "lr"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"momentum": -0.1}, "momentum"),
        ({"dampening": -0.1}, "dampening"),
        ({"dampening": 1}, "dampening"),
        ({"dampening": 0.1, "nesterov": True, "momentum": 0.9}, "nesterov"),
        ({"nesterov": True, "per_weight": {"w": {"dampening": 0.1}}}, "nesterov"),
        ({"velocity_scaling": 0}, "velocity_scaling"),
        ({"loss_scaling": 0}, "loss_scaling"),
        ({"clip_norm": 0}, "clip_norm"),
        ({"per_weight": {"w": {"lr": -1}}}, 'lr of "w"'),
        ({"per_weight": {"w": {"loss_scaling": 2}}}, "loss_scaling"),
        ({"per_weight": {"v*": {"lr": 1}}}, "matches no weight"),
        ({"clip_groups": [("w", 1), ("*", 1)]}, "two clipping groups"),
        ({"momentum": 0.9, "state": "combined", "clip_norm": 1}, "use the separate state"),
    ]
    + [
        ({name: math.nan}, name)
        for name in ("lr", "momentum", "dampening", "weight_decay", "velocity_scaling", "loss_scaling", "clip_norm")
    ],
)
def test_refusals(settings, message):
    with pytest.raises(burnish.Error, match=message):
        trainer_for(SGD(**settings), accumulate=2)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (SGD(lr=0.5, momentum=Const(0.8)), "momentum"),
        (SGD(momentum=0.9), "momentum"),
        (SGD(weight_decay=0.1), "weight_decay"),
        (SGD(lr=Const(0.1)), "lr"),
        (SGD(nesterov=True), "nesterov"),
        (SGD(state="combined"), "state"),
        (SGD(clip_norm=1), "clip_norm"),
        (SGD(per_weight={"w": {"momentum": Const(0.5)}}), 'momentum of "w"'),
        (AdamW(), "AdamW"),
    ],
)
def test_a_replacement_changes_only_changeable_values(replacement, message):
    trainer = trainer_for(SGD(lr=0.1, momentum=Const(0.9)))
    with pytest.raises(burnish.Error, match=message):
        trainer.set_optimizer(replacement)
    trainer.set_optimizer(SGD(momentum=Const(0.9)))
    assert trajectory(trainer, 1, 2) == pytest.approx([0.9, 0.71])


def test_combined_feels_a_new_decay_one_step_late():
    trainer = trainer_for(SGD(lr=0.1, momentum=Const(0.5), weight_decay=0.0, state="combined"))
    trainer.set_optimizer(SGD(weight_decay=1.0))
    assert trajectory(trainer, 0, 2) == pytest.approx([1, 0.9])


def test_combined_follows_set_weights():
    trainer = trainer_for(SGD(lr=0.1, momentum=0.5, weight_decay=0.5, state="combined"))
    trainer.set_weights({"w": 4 * ONES})
    assert trajectory(trainer, 0, 1) == pytest.approx([3.8])


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize(("state", "expected"), [("separate", 1), ("combined", 0.95)])
def test_a_bad_micro_batch_costs_the_update_or_under_combined_itself(state, expected, bad):
    trainer = trainer_for(SGD(lr=0.1, momentum=0.9, state=state), accumulate=2)
    with pytest.warns(Warning, match='gradient of "w" is not finite'):
        push(trainer, [1, bad, 1, 1])
        push(trainer, [1, 1, 1, 1])
    np.testing.assert_allclose(trainer.weights()["w"], expected * ONES)
    assert (trainer.skipped_steps, trainer.updates) == (1, int(state == "combined"))
    assert np.isfinite(trajectory(trainer, 1, 1, accumulate=2)).all()


def test_a_run_of_bad_steps_stops_with_advice():
    trainer = trainer_for(SGD())
    with pytest.warns(Warning), pytest.raises(burnish.Error, match="10 times in a row; lower the learning rate"):
        trajectory(trainer, math.nan, 10)


@pytest.mark.parametrize(
    ("cycle", "later"), [(False, [0.01, 0.01, 0.01, 0.01]), (True, [0.0505, 0.046, 0.0415, 0.037])]
)
def test_polynomial_decay(cycle, later):
    schedule = burnish.PolynomialDecay(epochs=1, end=0.01, power=1, cycle=cycle)
    expected = [0.1 - 0.009 * t for t in range(11)] + later
    assert [schedule.rate(0.1, t, 10) for t in range(15)] == pytest.approx(expected)


def test_other_schedules():
    def rates(schedule, steps):
        return [schedule.rate(0.1, t, 10) for t in steps]

    assert rates(burnish.ExponentialDecay(), [0, 19, 20, 40]) == pytest.approx([0.1, 0.1, 0.094, 0.08836])
    assert rates(burnish.ExponentialDecay(1, 0.25, staircase=False), [5, 10]) == pytest.approx([0.05, 0.025])
    assert rates(burnish.ExponentialDecay(0.01, 0.5), [2]) == pytest.approx([0.025])
    assert rates(burnish.CosineDecay(1, end=0.02), [0, 5, 10, 99]) == pytest.approx([0.1, 0.06, 0.02, 0.02])
    assert rates(burnish.StepDecay([(1, 0.5), (2.5, 0.1)]), [9, 10, 24, 25]) == pytest.approx([0.1, 0.05, 0.05, 0.01])
    assert rates(burnish.StepDecay(batch_size=64), [909, 910, 1360, 1820]) == pytest.approx([0.05, 5e-3, 5e-4, 5e-6])


def test_a_schedule_scales_constant_and_per_weight_rates():
    optimizer = SGD(lr=Const(0.1), per_weight={"b": {"lr": Const(1)}})
    schedule = burnish.ExponentialDecay(1, 0.5)
    trainer = trainer_for(optimizer, {"a": [0.0], "b": [0.0]}, schedule=schedule, steps_per_epoch=1, warmup=4)
    for _ in range(2):
        push(trainer, [1, 1])
    assert_same(trainer.weights(), {"a": [-0.05], "b": [-0.5]}, 1e-6)
    assert trainer.lr == pytest.approx(0.1 * 0.25 * 0.75)


def test_a_schedule_needs_the_length_of_an_epoch():
    with pytest.raises(burnish.Error, match="steps_per_epoch"):
        push(trainer_for(SGD(), schedule=burnish.CosineDecay()), [1] * 4)


class Reference:
    """The documented equations for one weight, in float64."""

    def __init__(self, weight, values):
        self.w, self.values = np.array(weight, np.float64), values
        self.v = self.m = self.s = self.largest = 0 * self.w

    def sgd(self, g, rate):
        mm, dm, wd, vs = (self.values[k] for k in ("momentum", "dampening", "weight_decay", "velocity_scaling"))
        self.v = mm * self.v + (1 - dm) * vs * (g + wd * self.w)
        u = vs * (g + wd * self.w) + mm * self.v if self.values["nesterov"] else self.v
        self.w = self.w - rate / vs * u

    def adamw(self, g, rate, t):
        b1, b2 = self.values["betas"]
        self.m, self.s = b1 * self.m + (1 - b1) * g, b2 * self.s + (1 - b2) * g * g
        self.largest = np.maximum(self.largest, self.s) if self.values["amsgrad"] else self.s
        denominator = np.sqrt(self.largest / (1 - b2 ** (t + 1))) + self.values["eps"]
        self.w = self.w * (1 - rate * self.values["weight_decay"]) - rate * self.m / (1 - b1 ** (t + 1)) / denominator


def draw_schedule(random, lr):
    """A schedule for epochs of 4 updates, and its rate at update t."""
    epochs = random.uniform(0.1, 3)
    period = max(1, math.floor(4 * epochs))

    def cycled(t):
        return t / (period * math.ceil(t / period)) if t > period else t / period

    return [
        (None, lambda t: lr),
        (burnish.PolynomialDecay(epochs, 1e-3, 2, True), lambda t: (lr - 1e-3) * (1 - cycled(t)) ** 2 + 1e-3),
        (burnish.ExponentialDecay(epochs, 0.8, False), lambda t: lr * 0.8 ** (t / period)),
        (burnish.StepDecay([(2, 0.3)]), lambda t: lr * (0.3 if t >= 8 else 1)),
        (burnish.CosineDecay(epochs), lambda t: lr * (1 + math.cos(math.pi * min(t, period) / period)) / 2),
    ][random.integers(5)]


def draw_values(random, is_adamw):
    def sometimes(low, high):
        return random.uniform(low, high) * (random.random() < 0.7)

    values = {"lr": random.uniform(0.01, 0.2), "weight_decay": sometimes(0, 0.3)}
    if is_adamw:
        return values | {"betas": (random.uniform(0, 0.95), random.uniform(0.5, 0.999)), "eps": 1e-4}
    nesterov = bool(random.random() < 0.4)
    return values | {
        "momentum": sometimes(0, 0.95),
        "dampening": 0.0 if nesterov else sometimes(0, 0.9),
        "velocity_scaling": 2 ** random.uniform(-3, 6),
        "nesterov": nesterov,
    }


@pytest.mark.parametrize("seed", range(80))
def test_twenty_updates_follow_a_float64_reference(seed):
    random = np.random.default_rng(seed)
    is_adamw, is_combined = seed % 4 == 0, seed % 4 == 1
    accumulate, reduction = int(random.integers(1, 4)), str(random.choice(["mean", "sum"]))
    warmup = int(random.choice([0, 5]))
    clip = random.uniform(0.5, 3) if random.random() < 0.5 and not (is_combined and accumulate > 1) else None
    values = {"a": draw_values(random, is_adamw), "b": draw_values(random, is_adamw)}
    shared = {"amsgrad": seed % 8 == 0} if is_adamw else {"state": "combined" if is_combined else "separate"}
    schedule, scheduled = draw_schedule(random, values["a"]["lr"])

    def given(own):
        return {name: Const(0) if value == 0 and name != "nesterov" else value for name, value in own.items()}

    kind = AdamW if is_adamw else SGD
    optimizer = kind(
        **given(values["a"]), **shared, per_weight={"b": given(values["b"])}, loss_scaling=1, clip_norm=clip
    )
    weights = {"a": random.normal(size=(2, 2)).astype(np.float32), "b": random.normal(size=37).astype(np.float32)}
    trainer = trainer_for(
        optimizer,
        weights,
        accumulate=accumulate,
        reduction=reduction,
        schedule=schedule,
        steps_per_epoch=4,
        warmup=warmup,
    )
    references = {name: Reference(weight.ravel(), values[name] | shared) for name, weight in weights.items()}

    for t in range(20):
        group = [random.normal(size=(random.integers(1, 4), 41)) for _ in range(random.integers(1, accumulate + 1))]
        for batch in group:
            trainer.set_optimizer(kind(loss_scaling=2 ** random.uniform(0, 12)))
            push(trainer, batch)
        trainer.flush()

        total = sum(batch.mean(0) for batch in group)
        exact = total if reduction == "sum" else np.concatenate(group).mean(0)
        scale = clip / max(clip, np.linalg.norm(exact)) if clip else 1
        factor = scheduled(t) / values["a"]["lr"] * (min(1, (t + 1) / warmup) if warmup else 1)
        for (name, reference), part in zip(references.items(), (slice(0, 4), slice(4, None)), strict=True):
            counts_alike = is_combined and reduction == "mean" and values[name]["momentum"] > 0
            gradient = scale * (total / accumulate if counts_alike else exact)[part]
            rate = values[name]["lr"] * factor
            reference.adamw(gradient, rate, t) if is_adamw else reference.sgd(gradient, rate)

    got = {name: weight.ravel() for name, weight in trainer.weights().items()}
    assert_same(got, {name: reference.w for name, reference in references.items()}, 2e-5)
