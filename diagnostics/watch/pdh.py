"""Windows' counters of each process's GPU memory, for any maker's card, through PDH."""

import contextlib
import ctypes
import functools
import os
import re
import sys
from collections import Counter
from typing import Any, NamedTuple

_AS_INTEGER, _MORE_DATA = 0x400, 0x800007D2  # PDH_FMT_LARGE, PDH_MORE_DATA


class _Item(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W"""

    _fields_ = (("name", ctypes.c_wchar_p), ("status", ctypes.c_uint32), ("value", ctypes.c_int64))


class Usage(NamedTuple):
    shared: int  # bytes of RAM that the GPU uses for this process
    others: int  # bytes of VRAM that the largest other process holds


def library() -> Any:
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            return ctypes.WinDLL("pdh")
    return None


@functools.cache
def _query() -> tuple[Any, ...]:
    """Empty where there are no such counters. Their English names work on a Windows in any language."""
    pdh, query, counters = library(), ctypes.c_void_p(), (ctypes.c_void_p(), ctypes.c_void_p())
    if not pdh or pdh.PdhOpenQueryW(None, None, ctypes.byref(query)):
        return ()
    for kind, counter in zip(("Shared", "Dedicated"), counters, strict=True):
        path = rf"\GPU Process Memory(*)\{kind} Usage"
        if pdh.PdhAddEnglishCounterW(query, path, None, ctypes.byref(counter)):
            return ()
    return pdh, query, *counters


def read() -> Usage | None:
    if not _query():
        return None
    pdh, query, *counters = _query()
    if pdh.PdhCollectQueryData(query):
        return None
    shared, dedicated = (_by_process(pdh, counter) for counter in counters)
    dedicated.pop(os.getpid(), 0)
    return Usage(shared[os.getpid()], max(dedicated.values(), default=0))


def _by_process(pdh: Any, counter: Any) -> Counter[int]:
    size, count, found = ctypes.c_uint32(), ctypes.c_uint32(), Counter[int]()
    fill = functools.partial(
        pdh.PdhGetFormattedCounterArrayW, counter, _AS_INTEGER, *map(ctypes.byref, (size, count))
    )
    if fill(None) % 2**32 == _MORE_DATA and not fill(buffer := ctypes.create_string_buffer(size.value)):
        for item in (_Item * count.value).from_buffer(buffer):
            if process := re.match(r"pid_(\d+)_", item.name or ""):
                found[int(process[1])] += item.value
    return found
