"""Describe a traced graph so that another process can build it, with no weights and no other pack's code.

Like `internals`, this uses torch's private names. After an error here, the graph is built in this process.
"""

import base64
import hashlib
import importlib
import inspect
import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule

from ..faults import say
from . import internals

_PLAIN = (type(None), bool, int, float, str)
_TORCHS_OPERATORS = ("aten", "prims")


class UnsendableError(Exception):
    """Its message says why not."""


class Size(NamedTuple):
    expression: Any  # sympy's


class Shape(NamedTuple):
    """A tensor without its values."""

    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    dtype: torch.dtype
    device: torch.device


class Operator(NamedTuple):
    """One of another library's, as the graph uses it. The child needs only the shapes of its results."""

    schema: str
    tags: list[str]
    calls: list[tuple[list[Any], Any]]  # the flattened arguments, and the result


@dataclass
class BuildRequest:
    graph: bytes
    inputs: list[Any]
    symbols: dict[Any, int]  # each variable size, and the argument that holds it
    operators: dict[str, Operator]
    modes: dict[str, Any]  # of torch, which decide what is generated
    options: dict[str, Any]  # Inductor's
    key: str = ""  # the same in every process, and for every size

    def sizes(self, args: Sequence[Any]) -> list[int]:
        return [args[place] for place in self.symbols.values()]

    def to_text(self) -> str:
        return base64.b64encode(pickle.dumps(self)).decode()

    @staticmethod
    def from_text(text: str) -> "BuildRequest":
        return _Unpickler(io.BytesIO(base64.b64decode(text))).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """ComfyUI names the pack by its path, and the child does not."""
        return super().find_class(__name__ if module.endswith(".compile.build_request") else module, name)


def of(graph: GraphModule, options: dict[str, Any], device: torch.device, machine: str) -> BuildRequest:
    standalone = getattr(importlib.import_module("torch._inductor"), "standalone_compile", None)
    if not (inspect.isfunction(standalone) and "aot" in inspect.signature(standalone).parameters):
        raise UnsendableError(say("compile.torch-cannot-send"))
    values = internals.inputs_of(graph)
    inputs = list(map(described, values))
    symbols = {x.expression: n for n, x in enumerate(inputs) if type(x) is Size and x.expression.is_Symbol}
    options = _changed_settings() | options
    _check(graph, values, set(symbols), options, device)
    request = BuildRequest(_pickled(graph), inputs, symbols, _operators(graph), _modes(device), options)
    parts = (machine, graph.code, inputs, request.operators, request.modes, sorted(options.items()))
    request.key = hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:20]
    request.to_text()  # which may fail
    return request


def described(value: Any) -> Any:
    if isinstance(value, torch.SymInt):
        return Size(value.node.expr)
    if isinstance(value, Tensor):
        if type(value).__name__ != "FakeTensor" or value.layout != torch.strided:
            raise UnsendableError(f"it holds a {type(value).__name__}")
        sizes, strides = (tuple(map(described, part)) for part in (value.shape, value.stride()))
        return Shape(sizes, strides, value.dtype, value.device)
    if isinstance(value, (list, tuple)):
        return list(map(described, value))
    if isinstance(value, (*_PLAIN, torch.dtype, torch.device)):
        return value
    raise UnsendableError(f"it holds a {type(value).__name__}")


def arguments_of(schema: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Flat, and the same however the call was spelt."""
    given = dict(zip((one.name for one in schema.arguments), args, strict=False)) | kwargs
    return internals.leaves([given.get(one.name, one.default_value) for one in schema.arguments])


def _check(
    graph: GraphModule, inputs: list[Any], symbols: set[Any], options: dict[str, Any], device: torch.device
) -> None:
    shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
    nodes = graph.graph.nodes
    values = [
        x
        for x in internals.leaves([*map(internals.value_of, nodes)])
        if isinstance(x, (Tensor, *torch.types.py_sym_types))
    ]
    memory = [internals.storage_of(x) for x in inputs if isinstance(x, Tensor)]
    changed = [internals.storage_of(x) for x in inputs if internals.was_changed(x)]
    obstacles = {
        "it holds weights or other graphs": any(node.op in ("get_attr", "call_module") for node in nodes),
        "it holds a kernel of its own": any(
            isinstance(n.target, torch._ops.HigherOrderOperator) for n in nodes
        ),
        "it records gradients": any(getattr(x, "grad_fn", None) is not None for x in values),
        "it reads numbers from tensors": not set(shapes.free_symbols(values)) <= symbols,
        "it changes an input that shares memory with another": any(memory.count(x) > 1 for x in changed),
        "CUDA graphs are on": device.type == "cuda" and options.get("triton.cudagraphs"),
        "torch's caches are turned off": torch.compiler.config.force_disable_caches
        or not importlib.import_module("torch._functorch.config").enable_autograd_cache,
        "its weights are to be frozen": options.get("freezing"),
        "Inductor has a custom pass": not all(isinstance(x, _PLAIN) for x in internals.leaves(options)),
    }
    for reason in (reason for reason, holds in obstacles.items() if holds):
        raise UnsendableError(reason)


def _pickled(graph: GraphModule) -> bytes:
    pickler = importlib.import_module("torch.fx._graph_pickler")
    return pickler.GraphPickler.dumps(internals.bare_copy(graph), pickler.Options(ops_filter=None))


def _operators(graph: GraphModule) -> dict[str, Operator]:
    found: dict[str, Operator] = {}
    for node in graph.graph.nodes:
        target = node.target
        if isinstance(target, torch._ops.OpOverloadPacket) and len(target.overloads()) == 1:
            target = getattr(target, target.overloads()[0])
        if isinstance(target, torch._ops.OpOverload) and target.namespace not in _TORCHS_OPERATORS:
            if any(result.alias_info for result in target._schema.returns):
                raise UnsendableError(f"{target} returns its own input")
            arguments = arguments_of(
                target._schema, *torch.fx.map_arg((node.args, node.kwargs), internals.value_of)
            )
            new = Operator(str(target._schema), [tag.name for tag in target.tags], [])
            found.setdefault(target.name(), new).calls.append(
                (described(arguments), described(internals.value_of(node)))
            )
    return found


def _changed_settings() -> dict[str, Any]:
    """What the program has set in Inductor's configuration."""
    config = importlib.import_module("torch._inductor.config")
    # torch sets the number of workers itself, when it loads a graph. The next one's key must not change.
    names = (name for name, entry in config._config.items() if not entry.alias and name != "compile_threads")
    return {name: getattr(config, name) for name in names if not config._is_default(name)}


def _modes(device: torch.device) -> dict[str, Any]:
    attention = importlib.import_module("torch.nn.attention")
    return {
        "gradients": torch.is_grad_enabled(),
        "autocast": (
            device.type,
            torch.get_autocast_dtype(device.type),
            torch.is_autocast_enabled(device.type),
        ),
        "dtype": torch.get_default_dtype(),
        "threads": torch.get_num_threads(),
        "processor": torch.backends.cpu.get_cpu_capability(),
        "tf32": torch.backends.cuda.matmul.fp32_precision == "tf32",  # whichever of the two APIs set it
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "attention": [one.name for one in attention._cur_sdpa_kernel_backends(with_priority=True)],
    }
