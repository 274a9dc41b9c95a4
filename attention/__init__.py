"""Fast attention that is checked against exact attention."""

from typing import Any

__all__ = ["AttentionGuard"]


def __getattr__(name: str) -> Any:
    # Late, so that probes and the command line can import this package where torch is broken.
    if name == "AttentionGuard":
        from .guard import AttentionGuard

        return AttentionGuard
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
