"""`guarded_compile`: the compile guard around any module."""

import functools
import inspect
import itertools
from typing import Any

import torch
from torch import nn

from ..runtime.status import Status
from .guard import CompileGuard


class GuardedModule(nn.Module):
    """Stands for `module`, also in methods such as `decode`. `module` itself stays uncompiled."""

    def __init__(self, module: nn.Module, guard: CompileGuard) -> None:
        super().__init__()
        self.module = module
        self.training = module.training
        self._guard = guard
        self._device: torch.device | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._call("forward", *args, **kwargs)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method != "forward" and not any(isinstance(x, torch.Tensor) for x in (*args, *kwargs.values())):
            return getattr(self.module, method)(*args, **kwargs)  # a setting, such as `enable_tiling`
        tensors = itertools.chain(self.module.parameters(), args, kwargs.values())
        device = next((x.device for x in tensors if isinstance(x, torch.Tensor)), torch.device("cpu"))
        with self._guard.lock:
            if device != self._device:
                self._guard.begin(device)
                self._device = device
        with self._guard.compiled(self.module, method):
            return (self.module if method == "forward" else getattr(self.module, method))(*args, **kwargs)

    def status(self) -> Status:
        return self._guard.status()

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            found = getattr(super().__getattr__("module"), name)
        if not inspect.ismethod(found):
            return found
        return functools.wraps(found)(functools.partial(self._call, name))


def guarded_compile(module: nn.Module, **options: Any) -> GuardedModule:
    """Compile the module's repeated blocks when it is first called, and run eager whatever fails.

    `options` are those of `CompileGuard`. Without `wait`, calls run uncompiled until the code is built.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"guarded_compile takes a torch.nn.Module, not {type(module).__name__}.")
    return GuardedModule(module, CompileGuard(**options))
