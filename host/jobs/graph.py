"""Questions about a prompt's graph. Any part of it may be malformed."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import nodes

Graph = dict[str, Any]

RESULTS = {"LATENT", "IMAGE", "VIDEO", "AUDIO", "*"}
_TURNS_ON = {"attention": "Sage|FlashAtt|SparseAtt|AttentionBackend", "compile": "Compile"}


def inside(value: Any, *keys: str) -> dict[str, Any]:
    """A client may put anything in these places."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def type_of(graph: Graph, key: str) -> str:
    return str(inside(graph, key).get("class_type", ""))


def class_of(graph: Graph, key: str) -> Any:
    return nodes.NODE_CLASS_MAPPINGS.get(type_of(graph, key))


def gives(graph: Graph, key: str) -> list[str]:
    return [str(kind) for kind in getattr(class_of(graph, key), "RETURN_TYPES", None) or ()]


def is_link(graph: Graph, value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and str(value[0]) in graph


def links(graph: Graph, key: str) -> list[list[Any]]:
    pairs = (value for value in inside(graph, key, "inputs").values() if is_link(graph, value))
    return [pair for pair in pairs if isinstance(pair[0], str) and type(pair[1]) is int]


def ancestors(graph: Graph, keys: Iterable[str]) -> set[str]:
    """With those nodes themselves."""
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += [link[0] for link in links(graph, key)]
    return found


def is_sampler(graph: Graph, key: str) -> bool:
    counts = {"steps", "sigmas", "num_inference_steps"} & inside(graph, key, "inputs").keys()
    return bool(counts and RESULTS.intersection(gives(graph, key)))


def accelerating(graph: Graph, guard: str, keys: Iterable[str]) -> list[str]:
    """Those of other packs' nodes that turn this on, by their names."""
    named = _TURNS_ON.get(guard, "$^")
    types = {key: type_of(graph, key) for key in keys}
    return [key for key in types if re.search(named, types[key]) and not types[key].startswith("AccelGuard")]


def texts(graph: Graph, keys: Iterable[str]) -> list[str]:
    """The strings in these nodes' inputs, and in the tables that some LoRA loaders have there."""
    values = [value for key in keys for value in inside(graph, key, "inputs").values()]
    values += [inner for value in values for inner in inside(value).values()]
    return sorted({value for value in values if isinstance(value, str) and 0 < len(value) < 400})


def refusal(graph: Graph, by_node: Any) -> str:
    """The first node that ComfyUI's validation has refused, and why. No input's value is quoted."""
    for key, refused in inside(by_node).items():
        for error in refused.get("errors", ()):
            name = inside(error, "extra_info").get("input_name", "")
            return f"{type_of(graph, key)} #{key}, {name}: {error.get('message')}".replace(", :", ":")
    return ""
