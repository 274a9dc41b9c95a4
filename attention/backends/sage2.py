"""SageAttention 2's named kernels. Its own `sageattn()` is not used: it drops masks and hides its choice."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...faults import say
from ..call import Call, Device, Inputs, Reason
from .base import Attend, Kernel, in_layout_of_q, runs_int8_triton, sage_function

# How woct0rdho's Windows wheels end their version, such as 2.2.0+cu128torch2.9.0andhigher.post4.
_WINDOWS_WHEEL = re.compile(r"\+cu(?P<cuda>\d{3})torch.*?(?:\.post(?P<post>\d+))?$")


class _Sage2(Kernel):
    module = "sageattention"
    library = "SageAttention"
    serves: tuple[str, ...] = ("sage", "sageattention", "sage2_private")
    head_sizes = (64, 128, 256)
    pads_heads = True
    function: str
    capabilities: ClassVar[tuple[int, ...]]
    built_flag = ""  # in sageattention.core: False where the build left this kernel's extension out

    @property
    def windows_wheel(self) -> "re.Match[str] | None":
        return _WINDOWS_WHEEL.search(self.version or "")

    def offered(self) -> bool:
        return bool(getattr(self.imported(".core"), self.built_flag, True))

    def runs_on(self, device: Device) -> bool:
        return device.capability in self.capabilities

    def in_release(self) -> bool:
        return self.release >= (2,)

    def options(self, device: Device) -> dict[str, str]:
        """Only values that the release knows: an unknown `pv_accum_dtype` returns uninitialised memory."""
        return {}

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        return self._bound(device, is_causal=causal, sm_scale=scale, **self.options(device))

    def _bound(self, device: Device, **options: Any) -> Attend:
        function = sage_function(self.imported(), self.function, device)
        return in_layout_of_q(lambda q, k, v, layout: function(q, k, v, tensor_layout=layout, **options))


class Sage2Private(_Sage2):
    """Whichever of the library's kernels KJNodes' memory-saving patches take for the card."""

    name = "sage2_private"
    title = "Sage {} memory-saving"
    serves = ()
    checks_input, has_adapter = True, False
    dtypes = (torch.bfloat16, torch.float16, torch.float32)

    def runs_on(self, device: Device) -> bool:
        return not device.hip and runs_int8_triton(device)


class Sage2Fp16Cuda(_Sage2):
    name = "sage2_fp16_cuda"
    title = "Sage {} FP16 CUDA"
    function = "sageattn_qk_int8_pv_fp16_cuda"
    capabilities = (80, 86, 87, 89, 90, 120, 121)
    built_flag = "SM80_ENABLED"

    def runs_on(self, device: Device) -> bool:
        # Those wheels build it for sm80 alone (their setup.py), and it does not check its launch.
        return super().runs_on(device) and not (self.windows_wheel and device.capability >= 90)

    def options(self, device: Device) -> dict[str, str]:
        return {"pv_accum_dtype": "fp32", **_quantisation(device)}


class Sage2Fp8Cuda(_Sage2):
    name = "sage2_fp8_cuda"
    title = "Sage {} FP8 CUDA"
    function = "sageattn_qk_int8_pv_fp8_cuda"
    capabilities = (89, 120, 121)
    built_flag = "SM89_ENABLED"
    half_v = False

    @property
    def accumulator(self) -> str:
        # The faster one traps in a build for CUDA before 12.8 (woct0rdho's `sageattn`).
        wheel = self.windows_wheel
        cuda = int(wheel["cuda"] if wheel else "".join((torch.version.cuda or "0").split(".")[:2]))
        return "fp32+fp16" if self.release >= (2, 2) and cuda >= 128 else "fp32+fp32"

    def survives(self, options: Mapping[str, Any]) -> bool:
        # `sageattn` has no such option. That of the Windows wheels minds the CUDA version, and thu-ml's not.
        own = self.accumulator if self.windows_wheel or self.release < (2, 2) else "fp32+fp16"
        return options.get("pv_accum_dtype", own) != "fp32+fp16" or self.accumulator == "fp32+fp16"

    @property
    def memory_name(self) -> str:
        """A trap with the library's default accumulator says nothing of the other."""
        return self.name if self.accumulator == "fp32+fp16" else f"{self.name}/{self.accumulator}"

    def options(self, device: Device) -> dict[str, str]:
        return {"pv_accum_dtype": self.accumulator, **_quantisation(device)}


class Sage2Fp8Hopper(_Sage2):
    name = "sage2_fp8_cuda_sm90"
    title = "Sage {} FP8 Hopper"
    function = "sageattn_qk_int8_pv_fp8_cuda_sm90"
    capabilities = (90,)
    built_flag = "SM90_ENABLED"
    half_v = False

    def options(self, device: Device) -> dict[str, str]:
        return {"pv_accum_dtype": "fp32+fp32"}


class Sage2Triton(_Sage2):
    name = "sage2_fp16_triton"
    title = "Sage {} Triton"
    function = "sageattn_qk_int8_pv_fp16_triton"
    serves = ("sage", "sageattention", "varlen", "sage2_private")
    takes_mask = True

    def runs_on(self, device: Device) -> bool:
        return not device.hip and runs_int8_triton(device)

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        early_wheel = self.windows_wheel and int(self.windows_wheel["post"] or 0) < 2
        if call.mask is not None and (self.release < (2, 2) or (self.release == (2, 2, 0) and early_wheel)):
            reasons.append(Reason("library-version", say("reason.mask-ignored", kernel=self.label)))
        return reasons

    def load(self, scale: float, causal: bool, device: Device) -> Attend:
        kernel = functools.partial(self._bound, device, sm_scale=scale)
        unmasked = kernel(is_causal=causal)

        def run(x: Inputs) -> Tensor:
            if (mask := x.mask) is None:
                return unmasked(x)
            if mask.dtype == torch.bool:
                allowed = mask
            else:
                # The kernel reads a bias in base 2, and gives NaN for -inf over a whole block of keys.
                allowed = mask > -math.inf
                mask = (mask.float() * math.log2(math.e)).clamp(min=-6e4).to(x.q.dtype)
            # PyTorch gives zeros for a query that may see no key.
            return kernel(attn_mask=mask)(x).mul_(allowed.any(-1, keepdim=True))

        return run


def _quantisation(device: Device) -> dict[str, str]:
    # The default quantises with Triton, which Sage itself avoids on Blackwell.
    return {"qk_quant_gran": "per_warp"} if device.capability >= 120 else {}
