"""What each sampler and output node has made, and in which job, since ComfyUI hands cached results on."""

from collections import OrderedDict
from typing import Any

from ... import __version__
from ...runtime.job import ACCELERATORS
from . import files
from . import graph as graphs
from .prompts import Prompt

_KEPT = 4096
_origins: OrderedDict[str | None, dict[str, Any]] = OrderedDict()  # by the node's signature


def fast_calls(job: Prompt) -> dict[tuple[str, str], int]:
    return {key: one.usage.fast_calls for key, one in list(job.entries.items()) if one.guard in ACCELERATORS}


def note(
    job: Prompt, node: str, before: dict[tuple[str, str], int], samples: bool, shown: dict[str, Any]
) -> None:
    """After the node has run. `before` is `fast_calls` from its start."""
    used = [job.entries[key] for key, count in fast_calls(job).items() if count > before.get(key, 0)]
    so_far = (
        job.made[node] if job.made.get(node, {}).get("job") == job.id else {}
    )  # of nodes that it expanded into
    made = so_far | ({"files": [*files.listed(shown)]} if shown else {})
    if samples or used:
        kernels = (row["label"] for entry in used for row in entry.usage.figures().get("kernels", ()))
        compiled = ["torch.compile" for entry in used if entry.guard == "compile"]
        made["accelerated"] = [*dict.fromkeys([*made.get("accelerated", ()), *kernels, *compiled])]
        made["how"] = [{"guard": entry.guard, "summary": entry.usage.summary()} for entry in used]
    if made:
        job.made[node] = _origins[job.signature(node)] = made | {"job": job.id}
        if len(_origins) > _KEPT:
            _origins.popitem(last=False)


def inherit(job: Prompt, cached: list[str]) -> None:
    """A cached result holds the work of all that led to it."""
    for node in sorted(graphs.ancestors(job.graph, cached)):
        if (signature := job.signature(node)) and signature in _origins:
            job.made[node] = _origins[signature]
            _origins.move_to_end(signature)


def for_metadata(job: Prompt, node: str) -> dict[str, Any] | None:
    """None if nothing that leads to this node was accelerated, so that such a file is as it would be."""
    fast = {key: made for key, made in job.made.items() if made.get("accelerated")}
    samplers = [
        {"node": key, "accelerated": fast[key]["accelerated"], "guards": fast[key]["how"]}
        for key in sorted(fast and fast.keys() & graphs.ancestors(job.graph, [node]))
    ]
    switches = {name: job.on[name] for name in ("shield", *ACCELERATORS, "vae")}
    return {"version": __version__, "switches": switches, "samplers": samplers} if samplers else None
