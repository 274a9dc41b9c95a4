"""What a settled step may take on the simulated card, beside the same step with the pack off."""

import math

from .card import LARGE, LATENTS


def assert_settled(guarded, bare, number, size, spare):
    (calls, step), (bare_calls, bare_step) = (
        (readings["calls"][number], readings["steps"][number]) for readings in (guarded, bare)
    )
    assert bare_calls["peak"] > LARGE and calls["syncs"] == 0
    assert calls["launches"] == bare_calls["launches"] and calls["copies"] <= bare_calls["copies"]
    assert step["launches"] == bare_step["launches"] and step["copies"] <= bare_step["copies"]
    assert step["peak"] <= bare_step["peak"] + spare
    # The checks, and then from an idle queue the timestep, the checksum, the unused side and the result.
    assert (step["stalls"], step["syncs"]) == (bare_step["stalls"] + 1, bare_step["syncs"] + 5)
    assert step["fetched"] == bare_step["fetched"] + 4 * math.prod(LATENTS[size])  # the model's result
