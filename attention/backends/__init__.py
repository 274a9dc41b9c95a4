"""One adapter per kernel."""

from . import pytorch, sage1, sage2
from .base import Kernel, Run
from .kitchen import Kitchen
from .sage3 import Sage3

__all__ = ["Kernel", "Run", "candidates"]


def candidates(choice: str) -> list[Kernel]:
    """The kernels that a choice allows, best first. Sage 3 is last of its family, as the least accurate."""
    sage: list[Kernel] = [
        sage2.Sage2Fp8Hopper(),
        sage2.Sage2Fp8Cuda(),
        sage2.Sage2Fp16Cuda(),
        sage2.Sage2Triton(),
        sage1.adapter(),
        Sage3(),
    ]
    if choice == "sage":
        return sage
    if choice == "sageattention":  # The shield's: what that library's `sageattn` may run.
        return sage[:-1]
    if choice == "varlen":  # Its packed form is written in Triton.
        return sage[-3:-1]
    every = [*sage, Kitchen(), *pytorch.backends()]
    return [kernel for kernel in every if choice in ("auto", kernel.name)]
