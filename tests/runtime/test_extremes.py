"""Any value that is not finite is seen, wherever it lies, and only in the step that gave it."""

import random

import pytest
import torch

from accelguard.runtime.extremes import BOTH, Extremes, is_spoilt, release
from accelguard.runtime.host import Host

UNRECORDED = Host().unrecorded
LAYOUTS = {"contiguous": lambda x: x, "transposed": lambda x: x.mT, "with gaps": lambda x: x[:, ::2]}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("ends", [(), BOTH], ids=["unsigned", "signed"])
def test_each_bad_tensor_among_many_is_found_and_no_good_one(layout, ends):
    extremes, chance = Extremes(), random.Random(0)
    for _ in range(3):  # The slots are used again, with what the last round left in them.
        slots, bad = [], []
        for _ in range(200):
            dtype = chance.choice([torch.float16, torch.bfloat16, torch.float32])
            x = layout(torch.full((chance.choice([1, 7, 300]), chance.randint(1, 200)), 6e4, dtype=dtype))
            value = chance.choice([torch.nan, torch.inf, -torch.inf, -6e4, 0.0])
            x[tuple(map(chance.randrange, x.shape))] = value
            slots.append(extremes.note(x.requires_grad_(chance.random() < 0.1), UNRECORDED, ends))
            bad.append(not x.isfinite().all())
        read = extremes.read()
        assert [is_spoilt(read, [slot], []) for slot in slots] == bad
        release(slots)


def test_slots_that_are_released_take_no_more_memory():
    extremes, sizes = Extremes(), set()
    for _ in range(20):
        release([extremes.note(torch.ones(3), UNRECORDED) for _ in range(100)])
        sizes.add(len(extremes.read()))
    assert len(sizes) == 1


@pytest.mark.parametrize(
    ("given", "made", "spoilt"),
    [
        (1.0, -torch.inf, True),
        (-torch.inf, -torch.inf, False),
        (-torch.inf, torch.nan, True),
        (-torch.inf, torch.inf, True),
        (torch.inf, torch.nan, False),
        (torch.nan, -torch.inf, False),
    ],
)
def test_a_mask_that_came_in_explains_only_minus_infinity(given, made, spoilt):
    extremes = Extremes()
    before, after = (extremes.note(torch.tensor([0, x]), UNRECORDED, BOTH) for x in (given, made))
    assert is_spoilt(extremes.read(), [after], [before]) == spoilt
