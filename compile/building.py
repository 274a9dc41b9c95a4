"""Build a requested graph with Inductor, and put the result in the cache. This runs in the child process."""

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from unittest import mock

import torch
import torch._inductor
from torch._dynamo.source import LocalSource
from torch._functorch import config as functorch
from torch._functorch._aot_autograd import autograd_cache
from torch._inductor import codecache
from torch._subclasses import FakeTensorMode
from torch.fx._graph_pickler import GraphPickler
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..faults import errors
from . import cache, entries, internals
from .build_request import BuildRequest, Operator, Shape, Size, UnsendableError, arguments_of

# Else a graph with a custom operator gives nothing to save. torch 2.10 has only the first.
_FUNCTORCH = ("enable_autograd_cache", "force_autograd_cache")
# Tuning would run kernels on tensors of the real size, beside a job that needs the memory.
_INDUCTOR = {"triton.autotune_at_compile_time": False, "fx_graph_cache": False}

_present: ContextVar["_Build"] = ContextVar("build")  # for the operators' stand-ins, which outlive it


def build(request: str, sizes: list[int], folders: list[str]) -> str:
    """Why only the job's own process can build it, if so. `folders`: all caches, and the one in use."""
    cache.trim(folders[1], folders[0])
    cache.remove_damaged()
    wanted = BuildRequest.from_text(request)
    try:
        with _not_the_compilers_fault():
            _present.set(job := _Build(wanted, sizes))
        entries.Entries(os.environ[cache.VARIABLE], wanted.key).add(*job.compile())
    except Exception as error:
        for link in errors.chain(error):
            if isinstance(link, UnsendableError):
                return str(link)
            if internals.is_dynamo_signal(link):
                return "Inductor wants it traced again"
        if isinstance(error, (AttributeError, TypeError)):
            # Inductor wraps its own errors, so this torch's private names are not those used here.
            return errors.headline(error)
        raise
    return ""


@contextlib.contextmanager
def _not_the_compilers_fault() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if errors.is_out_of_memory(error):
            raise
        raise UnsendableError(errors.headline(error)) from error


