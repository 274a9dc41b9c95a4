"""A fingerprint of whatever can change a verdict: the device, its driver, libraries and compilers."""

import hashlib
import importlib.util
import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterable
from typing import Any

from ..faults.builds import PTXAS_VARIABLES

_TRIALS = "0.1.0"  # The release whose trials these are. Changing it has every user's held again.
_COMPILERS = ("cc", "gcc", "g++", "clang", "clang++", "cl", "ptxas")
_TOOL_VARIABLES = ("CC", "CXX", *PTXAS_VARIABLES)
_VARIABLES = (
    *_TOOL_VARIABLES,
    *("CUDA_PATH", "CUDA_HOME", "INCLUDE", "LIB", "CPATH", "LIBRARY_PATH", "TRITON_LIBCUDA_PATH"),
    *("TRITON_INTERPRET", "HSA_OVERRIDE_GFX_VERSION", "MIOPEN_FIND_MODE"),
)
_DRIVER_FILES = (
    r"%SystemRoot%\System32\nvcuda.dll",
    r"%SystemRoot%\System32\amdhip64_6.dll",
    r"%SystemRoot%\System32\amdhip64_7.dll",
    r"%SystemRoot%\System32\ze_loader.dll",
    "/usr/lib/wsl/lib/libcuda.so.1",
)


def fingerprint(device: Any, libraries: Iterable[str] = (), *, toolchain: bool = False) -> str:
    """`device` is a `torch.device`. No library is imported to be described."""
    parts: list[object] = [_TRIALS, sys.executable, sys.version, _device(device)]
    parts += [(name, _library(name)) for name in ("torch", *libraries)]
    parts += [os.environ.get(name) for name in _VARIABLES]
    if toolchain:
        programs = (*_COMPILERS, *filter(None, map(os.environ.get, _TOOL_VARIABLES)))
        parts += [_stamp(shutil.which(program) or "") for program in programs]
        parts += [os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))]
        parts += [os.path.exists(os.path.join(sys.base_prefix, "libs"))]
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def _stamp(path: str) -> object:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return path, found.st_size, found.st_mtime_ns


def _library(name: str) -> object:
    """Stamps of the files, because two builds of Sage can carry one version number."""
    try:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            return None
        if not spec.submodule_search_locations:
            return _stamp(spec.origin)
        with os.scandir(os.path.dirname(spec.origin)) as entries:
            return [_stamp(path) for path in sorted(entry.path for entry in entries if entry.is_file())]
    except (ImportError, OSError, ValueError):
        return None


def _device(device: Any) -> object:
    if device.type not in ("cuda", "xpu"):
        return device.type, platform.machine()
    import torch

    driver: list[object] = [_stamp(os.path.expandvars(path)) for path in _DRIVER_FILES]
    for path in ("/sys/module/nvidia/version", "/sys/module/amdgpu/version", "/proc/sys/kernel/osrelease"):
        if os.access(path, os.R_OK):
            with open(path, "rb") as file:
                driver.append(file.read())
    return device.type, getattr(torch, device.type).get_device_name(device), driver
