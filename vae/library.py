"""The vendor's convolution library: its name, and switching it off for a while."""

import contextlib
from collections.abc import Iterator

import torch


def name(device: str) -> str:
    if device.startswith("cuda"):
        return "MIOpen" if torch.version.hip else "cuDNN"
    return "oneDNN"


def is_on(device: str) -> bool:
    """False also on a device where torch has no other way to convolve."""
    if device.startswith("cuda"):
        return bool(torch.backends.cudnn.enabled)
    return device == "cpu" and bool(torch.backends.mkldnn.enabled)


@contextlib.contextmanager
def switched(device: str, on: bool) -> Iterator[None]:
    """Never switches on what the host has switched off."""
    if on or not is_on(device):
        yield
        return
    # Not torch's `flags()`, which also resets the benchmark and TF32 settings.
    before = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled
    torch.backends.cudnn.enabled = torch.backends.mkldnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled = before
