"""Compare: run a workflow plain, with fast attention, and compiled as well."""

import functools
import uuid
from typing import Any

import comfy.model_management
from server import PromptServer

from ... import shield
from ...diagnostics import comparison
from ...diagnostics.comparison import Variant
from ...diagnostics.report import status_as_data
from ...faults import InputError, join, lines_of, say
from ...store import settings
from ..jobs import prompts
from ..jobs.side_work import SideWork
from ..patches import patches
from . import graphs, pictures, run

_USES = {"plain": (), "attention": ("attention",), "compiled": ("attention", "compile")}
_FAST = ("kernels", "compiled_blocks")  # figures that are empty unless a fast path ran


class Comparer(SideWork):
    def __init__(self) -> None:
        super().__init__(id="", state="idle")

    def start(self, prompt: Any = None, dry_run: bool = False) -> dict[str, Any]:
        graphs.prepared(prompt)
        # Other packs fill in wildcards and seeds here. It is done once, so that every run gets the same.
        hooked = prompt if dry_run else PromptServer.instance.trigger_on_prompt({"prompt": prompt})["prompt"]
        graph = graphs.prepared(hooked)
        run.validate(graph)
        order = [*_USES] * graphs.rounds(graph)
        if dry_run:
            return {"runs": len(order)}
        started = {"id": uuid.uuid4().hex, "runs": len(order)}
        progress = {"run": 1, "name": order[0], "share": None}
        if not self.begin(lambda: self._compare(graph, order), progress=progress, **started):
            raise InputError(say("compare.running"))
        return started

    def _compare(self, graph: graphs.Graph, order: list[str]) -> dict[str, Any]:
        variants, switches = {name: Variant(name) for name in _USES}, settings.read()
        theirs: set[str] = set()  # what other code turns on, as the plain run shows
        patches.for_a_node()
        for number, name in enumerate(order):
            without = frozenset(graphs.OURS) - set(_USES[name])
            added = frozenset(guard for guard in _USES[name] if switches[guard] or guard not in theirs)
            part, waiting = prompts.Part(without, added), functools.partial(self._waiting, number + 1, name)
            job = run.measure(graphs.variant(graph, without), part, variants[name], waiting)
            if not number:
                theirs = {guard for _, guard in job.entries} & set(graphs.OURS)
            _add_statuses(variants[name], job)
        plain, *others = variants.values()
        for one in others:
            one.psnr = pictures.psnr(plain.images, one.images)
        result = comparison.judge(plain, *others)
        device = comfy.model_management.get_torch_device()
        result["device"] = comfy.model_management.get_torch_device_name(device).split(" : ")[0]
        result["memory"] = "VRAM" if device.type in ("cuda", "xpu") else "RAM"
        result["notes"] = [say("compare.shield-off")] * (not shield.is_on())
        result["notes"] += [say("compare.no-picture")] * (not plain.images)
        result["recommendation"] |= _changes(graph, result["recommendation"]["use"], theirs)
        return result | {"markdown": comparison.as_markdown(result)}

    def _waiting(self, number: int, name: str, share: float | None) -> None:
        self.check_cancel()
        self.show(progress={"run": number, "name": name, "share": share})


def _add_statuses(variant: Variant, job: prompts.Prompt) -> None:
    """Those of the guard that this variant adds."""
    added = _USES[variant.name][-1:]
    statuses = [status_as_data(one) for (_, guard), one in job.statuses.items() if guard in added]
    variant.accelerated = any(one["figures"].get(name) for one in statuses for name in _FAST)
    variant.summary = join("\n", dict.fromkeys(lines_of(one["summary"])[0] for one in statuses))
    variant.findings = list({found["id"]: found for one in statuses for found in one["findings"]}.values())


def _changes(graph: graphs.Graph, use: dict[str, bool], theirs: set[str]) -> dict[str, Any]:
    """What applies the recommendation: switches to set, nodes to bypass, and what is left to the user."""
    on, fixed = settings.read(), settings.fixed()
    switches, bypass, by_hand = {}, [], []
    for name, wanted in use.items():
        nodes = graphs.accelerating(graph, name)
        if wanted != on[name] and not (wanted and (nodes or name in theirs)):
            switches[name] = wanted
        if not wanted:
            bypass += nodes
            if name in theirs and not nodes:
                by_hand.append(say("compare.their-sage" if name == "attention" else "compare.their-compile"))
    if switches.keys() & fixed.keys():
        by_hand.append(say("settings.fixed", variable=settings.EVERYWHERE))
    free = {name: wanted for name, wanted in switches.items() if name not in fixed}
    return {"switches": free, "bypass": bypass, "by_hand": by_hand}
