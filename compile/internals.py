"""The private names of torch's compiler. A caller reports an error from here and runs eager."""

import contextlib
import copy
import functools
import importlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from ..runtime.swapping import swapped
from .settings import Settings

_DYNAMO = "torch._dynamo.config"
_HOOKS = (_DYNAMO, "skip_nnmodule_hook_guards", False)  # Else one that is added later is ignored.
# Labels for a profiler, which cost two calls at each entry into a graph. Older torch has none.
_LABELS = (_DYNAMO, "record_runtime_overhead", False)
# These are only for the pack's own compiling.
_OWN = (
    # The guard sees each error itself. Dynamo would never try that frame again.
    (_DYNAMO, "suppress_errors", False),
    # Floats such as a norm's epsilon would be traced as variables, and then traced again as constants.
    (_DYNAMO, "specialize_float", True),
    # Else two sizes that are equal by chance are tied, and a new resolution recompiles.
    ("torch.fx.experimental._config", "use_duck_shape", False),
)
# What `dynamic=` stands for. Given that way, Dynamo would set and reset these around every call.
_DYNAMIC = {
    None: (),
    True: ((_DYNAMO, "assume_static_by_default", False),),
    False: ((_DYNAMO, "assume_static_by_default", True), (_DYNAMO, "automatic_dynamic_shapes", False)),
}
# The hooks for every module. A graph that was traced before one came would go on without it.
GLOBAL_HOOKS = (
    torch.nn.modules.module._global_forward_hooks,
    torch.nn.modules.module._global_forward_pre_hooks,
)


def load() -> None:
    """Import Dynamo, which can fail."""
    for module, name, _ in (_HOOKS, *_OWN, *_DYNAMIC[False]):
        # torch's own error would be read as a torch that is too old.
        if not hasattr(importlib.import_module(module), name):
            raise LookupError(f"{module} has no setting {name}")


def load_inductor() -> None:
    """It takes seconds, so a job that does not wait leaves it until there is code to load."""
    importlib.import_module("torch._inductor.compile_fx")


def optimised(
    function: Callable[..., Any],
    backend: Callable[..., Any],
    trace: Callable[[Callable[[], Any]], Any],
    fullgraph: bool = False,
    **arguments: Any,
) -> Callable[..., Any]:
    """As `torch.compile`, but for each frame that it has no code for, Dynamo calls `trace(convert)`.

    If that returns None, the frame runs uncompiled this once.
    """
    context = importlib.import_module("torch._dynamo").optimize(backend, nopython=fullgraph, **arguments)
    if convert := getattr(context, "callback", None):  # else TORCHDYNAMO_DISABLE is set
        skip = importlib.import_module("torch._dynamo.types").ConvertFrameReturn(apply_to_code=False)

        def callback(*args: Any, **kwargs: Any) -> Any:
            return trace(lambda: convert(*args, **kwargs)) or skip

        # Dynamo finds a graph's back end through this, which torch 2.9 renamed.
        vars(callback).update(_torchdynamo_orig_backend=convert, _torchdynamo_orig_callable=convert)
        # A graph break is still an error in `convert`. The context's flag makes one of a skipped frame.
        context.callback, context.fullgraph = callback, False
    return context(function)


@contextlib.contextmanager
def tracing(
    between_instructions: Callable[[], object], at_limit: Callable[[str], object], settings: Settings
) -> Iterator[None]:
    """Dynamo's settings for one frame. Under Dynamo's own lock, no other thread's tracing meets them."""
    frames, tracer = (
        importlib.import_module(f"torch._dynamo.{m}") for m in ("convert_frame", "symbolic_convert")
    )

    def passes(record: logging.LogRecord) -> bool:
        """Dynamo tells of its recompile limit only in its log."""
        if hit := "hit config." in str(record.msg):
            at_limit(record.getMessage())
        return not hit

    with frames.compile_lock, contextlib.ExitStack() as stack:
        chosen = _DYNAMIC[settings.dynamic] + (_HOOKS,) * settings.has_hooks + _OWN * (not settings.caller)
        chosen += (_LABELS,) * hasattr(importlib.import_module(_DYNAMO), _LABELS[1])
        for module, name, value in chosen:
            stack.enter_context(importlib.import_module(module).patch({name: value}))
        # Dynamo has no hook of its own, and tracing a whole model takes far longer than a cancel may.
        step = tracer.InstructionTranslatorBase.step
        hooked = functools.wraps(step)(lambda self: (between_instructions(), step(self))[1])
        stack.enter_context(mock.patch.object(tracer.InstructionTranslatorBase, "step", hooked))
        frames.log.addFilter(passes)
        stack.callback(frames.log.removeFilter, passes)
        yield


def mode_options(mode: str) -> dict[str, Any]:
    return dict(importlib.import_module("torch._inductor").list_mode_options(mode))


