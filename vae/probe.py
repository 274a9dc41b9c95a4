"""Trials that run in a child process, where a crash harms nobody."""

import torch

_TOLERANCE = 0.05


def convolution(device: str, dtype: str) -> dict[str, float]:
    """Check a 3D convolution, as video VAEs use, against float32 on the CPU. Raises on failure."""
    generator = torch.Generator().manual_seed(0)
    clip = torch.randn(1, 32, 3, 32, 32, generator=generator)
    weight = torch.randn(32, 32, 3, 3, 3, generator=generator) / (32 * 27) ** 0.5
    bias = torch.randn(32, generator=generator)
    expected = torch.nn.functional.conv3d(clip, weight, bias, padding=1)
    moved = (tensor.to(device, getattr(torch, dtype)) for tensor in (clip, weight, bias))
    result = torch.nn.functional.conv3d(*moved, padding=1).float().cpu()
    if not result.isfinite().all():
        raise ArithmeticError(f"A 3D convolution in {dtype} on {device} gave NaN or infinite values.")
    error = float((result - expected).norm() / expected.norm())
    if error > _TOLERANCE:
        raise ArithmeticError(f"A 3D convolution in {dtype} on {device} is off by {error:.0%}.")
    return {"error": error}
