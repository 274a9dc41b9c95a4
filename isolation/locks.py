"""A file lock that the system drops when its process ends. Unlike a pid, it is never reused."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _test(descriptor: int) -> None:
        os.read(descriptor, 1)  # Windows refuses to read a locked byte.

else:
    import fcntl

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _test(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


def hold(path: Path) -> int:
    """Lock a new file until the returned descriptor is closed."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, b"\n")
        os.lseek(descriptor, 0, os.SEEK_SET)
        _take(descriptor)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def is_held(path: Path) -> bool:
    """True also where that cannot be told, so that no living process is taken for dead."""
    try:
        with open(path, "rb", buffering=0) as file:
            _test(file.fileno())
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True
    return False
