"""What every adapter says of its kernel: where it runs, what it refuses, and what needs a repair."""

import importlib.metadata
import importlib.util
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...faults import builds, say
from ...runtime.swapping import unshielded
from ..call import OFFSET_LIMIT, Call, Device, Inputs, Reason

# It reads the tensors and the mask. The scale and causality are bound beforehand, as repairs change them.
Attend = Callable[[Inputs], Tensor]


class Kernel:
    """An adapter never imports its library until `load`, which comes after the trial in a child process."""

    name: str
    title: str  # `{}` stands for the library's version
    module: str
    library: str  # as people call it
    # Other choices that it answers: the node's "sage", and the shield's "sageattention" and "varlen".
    serves: tuple[str, ...] = ()

    head_sizes: tuple[int, ...] = (64, 128)  # smaller ones are padded
    usual_head_size = 128  # Only some builds take a larger one. The others say so, before any launch.
    dtypes: tuple[torch.dtype, ...] = (torch.bfloat16, torch.float16)  # other inputs become the first
    takes_mask = False
    takes_causal = True
    takes_scale = True
    takes_groups = True
    smooths_k = True  # by itself, and without touching the caller's tensor
    half_v = True  # sums V in float16
    pads_heads = takes_float32 = False  # by itself. The guard pads and casts all the same.
    exact = False
    built_in = False  # It is torch's own, so it needs no trial and is nobody's choice.
    sparse = False  # It leaves keys out by design, so its result cannot be judged by exact attention's.
    checks_input = False  # It raises for a call that it cannot serve, so another caller's needs no rules.
    has_adapter = True  # Else it runs only as another caller has asked.
    fault = "attention-kernel-failed"  # for an error that the catalogue does not recognise
    trial_tolerance = 0.1  # on random inputs, where a healthy INT8 kernel gives about 0.012

    @cached_property
    def version(self) -> str | None:
        """None if the library is not installed; empty if its version is unknown."""
        return installed_version(self.module)

    @property
    def release(self) -> tuple[int, ...]:
        return builds.numbers(self.version or "")[:3]

    @property
    def label(self) -> str:
        return " ".join(self.title.format((self.version or "").split("+")[0]).split())

    def unavailable(self, device: Device) -> list[Reason]:
        """Why the kernel cannot serve this device at all; empty means that it may."""
        reasons = []
        if not self.runs_on(device):
            arch = f"sm{device.capability}" if device.capability else device.arch or device.type
            other = say("reason.other-gpu", kernel=self.label, arch=arch)
            reasons.append(Reason("device", say("check.no-gpu") if device.type == "cpu" else other))
        if self.version is None:
            reasons.append(Reason("not-installed", say("reason.not-installed", library=self.library)))
        elif not self.in_release():
            lacks = say("reason.lacks", library=f"{self.library} {self.version}", kernel=self.name)
            reasons.append(Reason("library-version", lacks))
        return reasons

    def declines(self, call: Call) -> list[Reason]:
        """Why the kernel cannot serve this call even with repairs; empty means that it can."""
        reasons = []
        if call.head_size > self.head_sizes[-1]:
            reasons.append(Reason("head-size", say("reason.head-size", size=call.head_size)))
        if call.mask is not None and not (self.takes_mask and call.queries * call.keys < OFFSET_LIMIT):
            reasons.append(Reason("mask", say("reason.mask")))
        if call.causal and not (self.takes_causal and call.queries == call.keys):
            reasons.append(Reason("causal", say("reason.causal")))
        if max(call.queries, call.keys) * max(call.head_size, self.usual_head_size) >= OFFSET_LIMIT:
            reasons.append(Reason("too-large", say("reason.tokens", count=max(call.queries, call.keys))))
        return reasons

    def runs_on(self, device: Device) -> bool:
        raise NotImplementedError

    @property
    def memory_name(self) -> str:
        """Under which its verdicts are kept."""
        return self.name

    def in_release(self) -> bool:
        return True

    def survives(self, options: Mapping[str, Any]) -> bool:
        """False if another caller's options could lose the GPU, where the adapter's own would not."""
        return True

    def offered(self) -> bool:
        """The library's own word on this machine. It imports the library, so only the trial asks."""
        return True

    def imported(self, part: str = "") -> Any:
        return importlib.import_module(self.module + part)

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        raise NotImplementedError


class Exact(Kernel):
    head_sizes = tuple(range(8, 257, 8))
    usual_head_size = 256
    half_v = False
    exact = checks_input = True

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        if len(set(call.dtypes)) > 1 or call.dtypes[0] not in self.dtypes:  # A cast would not be exact.
            reasons.append(Reason("dtype", say("reason.not-half")))
        return reasons


def installed_version(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    if spec is None or spec.origin is None:
        return None
    # The record beside the package first, since another copy may lie further along the path.
    folder = os.path.dirname(spec.origin)
    beside = importlib.metadata.distributions(name=module, path=[os.path.dirname(folder)])
    records = [*beside] or [*importlib.metadata.distributions(name=module)]
    return (records[0].version or "") if records else ""


def runs_int8_triton(device: Device) -> bool:
    """Whether an INT8 product in Triton is safe even to try.

    ComfyUI reports that it hangs RDNA1 and RDNA2 cards, which no child process contains. So AMD GPUs are
    admitted by name: RDNA3, RDNA4, and CDNA2 onwards. NVIDIA's have the instruction from sm75.
    """
    if device.hip:
        return device.arch.startswith(("gfx11", "gfx12", "gfx90a", "gfx94", "gfx95"))
    return device.capability >= 75 or (device.type == "cpu" and device.interpreted)


class _SaysCuda(Tensor):
    is_cuda = property(lambda self: True)


def on_the_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Sage asserts `q.is_cuda`, although Triton's interpreter serves CPU tensors."""

    def call(q: Tensor, *args: Any, **kwargs: Any) -> Any:
        result = function(q.as_subclass(_SaysCuda), *args, **kwargs)
        if type(result) is tuple:
            return tuple(one.as_subclass(Tensor) for one in result)
        return result.as_subclass(Tensor)

    return call


def sage_function(library: Any, name: str, device: Device) -> Callable[..., Tensor]:
    function = unshielded(getattr(library, name))
    return on_the_cpu(function) if device.type == "cpu" else function


def in_layout_of_q(function: Callable[[Tensor, Tensor, Tensor, str], Tensor]) -> Attend:
    """It takes Sage's name for a layout. Given that of q, a model merges the result's heads with no copy."""
    turns = True

    def attend(x: Inputs) -> Tensor:
        nonlocal turns  # Its calls all have one layout, and either way is right for any.
        if turns and (turns := x.q.stride(1) < x.q.stride(2)):
            return function(x.q.transpose(1, 2), x.k.transpose(1, 2), x.v.transpose(1, 2), "NHD").transpose(
                1, 2
            )
        return function(x.q, x.k, x.v, "HND")

    return attend
