"""Fast attention that is checked against exact attention."""

from typing import Any

__all__ = ["AttentionGuard"]


def __getattr__(name: str) -> Any:
    # Late, so that ComfyUI's start is quick, and the command line works where torch is broken.
    if name == "AttentionGuard":
        from .guard import AttentionGuard

        return AttentionGuard
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
