"""Temporary folders that a later start removes, if their process was killed before it could."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
import time
from pathlib import Path

from . import locks

_PREFIX, _LOCK = "ag", "accelguard.lock"  # short, since a compiler's cache may lie in it
_held = contextlib.ExitStack()


def folder() -> str:
    """A new one, which lasts as long as this process. Raises OSError."""
    return tempfile.mkdtemp(prefix="", dir=_own(os.getpid(), tempfile.gettempdir()))


def sweep() -> None:
    with contextlib.suppress(OSError):
        for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
            # A new lock's file is there an instant before it is taken.
            if lock.stat().st_mtime < time.time() - 1 and not locks.is_held(lock):
                shutil.rmtree(lock.parent, ignore_errors=True)


@functools.cache
def _own(process: int, root: str) -> str:
    path = tempfile.mkdtemp(prefix=_PREFIX, dir=root)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    atexit.register(_held.close)
    _held.enter_context(locks.held(Path(path, _LOCK)))
    return path
