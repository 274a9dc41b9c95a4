"""Make the graphs of a comparison from a copy of the user's. Nothing here saves to the output folder."""

import copy
import re
import uuid
from collections.abc import Collection
from typing import Any

import nodes

from ...faults import InputError, say
from ..jobs.graph import RESULTS, Graph, accelerating, ancestors, class_of, gives, is_sampler, links, type_of

OUTPUT = "accelguard_compare"
OURS = {"attention": "AccelGuardAttention", "compile": "AccelGuardCompile"}
# Other nodes that do nothing but turn an accelerator on, and so can be bypassed.
_OTHERS = {"attention": ("PathchSageAttentionKJ",), "compile": ("TorchCompile",)}
_OUTPUTS = {"IMAGE": ("PreviewImage", "images"), "LATENT": ("PreviewAny", "source")}  # the better first
_SAVES = re.compile(r"sav(?:e|ing)|filename|output_(?:path|dir|folder)", re.IGNORECASE)
_FEW_STEPS = 8


def prepared(given: Any) -> Graph:
    """What leads to the workflow's last picture, or else its last latent, and one output that shows it."""
    if not (isinstance(given, dict) and given and all(map(_is_node, given.values()))):
        raise InputError(say("compare.no-workflow"))
    if unknown := sorted({one["class_type"] for one in given.values()} - set(nodes.NODE_CLASS_MAPPINGS)):
        raise InputError(say("compare.node-missing", node=unknown[0][:80]))
    fed = [link for key in sorted(_used(given)) for link in links(given, key)]
    for kind in _OUTPUTS:
        before = [(link, ancestors(given, link[:1])) for link in fed if _gives(given, link) == kind]
        if sampled := [(link, keys) for link, keys in before if any(is_sampler(given, key) for key in keys)]:
            break
    else:
        raise InputError(say("compare.no-sampler"))
    last, needed = max(sampled, key=lambda pair: len(pair[1]))
    graph = {key: copy.deepcopy(given[key]) for key in needed}
    if any(getattr(class_of(graph, key), "API_NODE", False) for key in graph):
        raise InputError(say("compare.paid-node"))
    for inputs in (one["inputs"] for one in graph.values()):
        # To several packs, a negative seed means a new one for each run.
        inputs.update(
            {name: 1 for name, value in inputs.items() if "seed" in name and type(value) is int and value < 0}
        )
    node_type, socket = _OUTPUTS[kind]
    graph[OUTPUT] = {"class_type": node_type, "inputs": {socket: last}}
    for key in [key for key in graph if _saves(graph, key)]:
        _bypass(graph, key)
    return graph


def left_out(given: Graph, graph: Graph) -> list[str]:
    """The workflow's samplers that are on another branch."""
    return [_named(given, key) for key in sorted(_used(given) - graph.keys()) if is_sampler(given, key)]


def obstacles(graph: Graph, shield_is_on: bool, flagged: bool) -> list[str]:
    """Why the runs could not tell what acceleration gains. `flagged`: a start-up flag turns it on."""
    steps = [graph[key]["inputs"].get("steps") for key in graph if is_sampler(graph, key)]
    compiling = accelerating(graph, "compile", graph)
    theirs = flagged or compiling or accelerating(graph, "attention", graph)
    found = {
        say("compare.one-step"): all(count == 1 for count in steps),
        say("compare.shield-off"): not shield_is_on and theirs,
        say("compare.compiled-vae"): any("VAE" in gives(graph, key) for key in compiling),
    }
    return [said for said in found if found[said]]


def rounds(graph: Graph) -> int:
    """A sampler's first step is not timed, so a workflow with few steps is run twice."""
    counts = [one["inputs"]["steps"] for one in graph.values() if type(one["inputs"].get("steps")) is int]
    return 2 if counts and max(counts) < _FEW_STEPS else 1


def variant(base: Graph, without: Collection[str]) -> Graph:
    graph, mark = copy.deepcopy(base), uuid.uuid4().hex
    for key in [key for name in without for key in base if type_of(base, key) == OURS[name]]:
        _bypass(graph, key)
    for key, one in graph.items():
        # ComfyUI's cache counts an input that the node does not take. Loaders and prompts stay cached.
        if RESULTS.intersection(gives(graph, key)):
            one["inputs"]["accelguard_run"] = mark
    return graph


def to_bypass(graph: Graph, name: str) -> list[str]:
    starts = (OURS[name], *_OTHERS[name])
    return [
        key
        for key in sorted(graph)
        if type_of(graph, key).startswith(starts) and "MODEL" in gives(graph, key)
    ]


def _bypass(graph: Graph, key: str) -> None:
    """Its users get what it was given, if it hands on only that kind."""
    given = {_gives(graph, link): link for link in reversed(links(graph, key))}
    uses = [
        (one["inputs"], name)
        for one in graph.values()
        for name, value in one["inputs"].items()
        if _is_from(value, key)
    ]
    if all(_gives(graph, inputs[name]) in given for inputs, name in uses):
        for inputs, name in uses:
            inputs[name] = given[_gives(graph, inputs[name])]
        del graph[key]


def _is_from(value: Any, key: str) -> bool:
    return isinstance(value, list) and len(value) == 2 and value[0] == key


def _saves(graph: Graph, key: str) -> bool:
    is_output = (
        getattr(class_of(graph, key), "OUTPUT_NODE", False) or "filename_prefix" in graph[key]["inputs"]
    )
    words = " ".join([type_of(graph, key), *graph[key]["inputs"]])
    return bool(is_output and _SAVES.search(words)) and not is_sampler(graph, key)


def _used(graph: Graph) -> set[str]:
    return ancestors(graph, [key for key in graph if getattr(class_of(graph, key), "OUTPUT_NODE", False)])


def _named(graph: Graph, key: str) -> str:
    return f"{type_of(graph, key)} #{key}"[:100]


def _is_node(one: Any) -> bool:
    return isinstance(one, dict) and (type(one.get("class_type")), type(one.get("inputs"))) == (str, dict)


def _gives(graph: Graph, link: list[Any]) -> str:
    return str(dict(enumerate(gives(graph, link[0]))).get(link[1]))
