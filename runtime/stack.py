"""Room on Python's stack of frames, for a model's calls and for the compiler's.

CPython 3.11 to 3.14 keep frames in chunks of 16 KB, and map a chunk anew for each call that passes the end
of one (python/cpython#142183). The pack's own frames would move that end into the middle of a model.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def with_room(work: Callable[[], T]) -> T:
    return work()


# A frame of just over 256 KB gets a chunk of 512 KB, whose other half holds more than a thousand frames.
with_room.__code__ = with_room.__code__.replace(co_stacksize=1 << 15)
