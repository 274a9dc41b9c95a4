"""The plain tensors in a sampler's inputs or a model's patches. A quantised one would have to be unpacked."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif isinstance(getattr(value, "weights", None), tuple):  # a LoRA's adapter
        yield from tensors_in(value.weights)
    elif type(value) in (Tensor, torch.nn.Parameter) and value.numel() and not value.is_meta:
        yield value
