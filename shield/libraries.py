"""The functions of other libraries that the shield stands in for."""

from collections.abc import Callable
from typing import Any, NamedTuple

COMPILE, SPARSE_OFFER = "compile", "sparse offer"
FIRST_STAGE, SECOND_STAGE = "first stage", "second stage"


class Library(NamedTuple):
    functions: dict[str, str]  # each with one of the names above, or the kernels that may serve its calls
    defined_in: str = ""  # Packs also import them from there. The package is always imported first.


def _flash(choice: str, defined_in: str = "") -> Library:
    return Library({"flash_attn_func": choice, "flash_attn_varlen_func": f"{choice}_varlen"}, defined_in)


SAGE = {
    "sageattn": "sageattention",
    "sageattn_varlen": "varlen",
    "sageattn_qk_int8_pv_fp16_triton": "sage2_fp16_triton",
    "sageattn_qk_int8_pv_fp16_cuda": "sage2_fp16_cuda",
    "sageattn_qk_int8_pv_fp8_cuda": "sage2_fp8_cuda",
    "sageattn_qk_int8_pv_fp8_cuda_sm90": "sage2_fp8_cuda_sm90",
}
_KITCHEN = {
    "int8_attention": "kitchen_int8",
    "prequantize_int8_attention": FIRST_STAGE,
    "int8_attention_from_prequantized": SECOND_STAGE,
    "sol_attn": "kitchen_sparse",
    "sol_attn_is_available": SPARSE_OFFER,
}
LIBRARIES = {
    "torch": Library({"compile": COMPILE}),
    "sageattention": Library(SAGE, "sageattention.core"),
    "sageattn3": Library({"sageattn3_blackwell": "sage3"}, "sageattn3.api"),
    "flash_attn": _flash("flash2", "flash_attn.flash_attn_interface"),
    "flash_attn_interface": _flash("flash3"),
    "flash_attn.cute": _flash("flash4", "flash_attn.cute.interface"),
    "xformers.ops": Library({"memory_efficient_attention": "xformers"}),
    "comfy_kitchen": Library(_KITCHEN, "comfy_kitchen.sage_attention"),
}
# They give one tensor, so in compiled code an operator can stand for them. The rest are traced as they are.
AS_OPERATORS = (*SAGE.values(), "sage3", "flash2", "flash2_varlen", "xformers", "kitchen_int8")


class FirstStage(NamedTuple):
    """What the caller gets in place of Kitchen's quantised inputs."""

    accelguard_finish: Callable[[], Any]
