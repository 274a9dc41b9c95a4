"""While compiled code is compared with uncompiled code, what it calls must neither count nor add an error."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Comparison:
    noticed: bool = False  # some code acted differently, so the real run is still to be made


_current: ContextVar[Comparison | None] = ContextVar("comparison", default=None)
is_comparing = _current.get  # Unlike `active`, it goes unnoticed.


@contextlib.contextmanager
def comparison() -> Iterator[Comparison]:
    token = _current.set(made := Comparison())
    try:
        yield made
    finally:
        _current.reset(token)


def active() -> bool:
    if current := _current.get():
        current.noticed = True
    return current is not None
