"""torch.compile that falls back to eager, and is checked against it."""

from typing import Any

__all__ = ["guarded_compile"]


def __getattr__(name: str) -> Any:
    # Late, so that probes and the command line can import this package where torch is broken.
    if name == "guarded_compile":
        from .module import guarded_compile

        return guarded_compile
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
