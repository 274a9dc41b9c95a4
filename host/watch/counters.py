"""This process's counters, and the sampling model's sizes. None of them waits for the device."""

import contextlib
import functools
import sys
import time
import weakref
from typing import Any

import comfy.model_management as management
import psutil
import torch

from ...diagnostics.watch import nvml, pdh
from ...diagnostics.watch.causes import Model, Sample
from ...runtime import background, memory

process = functools.cache(psutil.Process)
_OWN_KERNELS = ("int8", "w4a", "fp4", "mxfp8")  # Plain fp8 runs on torch's.
_formats: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()  # of each model's layers


def sample(steps: int) -> Sample:
    times, ram, windows = process().cpu_times(), psutil.virtual_memory(), pdh.read()
    gpu = nvml.read(card) if (card := _card()) else None
    # In a container NVML has other ids for processes. Of the two largest, one is not this one.
    others = windows.others if windows else min(sorted([0, 0, *gpu.processes])[-2:]) if gpu else 0
    dynamo = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return Sample(
        time.monotonic(),
        steps,
        times.user + times.system,
        _bytes_read(),
        psutil.swap_memory().sin if sys.platform == "linux" else 0,
        ram.available / ram.total,
        dynamo.get("stats", {}).get("unique_graphs", 0),
        gpu,
        windows.shared - getattr(management, "TOTAL_PINNED_MEMORY", 0) if windows else 0,
        0 if background.unfinished() else others,
    )


def model(patcher: Any) -> Model:
    device, size, ram = patcher.load_device, patcher.model_size(), memory.memory().total
    room = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else ram
    # On a CPU or a Mac, a weight that is not "loaded" is only cast as it is used.
    offloaded = size - patcher.loaded_size() if device.type == "cuda" or patcher.model.model_lowvram else 0
    misplaced = device.type == "cpu" and has_a_gpu()
    return Model(size, offloaded, room, ram, misplaced, _slow_kernels(patcher.model))


def has_a_gpu() -> bool:
    return management.get_torch_device().type != "cpu"


@functools.cache
def _cuda_is_too_old() -> bool:
    is_new_card = management.is_nvidia() and torch.cuda.get_device_capability() >= (7, 5)
    return is_new_card and int((torch.version.cuda or "13").split(".")[0]) < 13


def _slow_kernels(network: Any) -> str:
    if not _cuda_is_too_old():
        return ""
    if network not in _formats:  # The walk takes milliseconds, in which the sampler's thread would wait.
        _formats[network] = sorted({str(getattr(layer, "quant_format", "")) for layer in network.modules()})
    kind = next((kind for kind in _formats[network] if any(word in kind for word in _OWN_KERNELS)), "")
    return kind and f"The model has {kind} layers, and torch {torch.__version__} is for a CUDA before 13.0."


@functools.cache
def _card() -> Any:
    device = management.get_torch_device()
    with contextlib.suppress(AttributeError):
        return (
            nvml.card(str(torch.cuda.get_device_properties(device).uuid)) if management.is_nvidia() else None
        )
    return None


def _bytes_read() -> int:
    """Windows does not count a mapped file's reads for the process, so there it is the whole machine's."""
    with contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError, psutil.Error):
        counts = process().io_counters() if sys.platform == "linux" else psutil.disk_io_counters()
        return counts.read_bytes if counts else 0
    return 0