def options_for(mode: str, device: torch.device) -> dict[str, Any]:
    """For the pack's own compiling. Another pack's gets only what its owner asked for."""
    options = mode_options(mode)
    options["fallback_random"] = True  # eager's own random numbers, so that a seed gives the same picture
    if device.type == "cpu":
        # Inductor would first test the compiler on every instruction set, for longer than a block takes
        # to build. The toolchain's trial has tested the one that is used.
        options["cpp.vec_isa_ok"] = True
    return options


def inductor(graph: torch.fx.GraphModule, inputs: list[Any], options: dict[str, Any]) -> Callable[..., Any]:
    """Without its wrapper that turns Dynamo off, since Dynamo puts one around the whole back end."""
    return uncompiled(importlib.import_module("torch._inductor").compile(graph, inputs, dict(options)))


def from_bytes(code: bytes, options: dict[str, Any]) -> Callable[..., Any]:
    """What a child has built. Its kernels are in the cache, so neither workers nor a compiler are needed."""
    config, caches, saved = (
        importlib.import_module(f"torch._inductor.{name}")
        for name in ("config", "codecache", "standalone_compile")
    )
    # Inductor would precompile its header even then. The setting for that is part of each kernel's key.
    no_header = [(vars(caches), "_precompile_header", lambda *args, **kwargs: None)]
    with config.patch({**options, "compile_threads": 1}), swapped(no_header):
        return saved.AOTCompiledArtifact.deserialize(code)


def holds(condition: str, sizes: list[int]) -> bool:
    """`condition` is from `ShapeEnv.produce_guards_expression`."""
    shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
    return bool(shapes.ShapeEnv.evaluate_guards_expression(None, condition, sizes))


def backend_for(backend: Any, mode: str, options: dict[str, Any], dynamic: bool | None) -> Callable[..., Any]:
    """A back end other than Inductor, as `torch.compile` would call it."""
    return torch._TorchCompileWrapper(backend, mode, options, dynamic)


def uncompiled(model: Any) -> Any:
    """What was given to `torch.compile`, if `model` came from there."""
    while type(model).__name__ == "OptimizedModule":
        model = model._orig_mod
    return importlib.import_module("torch._dynamo.eval_frame").innermost_fn(model)


def has_hooks(module: torch.nn.Module) -> bool:
    """Of any kind, on any of its layers."""
    kinds = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return any(vars(layer).get(kind) for layer in module.modules() for kind in kinds)


def leaves(value: Any) -> list[Any]:
    return importlib.import_module("torch.utils._pytree").tree_leaves(value)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [x for x in leaves(value) if isinstance(x, torch.Tensor) and x.layout == torch.strided]


def value_of(node: torch.fx.Node) -> Any:
    """What Dynamo's trace gave, with fake tensors."""
    return node.meta.get("example_value")


def inputs_of(graph: torch.fx.GraphModule) -> list[Any]:
    return [value_of(node) for node in graph.graph.find_nodes(op="placeholder")]


def storage_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata


def was_changed(fake: Any) -> bool:
    return isinstance(fake, torch.Tensor) and not fake.is_inference() and fake._version > 0


def is_dynamo_signal(error: BaseException) -> bool:
    """Inductor raises these to ask Dynamo to trace again, or to leave a frame alone."""
    exc = importlib.import_module("torch._dynamo.exc")
    return isinstance(error, (exc.RestartAnalysis, exc.SkipFrame, *exc.exceptions_allowed_to_be_fallback))


def bare_copy(graph: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Without the fake tensors."""
    bare = copy.deepcopy(graph.graph)
    for node in bare.nodes:
        node.meta = {}
    return torch.fx.GraphModule(graph, bare)


def eager_copy(graph: torch.fx.GraphModule) -> tuple[Callable[..., Any], set[torch.dtype]]:
    """The graph before Inductor rewrites it in place, and every dtype that occurs in it."""
    return bare_copy(graph).forward, {x.dtype for x in tensors_in([*map(value_of, graph.graph.nodes)])}


def cache_folder() -> str:
    """Where Inductor keeps its code when nothing says otherwise."""
    return importlib.import_module("torch._inductor.runtime.cache_dir_utils").default_cache_dir()


def cxx_compilers() -> tuple[str, ...] | None:
    """The compilers that Inductor will try, if it is loaded; a program may have set them."""
    config = sys.modules.get("torch._inductor.config")
    names = getattr(getattr(config, "cpp", None), "cxx", None)
    return None if names is None else tuple(filter(None, [names] if isinstance(names, str) else names))


def forget_paths() -> None:
    """Inductor remembers where it put each file, and older Triton where it found ptxas."""
    if utils := sys.modules.get("torch._inductor.utils"):
        (getattr(utils, "clear_caches", None) or utils.clear_inductor_caches)()
    for name in ("_path_to_binary", "get_ptxas", "get_ptxas_version"):
        with contextlib.suppress(KeyError, AttributeError):
            # Through the class, because Triton 3.3 does not put this module in `sys.modules`.
            backend = sys.modules["triton.backends"].backends["nvidia"].compiler
            backend.make_cubin.__globals__[name].cache_clear()
