"""What another pack gets from `torch.compile`: torch's own result, whose calls go through the guard."""

import functools
import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from ..compile import blocks, internals
from ..compile.guard import CompileGuard
from ..compile.runner import Runner
from ..compile.settings import Settings
from ..compile.toolchain import FAULT, Toolchain
from ..compile.verification import device_of
from ..runtime.host import Host
from ..runtime.path import FastPath
from .session import session


@dataclass(eq=False)
class _Compiled:
    """One result of `torch.compile`."""

    target: Callable[..., Any]
    owner: Any  # the module that `target` is or belongs to, else the function
    name: str
    signature: str
    settings: dict[str, Any]  # the caller's

    def __post_init__(self) -> None:
        self.caller = repr(sorted(self.settings.items()))
        self._key, self._hooks_made = ("", True), -1

    def key(self) -> tuple[str, bool]:
        """Equal for those that can share graphs. It ends with whether there may be hooks."""
        if self._hooks_made != RemovableHandle.next_id:  # which counts all that were ever registered
            self._hooks_made = RemovableHandle.next_id
            has_hooks = not isinstance(self.owner, nn.Module) or internals.has_hooks(self.owner)
            self._key = f"{self.signature} {self.caller}", has_hooks
        return self._key

    def device(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.device:
        """An input's comes first, since weights may be fetched from RAM at each call."""
        weights = self.owner.parameters() if isinstance(self.owner, nn.Module) else ()
        return device_of(internals.tensors_in((args, kwargs, list(weights))))


class CompileShield(CompileGuard):
    """Compiles in this process, at the first call, with the caller's own settings."""

    def __init__(self, host: Host) -> None:
        # Each runner, or None to run uncompiled, with the blocks that have called it.
        self._runners: dict[object, tuple[Runner | None, set[int]]] = {}
        super().__init__(host=host)

    def reset(self) -> None:
        super().reset()
        for runner, called in self._runners.values():
            if runner:
                runner.path.blocks = len(called)
        self._toolchains: dict[object, Toolchain | None] = {}
        self._runners = {}

    def runner_for(self, compiled: _Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Runner | None:
        if not (known := self._runners.get(key := (compiled.key(), device_of((*args, *kwargs.values()))))):
            with self.lock, self.host.unrecorded():
                device = compiled.device(args, kwargs)
                known = self._runners.get(key) or (self._new_runner(compiled, device), set())
                self._runners[key] = known
        known[1].add(id(compiled.owner))
        return known[0]

    def _new_runner(self, compiled: _Compiled, device: torch.device) -> Runner | None:
        if self.is_held_off:
            return None
        given = {name: value for name, value in compiled.settings.items() if name != "name"}
        backend, mode = given.pop("backend", None) or "inductor", given.pop("mode", None) or "default"
        options, inductor = given.pop("options", None) or {}, backend == "inductor"
        if (device, inductor) not in self._toolchains:
            made = self.check(device, own=False) if inductor else Toolchain(device, self, own=False)
            self._toolchains[device, inductor] = made
        if (toolchain := self._toolchains[device, inductor]) is None:
            return None
        if backend == "cudagraphs" and self.cuda_graphs_clash(device):
            return None
        dynamic = given.pop("dynamic", None)
        settings = Settings(dynamic, mode, {}, session.context(), given, compiled.caller, compiled.key()[1])
        if inductor:
            chosen = internals.mode_options(mode) | {k.replace("-", "_"): v for k, v in options.items()}
            settings = replace(settings, options=self.without_clashes(chosen, device))
        else:
            settings = replace(settings, backend=internals.backend_for(backend, mode, options, dynamic))
        others = [other for other in session.compiled[compiled.signature] if other is not compiled.owner]
        kind = blocks.Kind(compiled.name, compiled.signature, (compiled.owner, *others))
        runner = Runner(kind, settings, toolchain, self, self.traced_blocks, [])
        runner.path.step = 1
        return runner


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
    alike = session.compiled.setdefault(signature, weakref.WeakSet())
    alike.update([owner] if isinstance(owner, nn.Module) else [])
    return _Compiled(target, owner, name, signature, settings)


def _wrapped(compiled: _Compiled, torchs_own: Callable[..., Any]) -> Callable[..., Any]:
    target = compiled.target

    @functools.wraps(torchs_own)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # It is part of something else that is compiled.
            return target(*args, **kwargs)
        if not session.on:
            return torchs_own(*args, **kwargs)
        try:
            runner = session.guard(CompileShield).runner_for(compiled, args, kwargs)
        except Exception as error:
            return session.let_through(CompileShield, error, lambda: torchs_own(*args, **kwargs))
        return runner.call(target, args, kwargs) if runner else target(*args, **kwargs)

    wrapper._torchdynamo_wrapper_id = id(wrapper)  # type: ignore[attr-defined]  # so that Dynamo still unwraps it
    return wrapper
