"""While compiled code is being verified, the other guards must neither count nor add their own error."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Rehearsal:
    noticed: bool = False  # some code acted differently, so the real run is still to be made


_current: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


@contextlib.contextmanager
def rehearse() -> Iterator[Rehearsal]:
    rehearsal = Rehearsal()
    token = _current.set(rehearsal)
    try:
        yield rehearsal
    finally:
        _current.reset(token)


def active() -> bool:
    rehearsal = _current.get()
    if rehearsal:
        rehearsal.noticed = True
    return rehearsal is not None
