"""A kernel's trial on random inputs. It runs in a child process, for the guard and for `doctor`."""

from dataclasses import dataclass
from typing import Any

import torch

from ..faults import errors, say
from ..runtime import causes
from ..store import verdicts
from . import repairs, timing, verify
from .backends import candidates
from .backends.base import Kernel
from .call import Call, Device, Inputs, call_of, dtype_name

# What can fail in a kernel that otherwise works. Sage's CUDA kernels have read past the last block of keys
# (woct0rdho/SageAttention pull request 98), and Kitchen changes its tile above 1,024 keys.
CASES = {"mask": say("reason.mask"), "odd": say("reason.odd-keys"), "long": say("reason.many-keys")}
# Queries and keys. The first that the kernel's rules allow is tried.
_SIZES = {
    "": ((256, 256),),
    "mask": ((256, 256),),
    "odd": ((64, 193), (64, 255), (255, 255)),
    "long": ((64, 1088), (1088, 1088)),
}


@dataclass
class Result:
    """What `try_kernel` returns, by variant."""

    errors: dict[str, float]
    failures: dict[str, dict[str, str]]  # each with its fault and evidence


def usable(device: str) -> list[str]:
    """The installed low-precision kernels that may serve this device."""
    where = Device.of(torch.device(device))
    return [kernel.name for kernel in candidates("auto") if not (kernel.exact or kernel.unavailable(where))]


def variant(dtype: torch.dtype, case: str = "") -> str:
    return f"{dtype_name(dtype)}-{case}".rstrip("-")


def cases_of(call: Call) -> list[str]:
    """The cases that a kernel must have passed to serve this call."""
    met = {"mask": call.mask is not None, "odd": call.keys % 64, "long": call.keys > 1024}
    return [case for case in CASES if met[case]]


def try_kernel(name: str, device: str, times_for: str = "") -> dict[str, Any]:
    """Each variant's error or failure. One that fails, as bfloat16 does on older GPUs, spares the rest.

    The kernel's times are then remembered under the key `times_for`.
    """
    (kernel,) = candidates(name)
    result: dict[str, Any] = {"label": kernel.label, "errors": {}, "failures": {}}
    if not kernel.offered():
        return result
    where = torch.device(device)
    kernel.load(1.0, False, Device.of(where))  # a library that cannot be imported fails the whole trial
    for dtype in kernel.dtypes:
        for case in _SIZES:
            try:
                if (error := _error(kernel, where, dtype, case)) is not None:
                    result["errors"][variant(dtype, case)] = error
            except Exception as failure:
                if errors.is_out_of_memory(failure) or errors.may_pass(errors.describe(failure)):
                    raise
                cause = causes.of_error(failure, kernel.fault)
                if cause.fault in verdicts.CONTEXT_LOST:
                    # Only this process has lost the GPU, so the user has nothing to restart.
                    seen = {"fault": kernel.fault, "evidence": errors.headline(failure)}
                    return result | {"errors": {}, "failures": {variant(d): seen for d in kernel.dtypes}}
                result["failures"][variant(dtype, case)] = {"fault": cause.fault, "evidence": cause.evidence}
                if not case:
                    break
    passed = [dtype for dtype in kernel.dtypes if variant(dtype) in result["errors"]]
    if times_for and passed:
        timing.measure_in_trial(kernel, where, passed[0], times_for)
    return result


def _error(kernel: Kernel, device: torch.device, dtype: torch.dtype, case: str) -> float | None:
    """The largest error over the head sizes, or None if the kernel's rules allow no such call."""
    found = []
    for size in (128,) if case else (64, 128):
        for queries, keys in _SIZES[case]:
            generator = torch.Generator().manual_seed(0)
            q, k, v = (
                torch.randn(1, 1, tokens, size, generator=generator).to(device, dtype)
                for tokens in (queries, keys, keys)
            )
            mask = (
                (torch.rand(queries, keys, generator=generator) > 0.5).to(device) if case == "mask" else None
            )
            inputs = Inputs(q, k, v, mask)
            call = call_of(inputs)
            if isinstance(call, Call) and not kernel.declines(call):
                run, _ = repairs.repaired(kernel, call, Device.of(device), dtype)
                found.append(float(verify.error_against(run(inputs), verify.reference(inputs))))
                if not found[-1] <= kernel.trial_tolerance:
                    said = f"an error of {found[-1]:.3g} against exact attention, at head size {size}"
                    raise ArithmeticError(said)
                break
    return max(found, default=None)
