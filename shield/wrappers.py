"""The functions that take the place of the libraries' own. The guards behind them load on first use."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ..runtime.swapping import ORIGINAL, unshielded
from . import libraries
from .session import session

# torch also compiles for its own ends, as in `flex_attention` and `cond`.
_TORCHS_PUBLIC_WAYS = ("torch.compiler", "torch.nn.modules.module")
# KJNodes' memory-saving patches look this global up at each call. Other packs carry copies of it.
_PRIVATE_SAGE, _ITS_CARDS = "_sageattn_int8_fp8_nhd", "_cuda_archs"


@contextlib.contextmanager
def on_import(module: ModuleType) -> Iterator[None]:
    yield
    wrap(module)


def wrap(package: ModuleType) -> None:
    for module, name, kind in _places(package):
        # Another copy of the pack may have come first. The later copy's nodes are used, and so is its shield.
        session.originals[kind] = original = unshielded(getattr(module, name))
        wrapper = _SPECIAL[kind](original) if kind in _SPECIAL else _attention(kind, original)
        setattr(module, name, standing_for(original, wrapper))


def unwrap(package: ModuleType) -> None:
    for module, name, _ in _places(package):
        setattr(module, name, unshielded(getattr(module, name)))


def standing_for(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    setattr(wrapper := functools.wraps(original)(wrapper), ORIGINAL, original)
    return wrapper


def follow_packs() -> None:
    """Wrap the packs' ways to Sage's private kernels, or with the shield off unwrap them."""
    # Any other way to read a lazy module would import it.
    modules = (one for one in list(sys.modules.values()) if issubclass(type(one), ModuleType))
    for names in (object.__getattribute__(module, "__dict__") for module in modules):
        if _PRIVATE_SAGE in names and hasattr(names[_PRIVATE_SAGE], ORIGINAL) != session.on:
            original = unshielded(names[_PRIVATE_SAGE])
            has_kernels = bool(names.get(_ITS_CARDS, True))
            names[_PRIVATE_SAGE] = _private_sage(original, has_kernels) if session.on else original
            if not has_kernels:  # With None, the pack's nodes refuse to run.
                names[_ITS_CARDS] = () if session.on else None


def _places(package: ModuleType) -> Iterator[tuple[Any, str, str]]:
    library = libraries.LIBRARIES[package.__name__]
    for module in (sys.modules.get(library.defined_in), package):
        names = library.functions.items()
        yield from ((module, name, kind) for name, kind in names if callable(getattr(module, name, None)))


def _attention(kind: str, original: Callable[..., Any]) -> Callable[..., Any]:
    import torch  # which the library has imported

    names, as_operator = tuple(inspect.signature(original).parameters), kind in libraries.AS_OPERATORS
    function: Any = None

    def wrapper(q: Any = None, k: Any = None, v: Any = None, *args: Any, **kwargs: Any) -> Any:
        nonlocal function
        if v is None:  # xformers has other names for them.
            q, k, v = [kwargs.pop(name, given) for name, given in zip(names, (q, k, v), strict=False)]
        if not session.on:
            return original(q, k, v, *args, **kwargs)
        if torch.compiler.is_compiling():
            if not as_operator:
                return original(q, k, v, *args, **kwargs)
            from . import op  # Dynamo really runs an import, and so defines the operator.

            return op.traced(kind, names[3:], q, k, v, args, kwargs)
        if function is None:
            from . import conventions

            function = conventions.function(kind, original)
        return function.call(q, k, v, args, kwargs)

    return wrapper


def _private_sage(original: Callable[..., Any], has_kernels: bool) -> Callable[..., Any]:
    def wrapper(qkv: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        is_traced = has_kernels and sys.modules["torch"].compiler.is_compiling()
        if args or kwargs or is_traced or not session.on:
            return original(qkv, dtype, *args, **kwargs)
        from . import private_sage

        return private_sage.call(original, has_kernels, qkv, dtype)

    return standing_for(original, wrapper)


def _second_stage(original: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(quantized: Any) -> Any:
        finish = getattr(quantized, "accelguard_finish", None)
        return finish() if finish else original(quantized)

    return wrapper


def _sparse_offer(original: Callable[..., Any]) -> Callable[..., Any]:
    """Callers ask this before each block, and run dense attention on a no."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        offered = not session.withholds_sparse and original(*args, **kwargs)
        session.offered_sparse |= offered and session.on
        return offered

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


_SPECIAL = {
    libraries.COMPILE: _compile,
    libraries.SECOND_STAGE: _second_stage,
    libraries.SPARSE_OFFER: _sparse_offer,
}
