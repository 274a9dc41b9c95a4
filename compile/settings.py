"""How a block is to be compiled. It imports no torch, so that the node's schema can share it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

MODES = ("default", "max-autotune-no-cudagraphs", "max-autotune", "reduce-overhead")


@dataclass(frozen=True)
class Settings:
    dynamic: bool | None
    mode: str
    options: dict[str, Any]  # Inductor's
    context: str  # the patches that run inside blocks: a failure with them says nothing of a run without
    # The rest are for another pack's call to `torch.compile`.
    others: dict[str, Any] = field(default_factory=dict)  # its arguments, such as `fullgraph`
    caller: str = ""  # tells its settings from those of other calls
    has_hooks: bool = True  # else it is only for blocks with none, and Dynamo need not look at each call
    backend: Callable[..., Any] | None = None  # in place of Inductor
