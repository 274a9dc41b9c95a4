"""Comfy Kitchen, the kernels that come with ComfyUI: quantised layers, INT8 and sparse attention."""

from ..builds import install_torch_for_cuda_13
from ..records import certain, error, likely, warning
from ._shared import RAISED, SHIELD

_IN_KITCHEN = r"/comfy_kitchen/"
_ITS_ATTENTION = r"/comfy_kitchen/(?:\w+/)*(?:sage_attention|sol_attn|flash_attention)\.py|in sol_attn"
_NOT_ITS_OWN = "out of memory|illegal memory|launch fail(?:ure|ed: unspec)|timed out|hipblas|rocblas"
_OLD_CARD = r"gtx 10|gtx 9|tesla [kmpv]|\bv100|\bp40\b"  # CUDA 13 has dropped them.
_WARNED_ON_A_NEW_CARD = rf"^(?!.*(?:{_OLD_CARD})).*you need pytorch with cu130"

FAULTS = (
    error(
        "kitchen-attention-failed",
        "Comfy Kitchen's attention does not work for this model or GPU",
        "Under AccelGuard another attention takes its place, and the result is right. "
        "Without it, the job stops.",
        (
            SHIELD,
            "Otherwise start ComfyUI without `--use-ck-attention`, and bypass any node that chooses "
            "Kitchen's or sparse attention.",
        ),
        certain(
            *("quant_qk_per_thread_int8:", "quant_v_int8", "sage_attn:", "sage_attn failed to request"),
            *("sage_attn device query failed", "sage_sdpa", "sol_attn:", "sol_attn_chunked:"),
            line=RAISED,
            unless=_NOT_ITS_OWN,
        ),
        certain("kernel launch failed", line=r"quant_[qk]+ |sage_attn |sol_attn", unless=_NOT_ITS_OWN),
        likely("error:", frames=_ITS_ATTENTION, unless=_NOT_ITS_OWN),
    ),
    error(
        "kitchen-attention-unavailable",
        "Comfy Kitchen has no attention for this machine",
        "It needs an RTX 20 or RX 7000 card or newer, and a torch for CUDA 13.0 or a recent ROCm.",
        "Start ComfyUI without `--use-ck-attention`, and choose another attention in any node that has it.",
        certain("comfy kitchen attention is unavailable", "int8 attention requires the comfy-kitchen"),
    ),
    error(
        "kitchen-kernel-failed",
        "A kernel for this quantised model does not run on this GPU",
        "Under AccelGuard those layers are unpacked as they are used: the result is right, and slower. "
        "Without it, the job stops.",
        "Load the fp8, GGUF or 16-bit file of this model in place of the INT8, INT4 or FP4 one.",
        certain(
            " failed",
            line=rf"{RAISED}.{{0,40}}\b(?:cuda (?:chunked |packed )?int[48] [\w -]{{1,50}}"
            r"|int8 (?:tma )?gemm(?: launch)?) failed",
            unless=_NOT_ITS_OWN,
        ),
        certain("int8 gemm not supported on this gpu", "x library not found (requires cuda"),
        certain("nocapablebackenderror", "no backend can handle", line=RAISED),
        likely("error:", frames=rf"{_IN_KITCHEN}(?:backends|tensor)/.*\Z", unless=_NOT_ITS_OWN),
        follows=("kitchen-attention-failed",),
    ),
    warning(
        "kitchen-backend-disabled",
        "Kitchen's fast kernels are off, since this torch is for a CUDA before 13.0",
        "INT8, INT4 and FP4 models run several times slower than they could. Others lose little.",
        install_torch_for_cuda_13,
        certain("found quantization metadata", "using mixed precision op", setup=_WARNED_ON_A_NEW_CARD),
        certain("you need pytorch with cu130 or higher", severity="info", unless_near=_OLD_CARD),
    ),
    warning(
        "sparse-short-of-memory",
        "Sparse attention needs more VRAM than this job has left",
        "The job went on with dense attention. The result is right, and slower.",
        "Bypass the sparse attention node, or lower the resolution or the length.",
    ),
)
