"""Which of a graph's tensors may hold minus infinity by design, though its first calls gave none."""

import re

import torch
from torch.fx import GraphModule, Node

from . import internals

_LOGARITHM = re.compile(r"log(?!ical)")
# A mask is not handed on through these: they get rid of minus infinity, or make NaN of it.
_ENDS_A_MASK = re.compile(r"softmax|attention|sigmoid|exp_?$|clamp|nan_to_num|linear|conv|norm|matmul|mm$")
_LEAST = torch.finfo(torch.float16).min  # Two of it, or a cast of another dtype's, overflow.


def masks_of(graph: GraphModule) -> set[int]:
    """Their numbers, among the results and then the arguments."""
    marked: set[int] = set()  # storages, so that a change through a view counts
    for node in (node for node in graph.graph.nodes if node.op.startswith("call")):
        name = str(getattr(node.target, "__name__", node.target))
        given = internals.leaves((node.args, node.kwargs))
        is_given = any(type(x) in (int, float) and x <= _LEAST for x in given) or marked & _storages(*given)
        if _LOGARITHM.search(name) or (is_given and not _ENDS_A_MASK.search(name)):
            marked |= _storages(node) or _storages(*given[:1])  # An assignment gives nothing.
    (output,) = graph.graph.find_nodes(op="output")
    values = (*internals.leaves(output.args), *graph.graph.find_nodes(op="placeholder"))
    return {n for n, value in enumerate(values) if marked & _storages(value)}


def _storages(*nodes: object) -> set[int]:
    fakes = [internals.value_of(node) for node in nodes if isinstance(node, Node)]
    return set(map(internals.storage_of, internals.tensors_in(fakes)))
