"""ONNX's own backend cases: all that use the default domain, are deterministic and have NumPy's types at both ends."""

from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import TensorProto, numpy_helper

import burnish
import burnish.backend

DATA = Path(onnx.backend.test.__file__).parent / "data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
NUMPY_TYPES = {
    getattr(TensorProto, name)
    for name in [
        "FLOAT16",
        "FLOAT",
        "DOUBLE",
        "BOOL",
        "INT8",
        "INT16",
        "INT32",
        "INT64",
        "UINT8",
        "UINT16",
        "UINT32",
        "UINT64",
    ]
}

# Cases that burnish refuses, by how their names begin, with the reason.
REFUSED = {
    "test_image_decoder": "ImageDecoder: images are decoded before the model, not in it",
}

# Where the exact result is 0, these expect the rounding error of NumPy's own transform, 1.9e-7.
EXPECTS_NOISE = ("test_dft_inverse", "test_dft_inverse_opset19")


def is_random(case, model):
    operators = {node.op_type for node in model.graph.node}
    drops = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    return drops or any(name.startswith("Random") or name in ("Bernoulli", "Multinomial") for name in operators)


def is_in_scope(case):
    model = onnx.load(case / "model.onnx")
    return (
        all(node.domain in ("", "ai.onnx") for node in model.graph.node)
        and all(value.type.tensor_type.elem_type in NUMPY_TYPES for value in [*model.graph.input, *model.graph.output])
        and not is_random(case, model)
    )


CASES = [case for suite in SUITES for case in sorted((DATA / suite).glob("test_*")) if is_in_scope(case)]


def reason_for_refusal(case):
    return next((reason for start, reason in REFUSED.items() if case.name.startswith(start)), None)


def arrays(folder, role):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb")) for i in range(count)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    model = onnx.load(case / "model.onnx")
    if reason := reason_for_refusal(case):
        with pytest.raises(burnish.ModelError):
            burnish.backend.prepare(model)
        pytest.xfail(reason)
    prepared = burnish.backend.prepare(model, threads=1)
    for folder in case.glob("test_data_set_*"):
        for got, want in zip(prepared.run(arrays(folder, "input")), arrays(folder, "output"), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if case.name in EXPECTS_NOISE:
                np.testing.assert_allclose(got, np.where(np.abs(want) < 2e-7, 0, want), rtol=1e-3, atol=1e-7)
            elif want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7)  # as ONNX's runner compares
            else:
                np.testing.assert_array_equal(got, want)


def test_nearly_all_cases_run():
    assert sum(reason_for_refusal(case) is None for case in CASES) >= 1580
