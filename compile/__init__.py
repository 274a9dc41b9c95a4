"""torch.compile that falls back to eager, and is checked against it."""

from typing import Any

__all__ = ["guarded_compile"]


def __getattr__(name: str) -> Any:
    # Late, so that ComfyUI's start is quick, and the command line works where torch is broken.
    if name == "guarded_compile":
        from .module import guarded_compile

        return guarded_compile
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
