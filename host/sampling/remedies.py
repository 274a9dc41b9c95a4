"""The other ways in which a sampler's step can be done, when it has failed and no guard knows why."""

import functools
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import comfy.model_management
import torch

from ... import shield
from ...faults import errors
from ...runtime.remedies import Remedy
from ...runtime.run import Run
from ...runtime.swapping import swapped
from ...shield.session import session

_KITCHEN = "comfy_kitchen"


def for_a_step(guider: Any, run: Run, error: Exception | None) -> Iterator[Remedy]:
    if not shield.is_on():
        return
    from ...attention.backends.pytorch import is_replaced
    from ...shield import pytorch

    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
    is_short = bool(error and errors.is_out_of_memory(error))
    in_kitchen = not is_short and any(_is_kitchens(frame) for frame in frames)
    layer = next(filter(None, map(_quantised_layer, reversed(frames))), None) if in_kitchen else None
    if layer:
        applied = functools.partial(_dequantised, guider.model_patcher.model, layer.quant_format)
        yield Remedy(f"The {layer.quant_format} layers", "kitchen-kernel-failed", applied)
    if session.offered_sparse:
        fault = "sparse-short-of-memory" if is_short else "kitchen-attention-failed"
        yield Remedy("Sparse attention", fault, lambda: swapped([(vars(session), "withholds_sparse", True)]))
    if in_kitchen:
        use_backend = pkgutil.resolve_name(f"{_KITCHEN}:use_backend")
        yield Remedy("Kitchen's GPU kernels", "kitchen-kernel-failed", lambda: use_backend("eager"))
    # Compiled code would be built again, with a break at each call.
    is_compiled = any(guard.name == "compile" for guard in run.guards)
    if not (is_short or is_compiled or is_replaced()) and (not error or _ends_in(error, pytorch.NAME)):
        yield Remedy("PyTorch's attention", "step-redone", pytorch.suspected)
    model = guider.model_patcher.model
    dtype = getattr(model, "manual_cast_dtype", None) or model.get_dtype()
    if (
        not error
        and dtype == torch.float16
        and comfy.model_management.should_use_bf16(guider.model_patcher.load_device)
    ):
        yield Remedy("bfloat16", "precision-raised", lambda: _computing_in(model, torch.bfloat16))
    if not error and dtype != torch.float32:
        yield Remedy("float32", "precision-raised", lambda: _computing_in(model, torch.float32))


def _computing_in(model: Any, dtype: torch.dtype) -> AbstractContextManager[None]:
    """Each weight is cast as it is used, so they take no more memory than before."""
    layers = (layer for layer in model.modules() if hasattr(layer, "comfy_cast_weights"))
    casts = [(vars(layer), "comfy_cast_weights", True) for layer in layers]
    return swapped([(vars(model), "manual_cast_dtype", dtype), *casts])


def _is_kitchens(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith(_KITCHEN)


def _ends_in(error: Exception, function: str) -> bool:
    last = traceback.extract_tb(error.__traceback__)[-1]
    return function in f"{last.name} {last.line}"


def _quantised_layer(frame: FrameType) -> Any:
    values = frame.f_locals.values() if frame.f_globals is vars(sys.modules["comfy.ops"]) else ()
    return next((value for value in values if getattr(value, "quant_format", None)), None)


def _dequantised(model: Any, kind: str) -> AbstractContextManager[None]:
    """ComfyUI dequantises a weight that has a function, one layer at a time, also in its fused paths."""
    layers = (layer for layer in model.modules() if getattr(layer, "quant_format", None) == kind)
    return swapped((vars(one), "weight_function", [*one.weight_function, _as_it_is]) for one in layers)


def _as_it_is(weight: Any) -> Any:
    return weight
