"""NVIDIA's counters, through NVML's documented calls. ComfyUI has no pynvml."""

import contextlib
import ctypes
import functools
import os
import sys
from dataclasses import dataclass
from typing import Any

_PROCESSES = 64
_UNKNOWN = 2**64 - 1  # as a process's memory, on Windows


class _Process(ctypes.Structure):
    """nvmlProcessInfo_t"""

    _fields_ = (("pid", ctypes.c_uint), ("used", ctypes.c_ulonglong), ("instances", ctypes.c_uint * 2))


@dataclass(frozen=True)
class Reading:
    busy: int  # per cent
    memory_busy: int  # of the memory controller
    total: int  # bytes
    used: int
    slowed_by: int  # nvmlClocksEventReasons
    processes: tuple[int, ...]  # the bytes of each that computes, where the system tells them


@functools.cache
def library() -> Any:
    """None with no NVIDIA driver, which is then never looked for again."""
    name = (
        os.path.expandvars(r"%SystemRoot%\System32\nvml.dll")
        if sys.platform == "win32"
        else "libnvidia-ml.so.1"
    )
    with contextlib.suppress(OSError, AttributeError):
        found = ctypes.CDLL(name)
        return None if found.nvmlInit_v2() else found
    return None


def driver() -> str:
    text = ctypes.create_string_buffer(96)
    return text.value.decode() if library() and not library().nvmlSystemGetDriverVersion(text, 96) else ""


def card(uuid: str) -> Any:
    """By its id, since CUDA and NVML number the cards apart."""
    handle, name = ctypes.c_void_p(), f"GPU-{uuid}".encode()
    return (
        handle if library() and not library().nvmlDeviceGetHandleByUUID(name, ctypes.byref(handle)) else None
    )


def read(handle: Any) -> Reading | None:
    nvml, rates, memory = library(), (ctypes.c_uint * 2)(), (ctypes.c_ulonglong * 3)()
    if nvml.nvmlDeviceGetUtilizationRates(handle, rates) or nvml.nvmlDeviceGetMemoryInfo(handle, memory):
        return None
    reasons, count, processes = ctypes.c_ulonglong(), ctypes.c_uint(_PROCESSES), (_Process * _PROCESSES)()
    # Drivers before 535 have only the second name, and those before 510 not this list of processes.
    for name in ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"):
        if hasattr(nvml, name) and not getattr(nvml, name)(handle, ctypes.byref(reasons)):
            break
    listing = getattr(nvml, "nvmlDeviceGetComputeRunningProcesses_v3", None)
    listed = (
        processes[: count.value] if listing and not listing(handle, ctypes.byref(count), processes) else []
    )
    held = tuple(one.used for one in listed if one.used != _UNKNOWN)
    return Reading(rates[0], rates[1], memory[0], memory[2], reasons.value, held)
