"""Every change that the pack makes to a running ComfyUI, why, and for how long.

A patch is in place only while something needs it, and is undone by putting the stock function back. Where
another pack has wrapped ours since, ours stays and passes each call straight on.

Before torch is imported, `prestartup` adds the shield's import hooks, which `shield.disable` removes. It
also clears an attention flag whose library is not usable, since ComfyUI would quit, and passes over an
xformers that has no attention. The nodes change only their own clone of a model or a VAE. What they or a
remedy swap while it samples is put back when that ends.
"""

import functools
import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import shield, vae
from ..store import settings
from . import switches
from .jobs import ending, nodes
from .sampling import steps

GUARDING = frozenset({"shield", "attention", "compile", "node"})


@dataclass(frozen=True)
class Patch:
    target: str
    needed_by: frozenset[str]  # switches, "node" once a guard node or Compare has run, or "always"
    ours: Callable[..., Any]  # called with the stock function, and then that function's arguments


PATCHES = (
    # ComfyUI has no hook for the end of a job, where its record is written.
    Patch("execution.PromptQueue.task_done", frozenset({"always"}), ending.task_done),
    # The narrowest place at which a node can be run again: nothing is cached or shown yet.
    Patch("execution.get_output_data", GUARDING, nodes.run_node),
    # Starts sampling again when earlier steps are in doubt.
    Patch("comfy.samplers.CFGGuider.sample", GUARDING, steps.sample),
    # Counts the steps, and stops at one that gives NaN.
    Patch("comfy.samplers.CFGGuider.inner_sample", GUARDING, steps.loaded_sample),
    # One pass through the model and its ControlNets: the checks are read here, and the pass can be redone.
    Patch("comfy.samplers._calc_cond_batch_outer", GUARDING, steps.model_pass),
    # The steps of other packs' own samplers, and Compare's clock.
    Patch("comfy.utils.ProgressBar.update_absolute", GUARDING, steps.progress),
    # The switches for every model and every VAE.
    Patch("comfy.samplers.CFGGuider.sample", GUARDING - {"shield"}, switches.sample),
    *(Patch(f"comfy.sd.VAE.{name}", frozenset({"vae"}), switches.code) for name in vae.METHODS),
)


class Patches:
    def __init__(self) -> None:
        self._needs = {"always"}
        self._in_place: dict[Patch, Any] = {}

    def follow_settings(self) -> None:
        on = settings.read() | {"shield": shield.is_on()}
        self._needs = self._needs & {"always", "node"} | {name for name in on if on[name]}
        self._update()

    def for_a_node(self) -> None:
        """For good, since ComfyUI may keep the node's model for any later job."""
        self._needs.add("node")
        self._update()

    def _update(self) -> None:
        for patch in [*reversed(self._in_place), *PATCHES]:
            path, _, name = patch.target.rpartition(".")
            try:
                owner = pkgutil.resolve_name(path)
                present = getattr(owner, name)
            except (ImportError, AttributeError):
                logging.getLogger("accelguard").warning("AccelGuard: this ComfyUI has no %s.", patch.target)
                continue
            if patch.needed_by & self._needs and patch not in self._in_place:
                self._in_place[patch] = self._wrapped(patch, present)
                setattr(owner, name, self._in_place[patch])
            elif not patch.needed_by & self._needs and self._in_place.get(patch) is present:
                setattr(owner, name, self._in_place.pop(patch).__wrapped__)

    def _wrapped(self, patch: Patch, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if patch.needed_by & self._needs:
                return patch.ours(stock, *args, **kwargs)
            return stock(*args, **kwargs)

        return wrapper


patches = Patches()
