"""A call's inputs, and the call and its device as records with no tensors, on which the rules work."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ..faults import say

# The kernels compute element offsets in 32 bits, and wrap with no error.
OFFSET_LIMIT = 2**31


class Reason(NamedTuple):
    """Why a kernel does not serve a call. Codes are stable; docs/attention.md lists them."""

    code: str
    text: str


class Terms(NamedTuple):
    """What another caller has asked of a library, with no tensors."""

    choice: str  # the kernels behind that function
    options: dict[str, Any]  # with the function's defaults
    understood: bool  # the function reads every argument that decides the result
    plain: bool  # no option can make the kernel less accurate than the back end's own would


class Asked(Protocol):
    """How other code called a library itself. A healthy call is made just so, and keeps every bit."""

    def key(self) -> Hashable: ...

    def terms(self) -> Terms: ...

    def sequences(self) -> "list[tuple[int, Inputs]] | None":
        """Of a packed call, each with its first query. The device holds the lengths, so this may wait."""

    def run(self, x: "Inputs", overwrites_k: bool) -> Tensor:
        """With `x.let_go` it may release `x`, and leave its second stage for later: then it gives `x.q`."""


@dataclass(slots=True)
class Inputs:
    """The arguments of one call, laid out as `scaled_dot_product_attention` takes them."""

    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None = None
    causal: bool = False
    scale: float | None = None
    gqa: bool = False  # K and V may have fewer heads.
    # Makes the caller drop q, k and v. A kernel that has quantised them may then `release` them.
    let_go: Callable[[], object] | None = None
    asked: Asked | None = None
    # The dispatcher sets it for a call that has a second stage left, which this runs and watches.
    finish: Callable[[Callable[[], Tensor]], Tensor] | None = None

    def key(self) -> Hashable:
        """Equal for calls that are served alike, and quicker to make than a `Call`."""
        tensors = (self.q, self.k, self.v)
        return self.options(), *[(t.shape, t.stride(), t.dtype, t.device, t.requires_grad) for t in tensors]

    def options(self) -> Hashable:
        """The part of the key that `same_layouts` does not check."""
        return (
            (self.q.storage_offset() | self.k.storage_offset() | self.v.storage_offset()) & 7,  # unaligned
            self.causal,
            self.scale,
            self.gqa,
            None if self.mask is None else (self.mask.shape, self.mask.dtype, self.mask.requires_grad),
            self.asked.key() if self.asked else None,
        )

    def same_layouts(self) -> Callable[[Tensor, Tensor, Tensor], bool]:
        """A test for tensors like these, which holds none of them, and takes a quarter of the key's time.

        It is Dynamo's own, in C++, and private in torch 2.7 to 2.14. Without it, calls are found by key.
        """
        guards = getattr(torch._C._dynamo.guards, "TensorGuards", None)
        made = guards and guards(self.q, self.k, self.v, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        return made.check if made else lambda q, k, v: False

    def parts(self) -> "list[tuple[int, Inputs]]":
        """The sequences that attend each by itself, with their first queries."""
        packed = self.asked.sequences() if self.asked else None
        return [(0, self)] if packed is None else packed

    def using(self, q: Tensor, k: Tensor, v: Tensor) -> "Inputs":
        """The same call on other tensors, which no kernel may release."""
        return Inputs(q, k, v, self.mask, self.causal, self.scale, self.gqa)

    def release(self) -> None:
        if self.let_go:
            self.let_go()
            self.q = self.k = self.v = torch.empty_like(self.q, device="meta")

    @property
    def released(self) -> bool:
        return bool(self.let_go) and self.q.is_meta

    def has_gradients(self) -> bool:
        return any(x is not None and x.requires_grad for x in (self.q, self.k, self.v, self.mask))


@dataclass(frozen=True)
class Device:
    type: str
    capability: int = 0  # 89 for sm89; 0 unless the GPU is NVIDIA's
    hip: bool = False
    interpreted: bool = False  # Triton's interpreter is on
    arch: str = ""  # an AMD GPU's, such as gfx1100

    @classmethod
    def of(cls, device: torch.device) -> "Device":
        interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        if device.type != "cuda":
            return cls(device.type, interpreted=interpreted)
        if torch.version.hip:  # ROCm reports a capability that looks like NVIDIA's
            arch = torch.cuda.get_device_properties(device).gcnArchName.split(":")[0]
            return cls("cuda", hip=True, interpreted=interpreted, arch=arch)
        major, minor = torch.cuda.get_device_capability(device)
        return cls("cuda", 10 * major + minor, interpreted=interpreted)


@dataclass(frozen=True)
class Call:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    head_size: int
    dtypes: tuple[torch.dtype, torch.dtype, torch.dtype]
    mask: torch.dtype | None = None
    causal: bool = False
    scale: float | None = None
    needs_copy: tuple[bool, ...] = (False, False, False)  # which of q, k and v need a copy


def call_of(inputs: Inputs) -> Call | Reason:
    """The call, or why no fast kernel can take it. Exact attention then serves it, or raises its error."""
    q, k, v, mask, causal, scale = inputs.q, inputs.k, inputs.v, inputs.mask, inputs.causal, inputs.scale
    if not q.ndim == k.ndim == v.ndim == 4 or k.shape != v.shape or not (q.numel() and k.numel()):
        return Reason("shape", say("reason.shape"))
    batch, heads, queries, head_size = q.shape
    _, key_heads, keys, _ = k.shape
    if (batch, head_size) != (k.shape[0], k.shape[3]):
        return Reason("shape", say("reason.shape"))
    if heads != key_heads and (heads % key_heads or not (inputs.gqa or key_heads == 1)):
        return Reason("grouped-queries", say("reason.heads", heads=heads, key_heads=key_heads))
    if any(tensor.device != q.device for tensor in (k, v, mask) if tensor is not None):
        return Reason("device", say("reason.devices"))
    for tensor in (q, k, v):
        if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32):
            return Reason("dtype", say("reason.dtype", dtype=dtype_name(tensor.dtype)))
    if mask is not None and not _plain_mask(mask, (batch, heads, queries, keys), causal):
        return Reason("mask", say("reason.unusual-mask"))
    if scale is not None and not 0 < scale < float("inf"):
        return Reason("scale", say("reason.scale", scale=str(scale)))
    dtypes = (q.dtype, k.dtype, v.dtype)
    kind = None if mask is None else mask.dtype
    needs_copy = tuple(map(_needs_copy, (q, k, v)))
    return Call(batch, heads, key_heads, queries, keys, head_size, dtypes, kind, causal, scale, needs_copy)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _plain_mask(mask: Tensor, scores: tuple[int, ...], causal: bool) -> bool:
    fits = all(have in (1, want) for have, want in zip(mask.shape[::-1], scores[::-1], strict=False))
    usual = mask.dtype == torch.bool or mask.is_floating_point()
    return fits and usual and 2 <= mask.ndim <= 4 and not causal


def _needs_copy(tensor: Tensor) -> bool:
    """The kernels read rows that are dense, 16-byte aligned and within the offset limit."""
    *outer, last = tensor.stride()
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    unaligned = any(number % 8 for number in (*outer, tensor.storage_offset()))
    return last != 1 or unaligned or reach >= OFFSET_LIMIT
