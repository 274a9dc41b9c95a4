"""The trials that only doctor makes. Each runs in a child process and raises on failure."""

import dataclasses
import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ...faults import errors
from ..snapshot import Gpu, Vendor


def import_library(module: str) -> dict[str, Any]:
    library = importlib.import_module(module)
    if not getattr(library, "__file__", None):
        raise ImportError(f"{module} is only a leftover folder, with no __init__.py in it.")
    if module == "torch":
        library.ones(2).sum()
        flags = getattr(library._C, "_cuda_getArchFlags", None)
        return {"archs": ((flags and flags()) or "").split()}
    if module == "xformers":
        # It only logs that its kernels did not load.
        loader = importlib.import_module("xformers._cpp_lib")
        if failure := getattr(loader, "_cpp_library_load_exception", None):
            raise failure
    return {}


def devices() -> dict[str, Any]:
    """The GPUs that torch can use, and its own word on why there are none."""
    import torch

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        found = _cuda_devices(torch) or _other_devices(torch)
    reasons = [str(warning.message) for warning in warned]
    if not found and (torch.version.cuda or torch.version.hip):
        try:
            torch.cuda.init()
        except Exception as error:
            reasons.append(errors.headline(error))
    return {"devices": [dataclasses.asdict(gpu) for gpu in found], "reason": "\n".join(reasons)[:2000]}


def _cuda_devices(torch: Any) -> list[Gpu]:
    found = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        arch = card.gcnArchName.split(":")[0] if torch.version.hip else f"sm{card.major}{card.minor}"
        vendor: Vendor = "amd" if torch.version.hip else "nvidia"
        found.append(Gpu(vendor, card.name, arch, card.total_memory, device=f"cuda:{index}"))
    return found


def _other_devices(torch: Any) -> list[Gpu]:
    if hasattr(torch, "xpu") and torch.xpu.is_available():
        cards = map(torch.xpu.get_device_properties, range(torch.xpu.device_count()))
        return [Gpu("intel", c.name, memory=c.total_memory, device=f"xpu:{n}") for n, c in enumerate(cards)]
    if sys.platform == "darwin" and torch.backends.mps.is_available():
        return [Gpu("apple", "Apple GPU", device="mps")]
    return []


def kernel(device: str) -> dict[str, Any]:
    """One of torch's own kernels, then one of the vendor's matrix library."""
    return _against_the_cpu("A matrix product", lambda x: (x * 2) @ x, [(256, 256)], device, "float32", 0.01)


def convolution(device: str, dtype: str, vendor_library: bool) -> dict[str, Any]:
    """In three dimensions, as video VAEs use it."""
    import torch

    torch.backends.cudnn.enabled = vendor_library
    work = functools.partial(torch.nn.functional.conv3d, padding=1)
    shapes = [(1, 32, 3, 32, 32), (32, 32, 3, 3, 3), (32,)]
    return _against_the_cpu(f"A 3D convolution in {dtype}", work, shapes, device, dtype, 0.05)


def _against_the_cpu(
    what: str, work: Callable[..., Any], shapes: Sequence[Any], device: str, dtype: str, limit: float
) -> dict[str, Any]:
    import torch

    from ...runtime.compare import difference

    inputs = [torch.randn(shape, generator=torch.Generator().manual_seed(0)) for shape in shapes]
    result = work(*(one.to(device, getattr(torch, dtype)) for one in inputs)).float().cpu()
    if not result.isfinite().all():
        raise ArithmeticError(f"{what} on {device} gave NaN or infinite values.")
    if (error := difference([result], [work(*inputs)])) > limit:
        raise ArithmeticError(f"{what} on {device} is off by {error:.0%}.")
    return {}


def attention_kernels(device: str) -> dict[str, Any]:
    from ...attention import trial

    return {"kernels": trial.usable(device)}
