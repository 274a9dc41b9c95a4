"""A file lock that the system drops when its process ends. Unlike a pid, it is never reused.

Not `filelock`: the doctor reads the journal on a bare Python, and two readers need a shared lock.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _FAIL_IMMEDIATELY = 1

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _test(descriptor: int) -> None:
        # msvcrt has no shared lock, and two processes that only look must not block each other.
        handle, start = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), (ctypes.c_uint64 * 4)()
        if not ctypes.windll.kernel32.LockFileEx(handle, _FAIL_IMMEDIATELY, 0, 1, 0, start):
            raise PermissionError("locked")

else:
    import fcntl

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _test(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


@contextlib.contextmanager
def held(path: Path) -> Iterator[None]:
    with open(path, "wb", buffering=0) as file:
        _take(file.fileno())
        yield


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
