"""The functions that take the place of the libraries' own. The guards behind them load on first use."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ..runtime.swapping import ORIGINAL, unshielded
from .session import session

# By module and function: which of the dispatcher's kernels may serve its calls.
NAMES = {
    "torch": {"compile": ""},
    "sageattention": {
        "sageattn": "sageattention",
        "sageattn_varlen": "varlen",
        "sageattn_qk_int8_pv_fp16_triton": "sage2_fp16_triton",
        "sageattn_qk_int8_pv_fp16_cuda": "sage2_fp16_cuda",
        "sageattn_qk_int8_pv_fp8_cuda": "sage2_fp8_cuda",
        "sageattn_qk_int8_pv_fp8_cuda_sm90": "sage2_fp8_cuda_sm90",
    },
    "sageattn3": {"sageattn3_blackwell": "sage3"},
}
# Packs also import the functions from where they are defined. The package is always imported first.
_DEFINED_IN = {"sageattention": "sageattention.core", "sageattn3": "sageattn3.api"}
# torch also compiles for its own ends, as in `flex_attention` and `cond`.
_TORCHS_PUBLIC_WAYS = ("torch.compiler", "torch.nn.modules.module")


@contextlib.contextmanager
def on_import(module: ModuleType) -> Iterator[None]:
    yield
    wrap(module)


def wrap(package: ModuleType) -> None:
    for module, name, choice in _places(package):
        # Another copy of the pack may have come first. The later copy's nodes are used, and so is its shield.
        original = unshielded(getattr(module, name))
        wrapper = functools.wraps(original)(_sage(choice, original) if choice else _compile(original))
        setattr(wrapper, ORIGINAL, original)
        setattr(module, name, wrapper)


def unwrap(package: ModuleType) -> None:
    for module, name, _ in _places(package):
        setattr(module, name, unshielded(getattr(module, name)))


def _places(package: ModuleType) -> Iterator[tuple[Any, str, str]]:
    for module in (sys.modules.get(_DEFINED_IN.get(package.__name__, "")), package):
        names = NAMES[package.__name__].items()
        yield from ((module, name, choice) for name, choice in names if callable(getattr(module, name, None)))


def _sage(choice: str, original: Callable[..., Any]) -> Callable[..., Any]:
    import torch  # which Sage has imported

    session.originals[choice] = original
    names = tuple(inspect.signature(original).parameters)[3:]
    function: Any = None

    def wrapper(q: Any, k: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal function
        if not session.on:
            return original(q, k, v, *args, **kwargs)
        if torch.compiler.is_compiling():
            from . import sage_op  # Dynamo really runs an import, and so defines the operator.

            return sage_op.traced(choice, names, q, k, v, args, kwargs)
        if function is None:
            from .sage import function_for

            function = function_for(choice, original)
        return function.call(q, k, v, args, kwargs)

    return wrapper


def _compile(original: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(model: Any = None, **settings: Any) -> Any:
        torch = sys.modules["torch"]
        if not session.on or model is None or torch.compiler.is_compiling():
            return original(model, **settings)  # As a decorator it comes back here, with the model.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("torch.") and caller not in _TORCHS_PUBLIC_WAYS:
            return original(model, **settings)
        from .compile import shielded

        return shielded(original, model, settings)

    return wrapper
