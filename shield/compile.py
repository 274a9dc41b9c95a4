"""What another pack gets from `torch.compile`: torch's own result, whose calls go through the guard."""

import functools
import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..compile import blocks, internals, path
from ..compile.guard import CompileGuard
from ..compile.runner import Runner, Settings
from ..compile.toolchain import FAULT, Toolchain
from ..runtime.host import Host
from ..runtime.path import FastPath
from .session import session

_alike: dict[str, "weakref.WeakSet[Any]"] = {}  # all that has been compiled, by signature


@dataclass(eq=False)
class _Compiled:
    """One result of `torch.compile`."""

    target: Callable[..., Any]
    owner: Any  # the module that `target` is or belongs to, else the function
    name: str
    signature: str
    settings: dict[str, Any]  # the caller's

    def __post_init__(self) -> None:
        self.key = (self.signature, repr(sorted(self.settings.items())))

    def device(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.device:
        """An input's comes first, since weights may be fetched from RAM at each call."""
        devices = [x.device for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        if not devices:
            weights = self.owner.parameters() if isinstance(self.owner, nn.Module) else ()
            inside = internals.leaves((args, kwargs, list(weights)))
            devices = [x.device for x in inside if isinstance(x, Tensor)] or [torch.device("cpu")]
        return next((device for device in devices if device.type != "cpu"), devices[0])


@dataclass
class _Use:
    runner: Runner | None
    called: dict[int, None] = field(default_factory=dict)  # the blocks, in order


class CompileShield(CompileGuard):
    needs_trials = False

    def __init__(self, host: Host) -> None:
        self._runners: dict[object, _Use] = {}
        super().__init__(host=host, wait=False)

    def reset(self) -> None:
        for use in self._runners.values():
            if use.runner:
                use.runner.path.blocks = len(use.called)
        self._toolchains: dict[object, Toolchain | None] = {}
        self._runners = {}

    def runner_for(self, compiled: _Compiled, device: torch.device) -> Runner | None:
        """None if it is to run uncompiled."""
        if (key := (compiled.key, device)) not in self._runners:
            with self.lock, self.host.unrecorded():
                self._runners[key] = self._runners.get(key) or _Use(self._new_runner(compiled, device))
        use, owner = self._runners[key], id(compiled.owner)
        if not use.runner or use.runner.path.state == "given up":
            return None
        # Another pack's steps cannot be seen, but a new one has begun when the first block comes round again.
        use.called.setdefault(owner)
        use.runner.path.step += owner == next(iter(use.called))
        return use.runner

    def _new_runner(self, compiled: _Compiled, device: torch.device) -> Runner | None:
        if self.is_held_off:
            return None
        given = dict(compiled.settings)
        backend, mode = given.pop("backend", None) or "inductor", given.pop("mode", None) or "default"
        options, inductor = given.pop("options", None) or {}, backend == "inductor"
        if (device, inductor) not in self._toolchains:
            self._toolchains[device, inductor] = self.check(device) if inductor else Toolchain(device, self)
        if (toolchain := self._toolchains[device, inductor]) is None:
            return None
        if backend == "cudagraphs" and self.cuda_graphs_clash(device):
            return None
        dynamic = given.pop("dynamic", None)
        settings = Settings(dynamic, mode, {}, session.context(), given, compiled.key[1])
        if inductor:
            chosen = {name.replace("-", "_"): value for name, value in options.items()}
            settings = replace(settings, options=self.options_for(device, mode, chosen))
        else:
            internals.load(path.check_cancel)
            settings = replace(settings, backend=internals.backend_for(backend, mode, options, dynamic))
        others = [other for other in _alike[compiled.signature] if other is not compiled.owner]
        kind = blocks.Kind(compiled.name, compiled.signature, (compiled.owner, *others))
        return Runner(kind, settings, toolchain, self, [])


def shielded(original: Callable[..., Any], model: Any, settings: dict[str, Any]) -> Any:
    # torch takes keys out of the caller's options. The filter of Dynamo's guards is not kept: a patch that
    # is added later would be ignored.
    options = settings.get("options")
    kept = {k: v for k, v in options.items() if k != "guard_filter_fn"} if isinstance(options, dict) else {}
    try:
        result = original(model, **settings)
    except Exception as error:
        if _compiles_nothing(original):
            guard = session.guard(CompileShield)
            compiler = FastPath(Toolchain(torch.device("cpu"), guard).subject("compile/import", ""), FAULT)
            guard.fall_back("torch.compile", guard.failure_of(compiler, error).verdict)
            return model
        raise
    unusual = settings.get("disable") or settings.get("dynamic_shapes") or kept.get("use_aoti")
    if unusual or result is model or not (isinstance(result, nn.Module) or inspect.isfunction(result)):
        return result
    try:
        compiled = _described(internals.uncompiled(model), {**settings, "options": kept})
        if isinstance(result, nn.Module):
            result.forward = _wrapped(compiled, result.forward)
            return result
        return _wrapped(compiled, result)
    except Exception as error:
        return session.let_through(CompileShield, error, lambda: result)


def _compiles_nothing(original: Callable[..., Any]) -> bool:
    """Tells a compiler that cannot be loaded from a mistake in the call."""
    try:
        original(lambda: None)
    except Exception:
        return True
    return False


def _described(target: Any, settings: dict[str, Any]) -> _Compiled:
    owner = getattr(target, "__self__", target)
    if isinstance(owner, nn.Module):
        (kind,) = blocks.whole(owner)
        method = "" if owner is target or target.__name__ == "_call_impl" else f".{target.__name__}"
        name, signature = kind.name + method, kind.signature + method
    else:
        owner = getattr(target, "__func__", target)
        name = getattr(owner, "__name__", type(owner).__name__)
        signature = f"{name} {blocks.source_of(owner)}"
    alike = _alike.setdefault(signature, weakref.WeakSet())
    alike.update([owner] if isinstance(owner, nn.Module) else [])
    return _Compiled(target, owner, name, signature, settings)


def _wrapped(compiled: _Compiled, torchs_own: Callable[..., Any]) -> Callable[..., Any]:
    target = compiled.target

    @functools.wraps(torchs_own)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or path.current():  # It is part of something else that is compiled.
            return target(*args, **kwargs)
        if not session.on:
            return torchs_own(*args, **kwargs)
        try:
            runner = session.guard(CompileShield).runner_for(compiled, compiled.device(args, kwargs))
        except Exception as error:
            return session.let_through(CompileShield, error, lambda: torchs_own(*args, **kwargs))
        if runner is None:
            return target(*args, **kwargs)
        # A child can build a graph only with its floats as constants. One that is traced after the first
        # step may be owed to a float that changes, so then the caller's own settings hold.
        tracing = internals.tracing(path.suppressed, path.at_limit, only_safety=runner.path.step > 1)
        with runner.toolchain.applied(), tracing:
            return runner(target, [], *args, **kwargs)

    wrapper._torchdynamo_wrapper_id = id(wrapper)  # type: ignore[attr-defined]  # so that Dynamo still unwraps it
    return wrapper
