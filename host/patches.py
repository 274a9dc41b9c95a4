"""Every change that the pack makes to a running ComfyUI, why, and for how long.

A patch is in place only while something needs it, and is undone by putting the stock function back. Where
another pack has wrapped ours since, ours stays and passes each call straight on.

Before torch is imported, `prestartup` adds the shield's import hooks, which `shield.disable` removes. It
also clears an attention flag whose library is not usable, since ComfyUI would quit, and passes over an
xformers that has no attention. The nodes change only their own clone of a model or a VAE. What they or a
remedy swap while it samples is put back when that ends.
"""

import functools
import inspect
import logging
import pkgutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import shield, vae
from ..store import settings
from . import switches
from .jobs import nodes, prompts
from .life import harmless, life
from .prestartup import prestartup
from .recovery import rerun
from .recovery.keeper import keeper
from .sampling import steps

GUARDING = frozenset({"shield", "attention", "compile", "node"})
ALWAYS, SHIELD, RESUME = (frozenset({name}) for name in ("always", "shield", "resume"))


@dataclass(frozen=True)
class Patch:
    target: str
    needed_by: frozenset[str]  # switches, "node" once a guard node or Compare has run, or "always"
    ours: Callable[..., Any]  # called with the stock function, and then that function's arguments


def _job_event(
    stock: Callable[..., Any], executor: Any, event: str, data: Any, *args: Any, **kwargs: Any
) -> Any:
    with harmless():
        job = prompts.running()
        if data.get("prompt_id") == job.id and event not in job.events:  # A pack may run a graph of its own.
            if event == "execution_start":
                patches.follow(job.on)
                if patches.cache_is_stale():
                    executor.reset()
                life.begin(job)
            life.hear(job, event, {**data, "timestamp": int(1000 * time.time())})
    return stock(executor, event, data, *args, **kwargs)


# Of two on one target, the later one is outside.
PATCHES = (
    # ComfyUI has no hook for the start and the end of a job, of a node, or of a step.
    Patch("execution.PromptExecutor.add_message", ALWAYS, _job_event),
    Patch("execution.get_output_data", ALWAYS, life.node),
    Patch("comfy.utils.ProgressBar.update_absolute", ALWAYS, life.progress),
    Patch("comfy.model_management.load_models_gpu", ALWAYS, life.loading),
    Patch("folder_paths.get_save_image_path", ALWAYS, life.naming_a_file),
    # The queue on disk, and the files that a node is about to write.
    Patch("execution.PromptQueue.put", RESUME, keeper.put),
    Patch("execution.PromptQueue.delete_queue_item", ALWAYS, keeper.deleting),
    Patch("execution.PromptQueue.wipe_queue", ALWAYS, keeper.deleting),
    Patch("nodes.interrupt_processing", RESUME, keeper.interrupting),
    Patch("folder_paths.get_save_image_path", RESUME, keeper.naming_a_file),
    # The narrowest place at which a node can be run again: nothing is cached or shown yet.
    Patch("execution.get_output_data", GUARDING, nodes.run_node),
    Patch("execution.get_output_data", GUARDING, rerun.cured),
    # Starts sampling again when earlier steps are in doubt.
    Patch("comfy.samplers.CFGGuider.sample", GUARDING, steps.sample),
    # Counts the steps, and stops at one that gives NaN.
    Patch("comfy.samplers.CFGGuider.inner_sample", GUARDING | RESUME, steps.loaded_sample),
    # One pass through the model and its ControlNets: the checks are read here, and the pass can be redone.
    # Its results are recorded here too.
    Patch("comfy.samplers._calc_cond_batch_outer", GUARDING | RESUME, steps.model_pass),
    # The steps of other packs' own samplers, and Compare's clock.
    Patch("comfy.utils.ProgressBar.update_absolute", GUARDING, steps.progress),
    # The switches for every model and every VAE.
    Patch("comfy.samplers.CFGGuider.sample", GUARDING - {"shield"}, switches.sample),
    *(Patch(f"comfy.sd.VAE.{name}", SHIELD | {"vae"}, switches.code) for name in vae.METHODS),
)


class Patches:
    def __init__(self) -> None:
        self.missing: set[str] = set()  # targets that this ComfyUI has not
        self._needs = {"always"}
        self._in_place: dict[Patch, Any] = {}
        self._cached_under: tuple[bool, bool] | None = None

    def follow(self, on: dict[str, bool] | None = None) -> None:
        """A job's switches, or else the user's. No node may be running."""
        on = on or settings.in_force()
        if prestartup.raised and on["shield"] != shield.is_on():
            (shield.enable if on["shield"] else shield.disable)()
        on = on | {"shield": shield.is_on(), "node": on["enabled"] and "node" in self._needs}
        self._needs = {"always", *(name for name in on if on[name])}
        self._update()

    def follow_resume(self) -> None:
        """This one acts at once, also while a job runs."""
        self._needs = self._needs - RESUME | (RESUME if settings.in_force()["resume"] else set())
        self._update()

    def cache_is_stale(self) -> bool:
        """Cached nodes hold the functions that they took, and the models that the pack's nodes made."""
        before, self._cached_under = self._cached_under, (shield.is_on(), "enabled" in self._needs)
        return before not in (None, self._cached_under)

    def for_a_node(self) -> None:
        """For good, since ComfyUI may keep the node's model for any later job."""
        self._needs.add("node")
        self._update()

    def _update(self) -> None:
        for patch in [*reversed(self._in_place), *PATCHES]:
            if (
                bool(patch.needed_by & self._needs) == (patch in self._in_place)
                or patch.target in self.missing
            ):
                continue
            path, _, name = patch.target.rpartition(".")
            try:
                owner = pkgutil.resolve_name(path)
                present = getattr(owner, name)
                takes = patch in self._in_place or _fits(present, patch.ours)
            except (ImportError, AttributeError):
                takes = False
            if not takes:
                self.missing.add(patch.target)
                logging.getLogger("accelguard").warning(
                    "AccelGuard: this ComfyUI has moved %s.", patch.target
                )
            elif patch not in self._in_place:
                self._in_place[patch] = self._wrapped(patch, present)
                setattr(owner, name, self._in_place[patch])
            elif self._in_place[patch] is present:
                setattr(owner, name, self._in_place.pop(patch).__wrapped__)

    def _wrapped(self, patch: Patch, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if patch.needed_by & self._needs:
                return patch.ours(stock, *args, **kwargs)
            return stock(*args, **kwargs)

        return wrapper


def _fits(function: Any, ours: Callable[..., Any]) -> bool:
    """Whether ours can take all that the stock function can. Another pack's wrapper may hide that."""
    theirs = inspect.signature(function).parameters.values()
    if any(one.kind is one.VAR_POSITIONAL for one in theirs):
        return True
    try:
        inspect.signature(ours).bind(function, *(one for one in theirs if one.kind < one.VAR_POSITIONAL))
    except TypeError:
        return False
    return True


patches = Patches()