class _Build:
    def __init__(self, request: BuildRequest, sizes: list[int]) -> None:
        self.request, self.shapes = request, ShapeEnv(duck_shape=False)
        self.fakes = FakeTensorMode(shape_env=self.shapes, allow_non_fake_inputs=True)
        self.hints = dict(zip(request.symbols, sizes, strict=True))
        self.symbols = {theirs: self._symbol(str(theirs), size) for theirs, size in self.hints.items()}
        for name, operator in request.operators.items():
            _define(name, operator)
        self.graph = GraphPickler.loads(request.graph, self.fakes)
        self.graph.recompile()
        with self.fakes:
            self.inputs = self.made(request.inputs)

    def compile(self) -> tuple[bytes, str, list[str]]:
        """The code, the condition on the sizes under which it is right, and the libraries that it loads."""
        modes, kernels = self.request.modes, codecache.CppPythonBindingsCodeCache.cache
        kernels.clear()
        codecache.PyCodeCache.cache_clear()
        torch.set_default_dtype(modes["dtype"])
        torch.set_num_threads(modes["threads"])
        torch.use_deterministic_algorithms(modes["deterministic"])
        # The older API, since Inductor reads that, which raises once the newer has been set.
        torch.backends.cuda.matmul.allow_tf32 = modes["tf32"]
        variables = self.made([Size(symbol) for symbol in self.symbols])
        device = modes["autocast"][0]
        # Triton's workers would each import torch, and would lose the compiler's message.
        options = self.request.options | _INDUCTOR | ({} if device == "cpu" else {"compile_threads": 1})
        with (
            torch.set_grad_enabled(modes["gradients"]),
            torch.autocast(*modes["autocast"]),
            sdpa_kernel([getattr(SDPBackend, name) for name in modes["attention"]], set_priority=True),
            torch._guards.tracing(torch._guards.TracingContext(self.fakes)),
            functorch.patch({name: True for name in _FUNCTORCH if hasattr(functorch, name)}),
            # torch's own cache has served wrong code, and the entry takes its place.
            mock.patch.object(autograd_cache.AOTAutogradCache, "save", _keep_nothing),
            # So its key is not needed, for which all of torch and Triton would be read.
            mock.patch.object(autograd_cache, "autograd_cache_key", lambda *_, **__: (uuid.uuid4().hex, [])),
        ):
            artifact = torch._inductor.standalone_compile(
                self.graph,
                self.inputs,
                dynamic_shapes="from_tracing_context",
                options={"config_patches": options},
                aot=True,
            )
        libraries = [load().__file__ for load in kernels.values()]
        with _not_the_compilers_fault():
            # Inductor narrows the sizes further, as for 32-bit indexing, and Dynamo never hears of it.
            condition = self.shapes.produce_guards_expression(variables, ignore_static=False)
            return artifact.serialize(), condition or "True", libraries

    def made(self, value: Any) -> Any:
        """The opposite of `build_request.described`."""
        if type(value) is Size:
            hint = int(value.expression.xreplace(self.hints))
            return self.shapes.create_symintnode(value.expression.xreplace(self.symbols), hint=hint)
        if type(value) is Shape:
            sizes, strides = self.made([*value.sizes]), self.made([*value.strides])
            return torch.empty_strided(sizes, strides, dtype=value.dtype, device=value.device)
        return list(map(self.made, value)) if type(value) is list else value

    def result_of(self, name: str, arguments: list[Any]) -> Any:
        """What the graph's call with such arguments gave. Of two, not the one that fits only by chance."""
        given = _numbers(arguments)
        hints = {self.symbols[theirs]: size for theirs, size in self.hints.items()}

        def likeness(call: tuple[list[Any], Any]) -> int:
            known = [x.expression.xreplace(self.symbols) if type(x) is Size else x for x in _numbers(call[0])]
            if [_at(x, hints) for x in known] != [_at(x, hints) for x in given]:
                return -1
            same = self.shapes.replace
            return sum(
                same(a) == same(b) for a, b in zip(known, given, strict=True) if _varies(a) and _varies(b)
            )

        best = max(self.request.operators[name].calls, key=likeness)
        if likeness(best) < 0:
            raise UnsendableError(f"Inductor changed a call to {name}")
        result = self.made(best[1])
        returns = _schema(name).returns
        return tuple(result) if len(returns) > 1 else result

    def _symbol(self, name: str, size: int) -> Any:
        create = self.shapes.create_symbol if size > 1 else self.shapes.create_unspecified_symbol
        return create(size, LocalSource(name), DimDynamic.DYNAMIC)


def _keep_nothing(key: str, entry: Any, remote: bool) -> None:
    entry.pre_save()


def _numbers(arguments: list[Any]) -> list[Any]:
    """With each tensor's sizes and dtype in its place."""
    flat: list[Any] = []
    for x in arguments:
        flat += (
            [*x.sizes, x.dtype] if type(x) is Shape else [*x.shape, x.dtype] if torch.is_tensor(x) else [x]
        )
    return [x.node.expr if isinstance(x, torch.SymInt) else x for x in flat]


def _varies(value: Any) -> bool:
    return hasattr(value, "xreplace")


def _at(value: Any, hints: dict[Any, int]) -> Any:
    return int(value.xreplace(hints)) if _varies(value) else value


def _schema(name: str) -> Any:
    return torch._library.utils.lookup_op(name)._schema


def _define(name: str, operator: Operator) -> None:
    """A stand-in that can be compiled around, and not run. The code calls the real one by its name."""
    with contextlib.suppress(AttributeError):
        if str(_schema(name)) == operator.schema:
            return
    tags = [getattr(torch.Tag, tag) for tag in operator.tags]
    torch.library.define(name, operator.schema[operator.schema.index("(") :], tags=tags)
    torch.library.register_fake(name, functools.partial(_promise, name))


def _promise(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _present.get().result_of(name, arguments_of(_schema(name), args, kwargs))
