"""Make the graphs of a comparison from a copy of the user's. Nothing here saves to the output folder."""

import copy
import uuid
from collections.abc import Collection
from typing import Any

import nodes

from ...faults import InputError, say

Graph = dict[str, Any]

OUTPUT = "accelguard_compare"
OURS = {"attention": "AccelGuardAttention", "compile": "AccelGuardCompile"}
# Other nodes that do nothing but turn an accelerator on, and so can be bypassed.
_OTHERS = {"attention": ("PathchSageAttentionKJ",), "compile": ("TorchCompile",)}
_RESULTS = {"LATENT", "IMAGE", "VIDEO", "AUDIO", "*"}
_OUTPUTS = {"IMAGE": ("PreviewImage", "images"), "LATENT": ("PreviewAny", "source")}  # the better first
_FEW_STEPS = 8


def prepared(given: Any) -> Graph:
    """What leads to the workflow's last picture, or else its last latent, and one output that shows it."""
    if not (isinstance(given, dict) and given and all(map(_is_node, given.values()))):
        raise InputError(say("compare.no-workflow"))
    if unknown := sorted({one["class_type"] for one in given.values()} - set(nodes.NODE_CLASS_MAPPINGS)):
        raise InputError(say("compare.node-missing", node=unknown[0][:80]))
    used = _ancestors(given, [key for key in given if getattr(_class(given, key), "OUTPUT_NODE", False)])
    links = [link for key in sorted(used) for link in _links(given, key)]
    for kind in _OUTPUTS:
        before = [(link, _ancestors(given, link[:1])) for link in links if _gives(given, link) == kind]
        if sampled := [(link, keys) for link, keys in before if any(is_sampler(given, key) for key in keys)]:
            break
    else:
        raise InputError(say("compare.no-sampler"))
    last, needed = max(sampled, key=lambda pair: len(pair[1]))
    graph = {key: copy.deepcopy(given[key]) for key in needed}
    if any(getattr(_class(graph, key), "API_NODE", False) for key in graph):
        raise InputError(say("compare.paid-node"))
    for inputs in (one["inputs"] for one in graph.values()):
        # To several packs, a negative seed means a new one for each run.
        inputs.update(
            {name: 1 for name, value in inputs.items() if "seed" in name and type(value) is int and value < 0}
        )
    node_type, socket = _OUTPUTS[kind]
    return graph | {OUTPUT: {"class_type": node_type, "inputs": {socket: last}}}


def rounds(graph: Graph) -> int:
    """A sampler's first step is not timed, so a workflow with few steps is run twice."""
    counts = [one["inputs"]["steps"] for one in graph.values() if type(one["inputs"].get("steps")) is int]
    return 2 if counts and max(counts) < _FEW_STEPS else 1


def variant(base: Graph, without: Collection[str]) -> Graph:
    graph, mark = copy.deepcopy(base), uuid.uuid4().hex
    for key in [key for name in without for key in base if base[key]["class_type"] == OURS[name]]:
        source = graph.pop(key)["inputs"].get("model")
        for inputs in (one["inputs"] for one in graph.values()):
            inputs.update({name: source for name, value in inputs.items() if value == [key, 0]})
    for key, one in graph.items():
        # ComfyUI's cache counts an input that the node does not take. Loaders and prompts stay cached.
        if is_sampler(graph, key) or _RESULTS & set(map(str, _class(graph, key).RETURN_TYPES)):
            one["inputs"]["accelguard_run"] = mark
    return graph


def accelerating(graph: Graph, name: str) -> list[str]:
    return [key for key, one in graph.items() if one["class_type"].startswith((OURS[name], *_OTHERS[name]))]


def is_sampler(graph: Graph, key: str) -> bool:
    one = graph.get(key, {"class_type": "", "inputs": {}})
    counts = {"steps", "sigmas", "num_inference_steps"} & set(one["inputs"])
    return bool(counts) and bool(_RESULTS & set(map(str, _class(graph, key).RETURN_TYPES)))


def _is_node(one: Any) -> bool:
    return isinstance(one, dict) and (type(one.get("class_type")), type(one.get("inputs"))) == (str, dict)


def _class(graph: Graph, key: str) -> Any:
    return nodes.NODE_CLASS_MAPPINGS[graph[key]["class_type"]]


def _links(graph: Graph, key: str) -> list[list[Any]]:
    pairs = (value for value in graph[key]["inputs"].values() if isinstance(value, list) and len(value) == 2)
    return [pair for pair in pairs if isinstance(pair[0], str) and pair[0] in graph and type(pair[1]) is int]


def _gives(graph: Graph, link: list[Any]) -> str:
    return str(dict(enumerate(_class(graph, link[0]).RETURN_TYPES)).get(link[1]))


def _ancestors(graph: Graph, keys: list[str]) -> set[str]:
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += [link[0] for link in _links(graph, key)]
    return found
