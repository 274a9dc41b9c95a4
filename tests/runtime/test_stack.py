"""Deep calls map no memory."""

import pytest

from accelguard.runtime.stack import with_room

resource = pytest.importorskip("resource")


def down(depth):
    return depth and down(depth - 1)


def page_faults():
    down(600)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(200):
        down(600)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_calls_that_go_deep_again_and_again_map_no_new_pages():
    assert with_room(page_faults) < 20 and page_faults() > 200
