"""How each library's attention is called."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..attention.backends import pytorch
from ..attention.call import Inputs
from ..attention.dispatch import Dispatcher
from . import libraries
from .request import Function, Request
from .sage import Sage
from .session import session


class Flash(Request):
    causal, scale = "causal", "softmax_scale"
    harmless = (
        *("deterministic", "num_splits", "pack_gqa", "sm_margin"),
        *("cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k"),
    )


class Flash4(Flash):
    extras = (False,)


class Xformers(Request):
    mask, harmless = "attn_bias", ("op",)


class PyTorch(Request):
    mask, causal, harmless, heads_first = "attn_mask", "is_causal", ("enable_gqa",), True


class Sparse(Request):
    """These options only choose which keys to leave out, so dense attention can take its place."""

    harmless = ("tau", "sink_blocks", "sink_q", "topk_ratio", "tail", "token_aug", "key_order_from")


class Kitchen(Request):
    mask, heads_first = "attn_mask", True


class KitchenInTwo(Kitchen):
    """The caller drops q, k and v between the stages, and so does this."""

    def serve(self, guard: Dispatcher) -> Any:
        x = self.inputs()
        x.let_go = lambda: None
        del self.q, self.k, self.v
        out = guard.serve(x)
        if finish := x.finish:
            second_stage, x.finish = vars(self).pop("_second_stage"), None  # No circle may keep its tensors.
            return libraries.FirstStage(lambda: finish(second_stage))
        result = pytorch.exact(x) if out is None else out
        return libraries.FirstStage(lambda: result)

    def run(self, x: Inputs, overwrites_k: bool) -> Tensor:
        packed = self.function.original(x.q, x.k, x.v, **self.options)

        def second_stage() -> Tensor:
            return session.originals[libraries.SECOND_STAGE](packed)

        if not x.let_go:
            return second_stage()
        self._second_stage = second_stage
        x.release()
        return x.q


_CONVENTIONS: dict[str, type[Request]] = {
    **dict.fromkeys(("flash2", "flash2_varlen", "flash3", "flash3_varlen"), Flash),
    **dict.fromkeys(("flash4", "flash4_varlen"), Flash4),
    "xformers": Xformers,
    "pytorch_default": PyTorch,
    "kitchen_sparse": Sparse,
    "kitchen_int8": Kitchen,
    libraries.FIRST_STAGE: KitchenInTwo,
}


@functools.cache
def function(name: str, original: Callable[..., Any]) -> Function:
    choice = "kitchen_int8" if name == libraries.FIRST_STAGE else name
    return Function(choice, original, _CONVENTIONS.get(name, Sage))
