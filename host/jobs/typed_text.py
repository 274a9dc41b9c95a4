"""Which of a job's inputs the user typed freely, by the schemas of its nodes."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import nodes

from ...runtime.status import Status
from ...runtime.user_text import UserText, strings_in
from .graph import is_link
from .prompts import Prompt, running


def cut(message: str) -> str:
    return _of_graph(running()).cut(message)


def cut_from(status: Status, job: Prompt) -> Status:
    return _of_graph(job).cut_status(status) if status.findings else status


@functools.lru_cache(1)
def _of_graph(job: Prompt) -> UserText:
    return UserText(_in_graph(job))


def of_error(job: Prompt, error: dict[str, Any]) -> UserText:
    """Also the text that other nodes made for the one that failed, such as from a file or from wildcards."""
    schema, given = _schema(error.get("node_type")), error.get("current_inputs") or {}
    made = (value for name, value in given.items() if schema.get(name, ("",))[0] == "STRING")
    return UserText([*_in_graph(job), *strings_in(list(made))])


def _in_graph(job: Prompt) -> Iterator[str]:
    """An input that the schema does not list, such as one that a pack's page adds, may be text too."""
    schema_of = functools.cache(_schema)
    # ComfyUI validates only what leads to an output: the rest may be malformed.
    for node, entry in job.graph.items():
        inputs = entry.get("inputs") if isinstance(entry, dict) else None
        for name, value in inputs.items() if isinstance(inputs, dict) else ():
            if not is_link(job.graph, value) and (texts := list(strings_in(value))):
                kind, options = schema_of(job.type_of(node)).get(name, ("*", None))
                is_choice = not isinstance(kind, str) or "COMBO" in kind
                if not (is_choice or (isinstance(options, dict) and value == options.get("default"))):
                    yield from texts


def _schema(node_type: Any) -> dict[str, Any]:
    """The type and the options of each input."""
    with contextlib.suppress(Exception):  # It is any pack's code.
        groups = nodes.NODE_CLASS_MAPPINGS[node_type].INPUT_TYPES()
        inputs = {**groups.get("required", {}), **groups.get("optional", {})}
        return {name: (*described, None)[:2] for name, described in inputs.items() if described}
    return {}
