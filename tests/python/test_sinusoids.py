"""Sine and cosine are exact at their peaks, where a window must reach 0 and a rotation must change nothing."""

import numpy as np
import pytest

from small_graphs import apply


@pytest.mark.parametrize(("op_type", "first_peak"), [("Cos", 0), ("Sin", np.pi / 2)])
def test_peaks_are_exactly_one(op_type, first_peak):
    half_turns = np.arange(-50, 51)[:, None]
    angles = np.float32(first_peak + np.pi * half_turns + [0, -1e-4, 1e-4])
    np.testing.assert_array_equal(apply(op_type, angles), np.broadcast_to((-1.0) ** half_turns, angles.shape))
