"""Take keys and tokens out of a job before it is stored."""

import re
from collections.abc import Iterator
from typing import Any

from ..jobs import graph as graphs

_SECRET = re.compile(
    r"(?:api|access|auth|hf|bearer|private|licen[cs]e)[\W_]?(?:key|token)|password|secret|credential|cookie"
    r"|^authori[sz]ation$|^token$",
    re.IGNORECASE,
)
_SHORTEST = 8


def without_keys(prompt: graphs.Graph, extra: dict[str, Any]) -> tuple[Any, Any, bool]:
    """The last says whether a node needs one of them. The workflow in `extra` repeats a node's inputs."""
    in_nodes = set(_keys(prompt))
    for inputs in (graphs.inside(prompt, node, "inputs") for node in prompt):
        linked = (
            link for name, link in inputs.items() if _SECRET.search(name) and graphs.is_link(prompt, link)
        )
        in_nodes.update(
            text for text in graphs.texts(prompt, (link[0] for link in linked)) if len(text) >= _SHORTEST
        )
    keys = in_nodes | set(_keys(extra))
    is_paid = any(getattr(graphs.class_of(prompt, node), "API_NODE", False) for node in prompt)
    extra = {name: value for name, value in extra.items() if not _SECRET.search(name)}
    return _blanked(prompt, keys), _blanked(extra, keys), is_paid or bool(in_nodes)


def _keys(value: Any) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, str) and len(inner) >= _SHORTEST and _SECRET.search(name):
            yield inner
        elif name != "workflow":
            yield from _keys(inner)


def _blanked(value: Any, keys: set[str]) -> Any:
    if keys and isinstance(value, dict):
        return {name: _blanked(inner, keys) for name, inner in value.items()}
    if keys and isinstance(value, list):
        return [_blanked(inner, keys) for inner in value]
    return "" if isinstance(value, str) and any(key in value for key in keys) else value
