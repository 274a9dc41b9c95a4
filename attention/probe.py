"""A kernel's trial on random inputs. It runs in a child process, for the guard and for `doctor`."""

from typing import Any

import torch

from ..faults import errors
from ..isolation import causes
from . import repairs, verify
from .call import Call, Device, dtype_name
from .kernels import Kernel, candidates

FAULT = "attention-kernel-failed"
_TOKENS = 256


def usable(device: str) -> list[str]:
    """The installed low-precision kernels that may serve this device."""
    where = Device.of(torch.device(device))
    return [kernel.name for kernel in candidates("auto") if not (kernel.exact or kernel.unavailable(where))]


def variant(dtype: torch.dtype, masked: bool = False) -> str:
    return dtype_name(dtype) + ("-mask" if masked else "")


def try_kernel(name: str, device: str) -> dict[str, Any]:
    """Each variant's error or failure. One that fails, as bfloat16 does on older GPUs, spares the rest."""
    (kernel,) = candidates(name)
    result: dict[str, Any] = {"label": kernel.label, "errors": {}, "failures": {}}
    if not kernel.offered():
        return result
    where = torch.device(device)
    kernel.bind(1.0, False, Device.of(where))  # a library that cannot be imported fails the whole trial
    for dtype in kernel.dtypes:
        for masked in (False, True) if kernel.takes_mask else (False,):
            try:
                error = max(_error(kernel, where, dtype, size, masked) for size in (64, 128))
            except Exception as failure:
                cause = causes.of_error(failure, FAULT)
                if errors.is_out_of_memory(failure) or cause.fault in causes.CONTEXT_LOST:
                    raise
                result["failures"][variant(dtype, masked)] = {
                    "fault": cause.fault,
                    "evidence": cause.evidence,
                }
            else:
                result["errors"][variant(dtype, masked)] = error
    return result


def _error(kernel: Kernel, device: torch.device, dtype: torch.dtype, size: int, masked: bool) -> float:
    generator = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1, 1, _TOKENS, size, generator=generator).to(device, dtype)
    mask = (torch.rand(_TOKENS, _TOKENS, generator=generator) > 0.5).to(device) if masked else None
    call = Call(1, 1, 1, _TOKENS, _TOKENS, size, (dtype, dtype, dtype), torch.bool if masked else None)
    if kernel.declines(call):
        return 0.0
    run, _ = repairs.repaired(kernel, call, Device.of(device), dtype)
    error = float(verify.error(run(q, k, v, mask), q, k, v, mask, call))
    if not error <= kernel.trial_tolerance:
        raise ArithmeticError(f"an error of {error:.3g} against exact attention, at head size {size}")
    return error
