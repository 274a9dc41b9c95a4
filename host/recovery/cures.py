"""The changes to how ComfyUI works that can save a node. None changes what was asked for."""

import copy
import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import comfy.model_management as management
import comfy.model_patcher
import comfy.sd
import torch
from comfy.cli_args import args

from ...faults import say
from ...runtime import memory
from ...runtime.swapping import Swap
from ..jobs import node_status


@dataclass(frozen=True)
class Cure:
    done: str
    cost: str
    flags: list[Swap] = field(default_factory=list)  # what the start-up flag sets; the first shows if it is
    # Gives another input in place of a node's, or the same one if it has nothing to change there.
    changed: Callable[[Any], Any] | None = None

    @property
    def has_flags_to_set(self) -> bool:
        return any(name in place and place[name] != value for place, name, value in self.flags[:1])


def unload() -> None:
    """It comes before any flag: with pinning off, ComfyUI would never unpin what is pinned."""
    gc.collect()
    if prefetch := sys.modules.get("comfy.model_prefetch"):
        prefetch.cleanup_prefetch_queues()
    getattr(management, "reset_cast_buffers", lambda: None)()
    management.unload_all_models()
    gc.collect()
    management.soft_empty_cache()


def _without_dynamic_vram(value: Any) -> Any:
    """A model, or a guider, text encoder or VAE that holds one. Its weights are loaded again, into RAM."""
    if isinstance(value, comfy.model_patcher.ModelPatcher):
        is_dynamic = getattr(value, "is_dynamic", bool)() and value.cached_patcher_init
        fits = is_dynamic and memory.fits(torch.device("cpu"), value.model_size())
        return value.get_non_dynamic_delegate() if fits else value
    for name in ("model_patcher", "patcher"):
        held = getattr(value, "__dict__", {}).get(name)
        if held is not None and (plain := _without_dynamic_vram(held)) is not held:
            value = copy.copy(value)
            for other, model in list(vars(value).items()):
                vars(value)[other] = plain.model if model is held.model else model
            setattr(value, name, plain)
    return value


def _in_tiles(value: Any) -> Any:
    if not isinstance(value, comfy.sd.VAE):
        return value
    from ...vae.guard import VAEGuard
    from ..vae.wrapper import guarded

    return guarded(value, VAEGuard("tiles", host=node_status.host_of_running_node()))


CURES = {
    "unload": Cure(say("cure.unload"), say("cure.unload-cost")),
    "no-pinning": Cure(
        say("cure.no-pinning"),
        say("cure.transfer-cost"),
        [(vars(management), "MAX_PINNED_MEMORY", -1), (vars(args), "disable_pinned_memory", True)],
    ),
    "no-async": Cure(say("cure.no-async"), say("cure.transfer-cost"), [(vars(management), "NUM_STREAMS", 0)]),
    "no-compiler": Cure(
        say("cure.no-compiler"), say("cure.no-compiler-cost"), [(vars(args), "disable_comfy_compiler", True)]
    ),
    "no-dynamic": Cure(say("cure.no-dynamic"), say("cure.no-dynamic-cost"), changed=_without_dynamic_vram),
    "tiles": Cure(say("cure.tiles"), say("cure.tiles-cost"), changed=_in_tiles),
}
# Mildest first. Each is added to those before it.
LADDERS = {
    "vram-exhausted": ("unload", "no-async", "no-compiler", "no-dynamic", "tiles"),
    "ram-exhausted": ("unload", "no-pinning", "tiles"),
    "weight-streaming-failed": ("unload", "no-pinning", "no-async", "no-dynamic"),
    "dynamic-vram-failed": ("unload", "no-dynamic"),
    "comfy-compiler-failed": ("no-compiler", "no-dynamic"),
}
AFTER_A_CRASH = ("no-pinning", "no-async")
