"""Compare: run a workflow plain, with fast attention, and compiled as well."""

import functools
import uuid
from typing import Any

import comfy.model_management
from comfy.cli_args import args
from server import PromptServer

from ...diagnostics import comparison
from ...diagnostics.comparison import Variant
from ...diagnostics.report import status_as_data
from ...faults import InputError, join, lines_of, say
from ...store import settings
from ..jobs import prompts
from ..jobs.graph import Graph
from ..jobs.side_work import SideWork
from ..patches import patches
from ..prestartup import prestartup
from . import graphs, pictures, run

_USES = {"plain": (), "attention": ("attention",), "compiled": ("attention", "compile")}
_FAST = ("kernels", "compiled_blocks")  # figures that are empty unless a fast path ran


class Comparer(SideWork):
    def __init__(self) -> None:
        super().__init__(id="", state="idle")

    def start(
        self, prompt: Any = None, dry_run: bool = False, name: str = "", tab: str = ""
    ) -> dict[str, Any]:
        """`name` and `tab` tell the page which workflow it was."""
        if not settings.in_force()["enabled"]:
            raise InputError(say("compare.pack-off"))
        graphs.prepared(prompt)
        # Other packs fill in wildcards and seeds here. It is done once, so that every run gets the same.
        hooked = prompt if dry_run else PromptServer.instance.trigger_on_prompt({"prompt": prompt})["prompt"]
        graph = graphs.prepared(hooked)
        run.validate(graph)
        order, on = [*_USES] * graphs.rounds(graph), settings.in_force()
        obstacles = graphs.obstacles(graph, on["shield"] and prestartup.raised, args.use_sage_attention)
        others = graphs.left_out(hooked, graph)
        notes = [*obstacles, *[say("compare.one-branch", samplers=", ".join(others))] * bool(others)]
        if dry_run:
            return {"runs": len(order), **({"notes": notes} if notes else {})}
        started = {"id": uuid.uuid4().hex, "runs": len(order)}
        progress = {"run": 1, "name": order[0], "share": None}
        work = functools.partial(self._compare, graph, order, name[:100], notes, advises=not obstacles)
        if not self.begin(work, progress=progress, name=name[:100], tab=tab[:100], **started):
            raise InputError(say("compare.running"))
        return started

    def _compare(
        self, graph: Graph, order: list[str], title: str, notes: list[str], advises: bool
    ) -> dict[str, Any]:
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
        result: dict[str, Any] = comparison.judge(plain, others[0], others[1], advises) | {"name": title}
        device = comfy.model_management.get_torch_device()
        result["device"] = comfy.model_management.get_torch_device_name(device).split(" : ")[0]
        result["memory"] = "VRAM" if device.type in ("cuda", "xpu") else "RAM"
        result["notes"] = notes + [say("compare.no-picture")] * (not plain.images)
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


def _changes(graph: Graph, use: dict[str, bool], theirs: set[str]) -> dict[str, Any]:
    """What applies the recommendation: switches to set, nodes to bypass, and what is left to the user."""
    on, fixed = settings.read(), settings.fixed()
    needed, bypass, keep, by_hand = {}, list[str](), list[str](), []
    for name, wanted in use.items():
        nodes = graphs.to_bypass(graph, name)
        if not (wanted and (nodes or name in theirs)):
            needed[name] = wanted
        (keep if wanted else bypass).extend(nodes)
        if not wanted and name in theirs and not nodes:
            by_hand.append(say("compare.their-sage" if name == "attention" else "compare.their-compile"))
    if any(fixed.get(name, wanted) != wanted for name, wanted in needed.items()):
        by_hand.append(say("settings.fixed", variable=settings.EVERYWHERE))
    free = {name: wanted for name, wanted in needed.items() if name not in fixed}
    switches = {name: wanted for name, wanted in free.items() if wanted != on[name]}
    return {"switches": switches, "needs": free, "bypass": bypass, "keep": keep, "by_hand": by_hand}
