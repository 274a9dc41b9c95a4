"""SageAttention 2's named kernels. Its own `sageattn()` is not used: it drops masks and hides its choice."""

import importlib
import math
from typing import ClassVar

import torch
from torch import Tensor

from ..call import Call, Device, Reason
from .base import Kernel, Run, for_interpreter


class _Sage2(Kernel):
    module = "sageattention"
    library = "SageAttention"
    function: str
    capabilities: ClassVar[tuple[int, ...]]

    def runs_on(self, device: Device) -> bool:
        return device.capability in self.capabilities

    def in_release(self) -> bool:
        return self.release >= (2,)

    def options(self, device: Device) -> dict[str, str]:
        """Only values that the release knows: an unknown `pv_accum_dtype` returns uninitialised memory."""
        return {}

    def bind(self, scale: float, causal: bool, device: Device) -> Run:
        sage, function = importlib.import_module(self.module), self.function
        options = {"is_causal": causal, "sm_scale": scale, **self.options(device)}
        return lambda q, k, v, mask: getattr(sage, function)(q, k, v, **options)


class Sage2Fp16Cuda(_Sage2):
    name = "sage2_fp16_cuda"
    title = "Sage {} FP16 CUDA"
    function = "sageattn_qk_int8_pv_fp16_cuda"
    capabilities = (80, 86, 87, 89, 90, 120, 121)

    def options(self, device: Device) -> dict[str, str]:
        return {"pv_accum_dtype": "fp32", **_quantisation(device)}


class Sage2Fp8Cuda(_Sage2):
    name = "sage2_fp8_cuda"
    title = "Sage {} FP8 CUDA"
    function = "sageattn_qk_int8_pv_fp8_cuda"
    capabilities = (89, 120, 121)
    half_v = False

    def options(self, device: Device) -> dict[str, str]:
        accumulator = "fp32+fp16" if self.release >= (2, 2) else "fp32+fp32"
        return {"pv_accum_dtype": accumulator, **_quantisation(device)}


class Sage2Fp8Hopper(_Sage2):
    name = "sage2_fp8_cuda_sm90"
    title = "Sage {} FP8 Hopper"
    function = "sageattn_qk_int8_pv_fp8_cuda_sm90"
    capabilities = (90,)
    half_v = False

    def options(self, device: Device) -> dict[str, str]:
        return {"pv_accum_dtype": "fp32+fp32"}


class Sage2Triton(_Sage2):
    name = "sage2_fp16_triton"
    title = "Sage {} Triton"
    function = "sageattn_qk_int8_pv_fp16_triton"
    takes_mask = True

    def runs_on(self, device: Device) -> bool:
        return device.capability >= 75 or (device.type == "cpu" and device.interpreted)

    def declines(self, call: Call) -> list[Reason]:
        reasons = super().declines(call)
        if call.mask is not None and self.release < (2, 2):
            reasons.append(Reason("library-version", f"a mask, which {self.label} ignores"))
        return reasons

    def bind(self, scale: float, causal: bool, device: Device) -> Run:
        sage, function = importlib.import_module(self.module), self.function

        def run(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
            kernel = getattr(sage, function)
            if mask is None:
                return kernel(q, k, v, is_causal=causal, sm_scale=scale)
            if mask.dtype == torch.bool:
                allowed = mask
            else:
                # The kernel reads a bias in base 2, and gives NaN for -inf over a whole block of keys.
                allowed = mask > -math.inf
                mask = (mask.float() * math.log2(math.e)).clamp(min=-6e4).to(q.dtype)
            # PyTorch gives zeros for a query that may see no key.
            return kernel(q, k, v, attn_mask=mask, sm_scale=scale) * allowed.any(-1, keepdim=True)

        return for_interpreter(run, device)


def _quantisation(device: Device) -> dict[str, str]:
    # The default quantises with Triton, which Sage itself avoids on Blackwell.
    return {"qk_quant_gran": "per_warp"} if device.capability >= 120 else {}
