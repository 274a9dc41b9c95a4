"""Say what each guard would do with a model, without running it."""

import inspect
from typing import Any

import torch

from ...attention import families
from ...attention.selection import Selector
from ...compile import blocks
from ...compile.toolchain import Toolchain
from ...faults import CATALOGUE, join, say
from ...runtime.guard import Guard
from ...runtime.host import Host
from ..sampling.attention import family_of


class _Forecaster(Guard):
    name = "diagnostics"


def forecast(model: Any, probes: bool, host: Host) -> dict[str, str]:
    """With `probes`, the guards' own trials are run; else what is remembered of them is used."""
    guard = _Forecaster(host=host)
    guard.holds_trials = probes
    network = model.get_model_object("diffusion_model")
    kind = f"{type(model.model.model_config).__name__}, {model.model_dtype()}"
    return {
        say("forecast.model"): say("forecast.model-is", kind=kind, device=str(model.load_device)),
        say("forecast.attention"): _attention(model, network, guard),
        say("forecast.compile"): _compile(model, network, guard),
    }


def _attention(model: Any, network: torch.nn.Module, guard: Guard) -> str:
    inner = {type(layer) for layer in network.modules() if layer is not network}
    if not any("transformer_options" in inspect.signature(kind.forward).parameters for kind in inner):
        return say("forecast.not-called")
    family = family_of(model)
    admitted, reason = Selector("auto", family, guard).admit(model.load_device)
    fast = [source for source in admitted if not source.kernel.built_in]
    if not fast:
        return say("forecast.exact", reason=reason.text)
    said = say("forecast.try", kernels=", ".join(source.kernel.label for source in fast))
    doubts = (families.suspicion(family, source.kernel.name, source.device) for source in fast)
    if doubt := next(filter(None, doubts), None):
        said = join("; ", [said, say("forecast.doubt", doubt=doubt.text)])
    return said


def _compile(model: Any, network: torch.nn.Module, guard: Guard) -> str:
    if fault := Toolchain(model.load_device, guard).check().fault:
        return say("forecast.uncompiled", title=CATALOGUE[fault].title, fault=fault)
    kinds = ", ".join(f"{len(kind.blocks)} x {kind.name}" for kind in blocks.find(network))
    return say("forecast.graphs", kinds=kinds)
