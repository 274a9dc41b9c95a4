"""Compare: run a workflow plain, with fast attention, and compiled as well. One at a time, in a thread."""

import logging
import threading
import uuid
from typing import Any

import comfy.model_management
from server import PromptServer

from ... import shield
from ...diagnostics import comparison
from ...diagnostics.comparison import Variant
from ...diagnostics.report import status_as_data
from ...diagnostics.report.redact import redact
from ...faults import errors, join, say
from ...faults.messages import lines_of, rewritten
from ...store import settings
from ..jobs import node_status, prompts
from ..patches import patches
from . import graphs, pictures, run
from .clock import one_off

_USES = {"plain": (), "attention": ("attention",), "compiled": ("attention", "compile")}

log = logging.getLogger("accelguard")


class Comparer:
    def __init__(self) -> None:
        self.state: dict[str, Any] = {"id": "", "state": "idle"}
        self._lock = threading.Lock()
        self._cancelled = False

    def start(self, prompt: Any, dry_run: bool) -> dict[str, Any]:
        """Raises `graphs.UnfitError`."""
        graphs.prepared(prompt)
        # Other packs fill in wildcards and seeds here. It is done once, so that every run gets the same.
        hooked = prompt if dry_run else PromptServer.instance.trigger_on_prompt({"prompt": prompt})["prompt"]
        graph = graphs.prepared(hooked)
        run.validate(graph)
        order = [*_USES] * graphs.rounds(graph)
        if dry_run:
            return {"runs": len(order)}
        with self._lock:
            if self.state["state"] == "running":
                raise graphs.UnfitError(say("compare.running"))
            self._cancelled, name = False, uuid.uuid4().hex
            self.state = {"id": name, "state": "running", "runs": len(order)}
            self._show(progress={"run": 1, "name": order[0], "share": None})
        threading.Thread(
            target=self._work, args=(graph, order), name="accelguard-compare", daemon=True
        ).start()
        return {"id": name, "runs": len(order)}

    def cancel(self) -> None:
        self._cancelled = True

    def _work(self, graph: graphs.Graph, order: list[str]) -> None:
        try:
            self._show(result=self._compare(graph, order), state="done", progress=None)
        except run.CancelledError:
            self._show(state="cancelled", progress=None)
        except Exception as error:
            if not (known := isinstance(error, graphs.UnfitError)):
                log.exception("AccelGuard: the comparison failed.")
            said = error.args[0] if known else errors.headline(error)
            self._show(state="failed", progress=None, error=rewritten(said, redact))

    def _compare(self, graph: graphs.Graph, order: list[str]) -> dict[str, Any]:
        variants, switches = {name: Variant(name) for name in _USES}, settings.read()
        theirs: set[str] = set()  # what other code turns on, as the plain run shows
        patches.for_a_node()
        for number, name in enumerate(order):

            def waiting(share: float | None, number: int = number, name: str = name) -> None:
                if self._cancelled:
                    raise run.CancelledError
                self._show(progress={"run": number + 1, "name": name, "share": share})

            without = frozenset(graphs.OURS) - set(_USES[name])
            added = frozenset(guard for guard in _USES[name] if switches[guard] or guard not in theirs)
            measured = run.measure(graphs.variant(graph, without), prompts.Part(without, added), waiting)
            if not number:
                theirs = {guard for _, guard in measured.job.entries} & set(graphs.OURS)
            _add(variants[name], measured, number // len(_USES))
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

    def _show(self, **news: Any) -> None:
        if (state := self.state | news) != self.state:
            self.state = state
            node_status.announce()


def _add(variant: Variant, measured: run.Measured, round_number: int) -> None:
    trials, compiling = one_off(measured.job)
    variant.steps |= {(round_number, *key): seconds for key, seconds in measured.steps.items()}
    variant.seconds.append(measured.seconds)
    variant.peak_bytes = max(variant.peak_bytes, measured.peak_bytes)
    variant.images = measured.images
    if not round_number:
        variant.loading_seconds = measured.loading_seconds
        variant.trial_seconds, variant.compile_seconds = trials, compiling
    added = _USES[variant.name][-1:]
    statuses = [status_as_data(one) for (_, guard), one in measured.job.statuses.items() if guard in added]
    variant.accelerated = any(map(_was_fast, (one["figures"] for one in statuses)))
    variant.summary = join("\n", dict.fromkeys(lines_of(one["summary"])[0] for one in statuses))
    variant.findings = list({found["id"]: found for one in statuses for found in one["findings"]}.values())
    times = " ".join(f"{seconds:.3f}" for seconds in measured.steps.values())
    log.info("AccelGuard compare, %s: %.2f s in all; steps of %s s", variant.name, measured.seconds, times)


def _was_fast(figures: dict[str, Any]) -> bool:
    return bool(figures.get("kernels") or figures.get("compiled_blocks"))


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
    return {
        "switches": {k: v for k, v in switches.items() if k not in fixed},
        "bypass": bypass,
        "by_hand": by_hand,
    }
