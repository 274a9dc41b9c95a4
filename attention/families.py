"""Kernels that users have seen fail on a model. They are verified on every step."""

from typing import NamedTuple

from ..faults import say
from .call import Device, Reason

_ANY_SAGE = ("sage",)


class Trouble(NamedTuple):
    model: str
    kernels: tuple[str, ...]  # how their names start
    capability: int = 0  # seen on this GPU only


TROUBLE = {
    "cogvideox-1.5": Trouble("CogVideoX 1.5", _ANY_SAGE),
    "qwen-image": Trouble("Qwen-Image", ("sage1", "sage2_fp16_triton")),
    "sdxl": Trouble("SDXL", ("sage2_fp8",), capability=120),
    "wan": Trouble("Wan", ("sage3",)),
    "wan-fp8": Trouble(say("reason.wan-fp8"), _ANY_SAGE),
    "z-image": Trouble("Z-Image", _ANY_SAGE),
    "minimax-h3": Trouble("MiniMax-H3", _ANY_SAGE),
}


def suspicion(family: str | None, kernel: str, device: Device) -> Reason | None:
    trouble = TROUBLE.get(family or "")
    if trouble and kernel.startswith(trouble.kernels) and trouble.capability in (0, device.capability):
        return Reason("model-family", say("reason.model-family", model=trouble.model))
    return None
