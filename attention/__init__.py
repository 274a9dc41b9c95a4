"""Fast attention that is checked against exact attention."""

from typing import Any

__all__ = ["AttentionGuard"]

# The same on every machine, so that a shared workflow always loads.
CHOICES = (
    "auto",
    "sage",
    "sage1",
    "sage2_fp16_triton",
    "sage2_fp16_cuda",
    "sage2_fp8_cuda",
    "sage2_fp8_cuda_sm90",
    "sage3",
    "kitchen_int8",
    "pytorch",
)
TOLERANCE = 0.1
VERIFY_EVERY = 4


def __getattr__(name: str) -> Any:
    # Late, so that ComfyUI's start is quick, and the command line works where torch is broken.
    if name == "AttentionGuard":
        from .guard import AttentionGuard

        return AttentionGuard
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
