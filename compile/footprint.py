"""How much memory a graph needs uncompiled.

This is worked out beforehand, since Windows does not fail a job that goes over: it runs ten times slower.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from . import internals

# Uncompiled flex_attention holds this many matrices of all the scores, in float32.
_SCORE_MATRICES = 5


class Footprint:
    def __init__(self, graph: GraphModule) -> None:
        inputs = enumerate(internals.inputs_of(graph))
        self._symbols = {x.node.expr: n for n, x in inputs if isinstance(x, torch.SymInt)}
        self._changes = [x.node.expr if isinstance(x, torch.SymInt) else x for x in _changes(graph)]

    def peak(self, args: Sequence[Any]) -> int:
        """In bytes, beyond the inputs. Dynamo passes each variable size as an argument."""
        sizes = {symbol: args[n] for symbol, n in self._symbols.items()}
        numbers = {x: x if isinstance(x, int) else x.xreplace(sizes) for x in set(self._changes)}
        known = {x: int(n) for x, n in numbers.items() if not getattr(n, "free_symbols", None)}
        return max(itertools.accumulate((known.get(change, 0) for change in self._changes), initial=0))


def _changes(graph: GraphModule) -> Iterator[Any]:
    """The bytes that are taken, or if negative given back, in order."""
    nodes = list(graph.graph.nodes)
    tensors = {
        node: {internals.storage_of(x): x for x in internals.tensors_in(internals.value_of(node))}
        for node in nodes
    }
    last = {key: node for node in nodes for used in (node, *node.all_input_nodes) for key in tensors[used]}
    held: dict[int, Any] = {}
    for node in nodes:
        for key, x in tensors[node].items():
            if key not in held:
                held[key] = 0 if node.op in ("placeholder", "get_attr") else x.numel() * x.element_size()
                yield held[key]
        if node.op == "get_attr" and isinstance(inner := getattr(graph, node.target, None), GraphModule):
            yield from _changes(inner)
        elif node.target is getattr(torch.ops.higher_order, "flex_attention", None):
            q, k = map(internals.value_of, node.args[:2])
            scores = _SCORE_MATRICES * 4 * math.prod(q.shape[:-1]) * k.shape[-2]
            yield from (scores, -scores)
        used = {key for other in (node, *node.all_input_nodes) for key in tensors[other]}
        yield from (-held[key] for key in used if last[key] is node)
