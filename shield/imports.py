"""Act when a module is imported, without importing it. A module that is not installed stays absent."""

import importlib.util
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], AbstractContextManager[object]]


class _Loader:
    def __init__(self, real: Any, hook: Hook) -> None:
        self._real, self._hook = real, hook

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        with self._hook(module):
            self._real.exec_module(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class Finder:
    def __init__(self) -> None:
        self._hooks: dict[str, Hook] = {}
        self._thread = threading.local()

    def around(self, name: str, hook: Hook | None) -> None:
        """Run the module's code inside `hook(module)`. None takes the hook away."""
        self._hooks.pop(name, None)
        self._hooks.update({name: hook} if hook else {})
        sys.meta_path[:] = [self] * bool(self._hooks) + [one for one in sys.meta_path if one is not self]

    def find_spec(self, name: str, *unused: object) -> ModuleSpec | None:
        if name not in self._hooks or getattr(self._thread, "asking", False) or name in sys.modules:
            return None
        self._thread.asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._thread.asking = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._hooks[name])  # type: ignore[assignment]
        return spec


around = Finder().around
