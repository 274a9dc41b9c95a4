"""A library's attention as one opaque operator, so that the shield also works inside compiled code."""

import ast
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..runtime import operators
from . import conventions
from .request import by_name
from .session import session

_TAKEN = (Tensor, type(None), str, int, float)


def traced(
    choice: str, names: Sequence[str], q: Tensor, k: Tensor, v: Tensor, args: Any, kwargs: dict[str, Any]
) -> Any:
    """Dynamo traces this. An operator takes tensors and numbers in lists, and all else as text."""
    options = by_name(names, args, kwargs)
    trains = torch.is_grad_enabled() and (q.requires_grad or v.requires_grad)
    other = options.get("return_attn_probs") or not all(isinstance(x, _TAKEN) for x in options.values())
    if other or (trains and choice in ("flash2", "flash2_varlen", "xformers")):
        return session.originals[choice](q, k, v, **options)
    if options.get("return_lse") or trains:
        return _outside_the_graph(choice, q, k, v, options)
    tensors, sizes, floats, spelt = [], [], [], ""
    for name, value in options.items():
        if isinstance(value, Tensor):
            tensors.append(value)
            spelt += f"'{name}': ['tensor'], "
        elif value is None or isinstance(value, (bool, str)):
            spelt += f"'{name}': {value!r}, "
        elif isinstance(value, int):
            sizes.append(value)
            spelt += f"'{name}': ['size'], "
        else:
            floats.append(value)
            spelt += f"'{name}': ['float'], "
    return _operator(choice, q, k, v, tensors, sizes, floats, spelt)


def _call(choice: str, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Any:
    return conventions.function(choice, session.originals[choice]).call(q, k, v, (), options)


@functools.cache
def _parsed(spelt: str) -> dict[str, Any]:
    return ast.literal_eval(f"{{{spelt}}}")


def _run(
    choice: str,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensors: Sequence[Tensor],
    sizes: Sequence[int],
    floats: Sequence[float],
    spelt: str,
) -> Tensor:
    lists: dict[str, Any] = {"tensor": iter(tensors), "size": iter(sizes), "float": iter(floats)}
    options = {name: next(lists[x[0]]) if type(x) is list else x for name, x in _parsed(spelt).items()}
    return _call(choice, q, k, v, options).contiguous()


def _promise(choice: str, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Tensor:
    return q.new_empty(*q.shape[:-1], v.shape[-1])


_operator = operators.define("shielded", _run, _promise)
_outside_the_graph = torch.compiler.disable(_call)
