"""What the guard needs to know of one encode or decode. The host supplies it."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch

from ..runtime.not_finite import bad_items

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Mode:
    """Where and how the layers run. A trial tries one mode."""

    device: str
    dtype: str
    library: bool  # the vendor's convolution library is in use


@dataclass(frozen=True)
class Plan:
    """One way to do the call, and the step of the ladder that it belongs to."""

    step: str
    mode: Mode
    tile: int = 0  # in pixels; 0 runs the call as it was made


class VAECall(Protocol):
    direction: str  # "encode" or "decode", which is also the model's method
    source: torch.Tensor
    model: torch.nn.Module
    device: torch.device
    dtype: torch.dtype
    side: int  # the longest side of the picture in pixels, or 0 where tiles are not possible

    def shape(self, tile: int) -> Shape:
        """The largest input that the model itself is given."""

    def small_shapes(self) -> list[Shape]:
        """Inputs that reach all of this direction's layers at little cost."""

    def skeleton(self, dtype: torch.dtype) -> torch.nn.Module:
        """A copy of the model on the meta device."""

    def make_room(self, shape: Shape | None) -> None:
        """Free enough of the device for a trial at this size, or for a small one."""

    def run(self, plan: Plan) -> tuple[Any, bool]:
        """The result, and whether it is finite. The guard switches the convolution library."""


def is_finite(result: Any) -> bool:
    return not (isinstance(result, torch.Tensor) and bad_items(result))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
