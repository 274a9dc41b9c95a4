"""RAM, the page file or swap, and whether there is room for a child process."""

import contextlib
import ctypes
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .host import CHILD_BYTES

CHILD_RAM = 2 << 30  # torch, Inductor and a compiler


@dataclass
class Memory:
    total: int = 0
    available: int = 0
    swap: int | None = None
    swap_free: int = 0


def is_short(device: Any) -> bool:
    """Whether a child that uses this device would take memory that the job needs. False if unknown."""
    with contextlib.suppress(Exception):
        if memory().available < CHILD_RAM:
            return True
        return getattr(sys.modules["torch"], device.type).mem_get_info(device)[0] < CHILD_BYTES
    return False


def fits(device: Any, on_device: int, in_ram: int = 0) -> bool:
    """Whether this process can take so many more bytes. What torch keeps in reserve counts as free."""
    if device.type not in ("cuda", "xpu"):
        return on_device + in_ram <= memory().available
    card = getattr(sys.modules["torch"], device.type)
    free = card.mem_get_info(device)[0] + card.memory_reserved(device) - card.memory_allocated(device)
    return on_device <= free and in_ram <= memory().available


def memory() -> Memory:
    if sys.platform == "win32":
        return _of_windows()
    try:
        import psutil

        ram, swap = psutil.virtual_memory(), psutil.swap_memory()
        found = Memory(ram.total, ram.available, swap.total, swap.free)
    except ImportError:
        found = _without_psutil()
    return within_container(found, Path("/sys/fs/cgroup"))


def within_container(found: Memory, cgroup: Path) -> Memory:
    """A rented machine shows its host's RAM, and kills the process at a lower limit."""
    with contextlib.suppress(OSError, ValueError):
        limit = int((cgroup / "memory.max").read_text())
        held = re.search(r"^anon (\d+)", (cgroup / "memory.stat").read_text(), re.M)
        if held and limit < found.total:
            found.total, found.available = limit, min(found.available, max(0, limit - int(held[1])))
    return found


def _without_psutil() -> Memory:
    if sys.platform == "darwin":
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return Memory(total, total)
    rows = dict(re.findall(r"^(\w+): +(\d+) kB", Path("/proc/meminfo").read_text(), re.M))
    return Memory(*(int(rows[name]) * 1024 for name in ("MemTotal", "MemAvailable", "SwapTotal", "SwapFree")))


def _of_windows() -> Memory:
    """Allocations fail at the commit limit, which psutil does not report."""
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
    if sys.platform == "win32" and not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
        raise ctypes.WinError()
    _, total, available, limit, uncommitted = status[:5]
    return Memory(total, min(available, uncommitted), max(0, limit - total), max(0, uncommitted - available))
