"""The registry. A back end is one file with a subclass of `Kernel`, and one line here."""

import importlib

from .base import Kernel

# Best first. Sage 3 is last of its family, as the least accurate.
BACKENDS = [
    "sage2.Sage2Private",
    "sage2.Sage2Fp8Hopper",
    "sage2.Sage2Fp8Cuda",
    "sage2.Sage2Fp16Cuda",
    "sage2.Sage2Triton",
    "sage1.adapter",
    "sage3.Sage3",
    "kitchen.Kitchen",
    "kitchen.Sparse",
    "flash.Flash4",
    "flash.Flash3",
    "flash.Flash2",
    "flash.Xformers",
    "pytorch.Default",
    "pytorch.CuDnn",
    "pytorch.Flash",
    "pytorch.Efficient",
]


def candidates(choice: str) -> list[Kernel]:
    """The kernels that a choice allows, best first."""
    places = (entry.split(".") for entry in BACKENDS)
    kernels = (getattr(importlib.import_module(f".{file}", __name__), name)() for file, name in places)
    return [one for one in kernels if choice in ("auto" * one.has_adapter, one.name, *one.serves)]


def choices() -> tuple[str, ...]:
    """For the node. They are the same on every machine, so that a shared workflow always loads."""
    return ("auto", "sage", *sorted(one.name for one in candidates("auto") if not one.built_in), "pytorch")
