"""SageAttention: its install, and the calls that it refuses."""

from ..builds import install_sage, numbers
from ..machine import Machine
from ..messages import Message, join, say
from ..packs import without_sage
from ..records import LIKELY, Sign, certain, error, layer, likely, vague, warning
from ..shell import pip
from ._shared import (
    BAD_BUILD,
    BAD_TRITON,
    DOES_NOT_LOAD,
    LOST_GPU,
    NO_KERNELS,
    RAISED,
    SHIELD,
    UNFIT_GPU,
    absent,
    not_listed,
    unfit,
)

_SAGE = r"sageattention|sageattn|sage attention"
_IN_SAGE = r"/(?:sageattention|sageattn3)/"
_IN_A_KERNEL = rf"{_SAGE}|_attn_fwd|qk"
_SAGE_BINARY = rf"(?:{_SAGE})\w*/+\w*\.?[\w.-]*\.(?:so|pyd)|_qattn_sm\d|fp4(?:attn|quant)_cuda"
_OWN_FAULTS = (
    "sage-dtype",
    "sage-head-dim",
    "sage-arch-unsupported",
    "sage-abi-mismatch",
    "sage-api-mismatch",
    "shared-memory-exceeded",
    "python-headers-missing",
    *BAD_BUILD,
    "ptxas-failed",
    *UNFIT_GPU,
    *BAD_TRITON,
    "compile-cache-corrupt",
    "path-too-long",
    "vram-exhausted",
    *LOST_GPU,
    "torch-arch-missing",
)


def _stopped_at(condition: str) -> Sign:
    """A traceback that was cut off after Sage's assert, before the error itself."""
    return vague(", in sageattn", near=rf", in sageattn\w*\s+assert {condition}")


def _other_build(machine: Machine) -> Message:
    install, off = install_sage(machine), without_sage(machine)
    return install if off in install or not machine.pack else join("\n", [install, off])


def _dtype(machine: Machine) -> Message:
    text = say("fix.sage-casts", shield=SHIELD)
    if (0,) < numbers(machine.sage) < (1, 0, 6):
        update = pip(machine, "install --no-deps sageattention==1.0.6")
        return say("fix.sage-dtype-old", shield=text, version=machine.sage, update=update)
    return say("fix.sage-dtype", shield=text, without_sage=without_sage(machine))


FAULTS = (
    error(
        "sage-missing",
        "SageAttention is not installed in the Python that runs ComfyUI",
        "A node or the flag `--use-sage-attention` asks for it, and fails without it.",
        _other_build,
        likely("no module named 'sageattention'", "no module named sageatt"),
        likely("no module named 'sageattn", unless="sageattn3"),
        likely("`sageattention` package must be installed", "sageattention package must be installed"),
        likely(*not_listed("sageattention")),
        vague("name 'sageattn", line="is not defined"),
        *absent(r"sage[ _-]?att(?:entio)?n\w*"),
        vague("'nonetype' object is not callable", near=r"= sageattn\w*\(|return sageattn\w*\("),
        vague("can't import sageattention"),
        likely("'nonetype' object is not callable", line="error running sage"),
        vague("sage attention backend", line="is not usable"),
        follows=("sage-abi-mismatch", "sage-api-mismatch", *BAD_TRITON, "triton-missing", "sage3-missing"),
        optional="info",
    ),
    error(
        "sage3-missing",
        "A node asks for SageAttention 3, which is a package of its own",
        "It is not part of SageAttention 1 or 2, and runs only on RTX 50 cards.",
        "On that node, choose a Sage mode without the 3, or auto.",
        certain("no module named 'sageattn3"),
        certain("name 'sageattn3", line="is not defined"),
        certain("'nonetype' object is not callable", near=r"(?:=|return) sageattn3?_blackwell\("),
        *absent(r"sage[ _-]?att(?:entio)?n[ _]?3\w*", LIKELY),
        optional="info",
    ),
    error(
        "sage-abi-mismatch",
        "This SageAttention was built for another torch, CUDA, Python or system",
        "Its compiled part does not load, so it cannot be used.",
        _other_build,
        *(certain(f"while importing {name}") for name in ("_fused", "_qattn", "fp4attn", "fp4quant")),
        certain(*DOES_NOT_LOAD, line=_SAGE_BINARY),
        certain(*DOES_NOT_LOAD, frames=rf"{_IN_SAGE}.*\Z", unless="triton|cuda_utils"),
        certain("can't import sageattention", line=r"dll load|\.so\b", unless="triton|cuda_utils"),
        certain("cannot import name '_", line=rf"'_(?:fused|qattn\w*)' from .{{0,40}}(?:{_SAGE})"),
        certain("no module named 'sageattention._", "no module named 'fp4", "name '_fused' is not defined"),
        *unfit("sageattention|sageattn3"),
        certain("undefined symbol", line=r"\b_fused\.\S*so\b"),
        certain("partially initialized module 'sageattention'", line=r"'_(?:fused|qattn)"),
        certain("[winerror 1", line=r"winerror (?:12[67]|193|1114)\]", frames=rf"{_IN_SAGE}.*\Z"),
        # A build that fits this torch takes both of these types.
        likely(
            "failed to dispatch data type",
            line=r"(?:transpose_pad_permute|quant_per_|_fuse_|sub_mean|qk_int8_).*type (?:bfloat16|half)",
        ),
        optional="warning",
    ),
    error(
        "sage-api-mismatch",
        "A node asks for something that this version of SageAttention does not have",
        "The named kernels exist only in SageAttention 2, and some nodes rely on one build's private names.",
        ("Set the node's Sage mode to auto, or install the newest SageAttention 2.", install_sage),
        certain("from 'sageatt", line="cannot import name", unless=r"name '_(?:fused|qattn)"),
        certain("module 'sageatt", line="has no attribute"),
        certain("no module named 'sageattention.", unless=r"sageattention\._"),
        certain("has no attribute 'qk_int8_", "has no attribute 'sageattn"),
        certain("sageattn", line=r"sageattn\w*\(\) (?:got an unexpected|got multiple|missing \d|takes \d)"),
        certain("qk_int8_", line=r"\(\): incompatible function arguments"),
        certain("sageattention is not new enough"),
        certain("unsupported pv_accum_dtype"),
        certain("'_opnamespace'", line=r"'_opnamespace' 'sageatt"),
        certain(
            "sageattention",
            line=rf"{RAISED}.{{0,120}}(?:requires sageattention ?(?:>=|v?2|version)"
            rf"|sageattention[\w .]{{0,24}} too old)",
        ),
        certain("expected at most", line=r"sageattention\w*::"),
        optional="warning",
    ),
    error(
        "sage-arch-unsupported",
        "This SageAttention has no kernel for this GPU",
        "The GPU is one that it does not serve, or this build left that kernel out.",
        _other_build,
        certain("unsupported cuda architecture", line=r"architecture: ?sm"),
        certain("kernel is not available", line=r"\bsm\d+ kernel"),
        certain("name '_qattn_sm", line="is not defined"),
        certain("only supports blackwell gpus", "gpus with compute capability below 8.0 are not supported"),
        likely("local variable '", line=r"'[qk]_int8'"),  # No branch took this GPU.
        likely(*NO_KERNELS, "error: named symbol not found", frames=_IN_SAGE),
        likely(*NO_KERNELS, line=_SAGE),
        certain("unsupported cuda architecture", near=_SAGE),
        certain("unsupported gpu", line=r"unsupported gpu\s*$", near=_SAGE),
        certain(
            "compute capability",
            line=rf"{RAISED}.{{0,80}}(?:{_SAGE}).{{0,80}}(?:requires|support).{{0,60}}compute cap",
        ),
        vague("failed to initialize the tma descriptor", near=_SAGE),
        _stopped_at(r"sm\d+_enabled"),
        vague("tritongpuacceleratematmul", line="pipeline failed", near=_SAGE),
        # Triton's pipeliner on RDNA4, which only Sage's kernels have been seen to trip.
        likely("'tt.load' op operation destroyed but still has uses"),
        likely(
            "not support",
            line=rf"{RAISED}.{{0,80}}(?:{_SAGE}).{{0,30}}not support"
            r".{0,30}(?:gpu|\bsm_?\d\d|architecture)",
        ),
        follows=("torch-arch-missing", "gpu-too-old", "ptxas-too-old"),
        special=(("tt.load", without_sage),),
    ),
    error(
        "sage-dtype",
        "SageAttention was given a number type that it cannot take",
        "It needs q, k and v all in fp16 or all in bf16. Where ComfyUI says that it used PyTorch attention "
        "instead, the result is right and only those calls are slower.",
        _dtype,
        certain("input tensors must be in dtype of"),
        certain("all tensors must have the same dtype"),
        certain("must have the same dtype!", line=r"first input \(", near=_IN_A_KERNEL),
        likely("must have the same dtype!", line=r"\(b?fp?16\).{0,30}\(b?fp?16\)"),
        certain("both operands must be same dtype", near=_IN_A_KERNEL),
        likely("both operands must be same dtype", line=r"got b?fp?16 and b?fp?16"),
        certain("must have dtype", near=_SAGE, line=r"tensor \w+ must have dtype"),
        certain("must have dtype (torch::k"),
        _stopped_at(r"(?:q\.)?dtype (?:in|==)"),
        certain(
            "failed to dispatch data type",
            near=rf"{_SAGE}|qk_int8_|quant_per_|_fuse_|_pad_permute|sub_mean",
            unless="type (?:bfloat16|half)",
        ),
        certain("only half and bfloat16 are supported", near=_SAGE),
        certain("attn_mask must be of dtype bool or the same dtype as q"),
        vague("tl.dot(p", line=r"out_dtype ?= ?tl\.float16", near="compilationerror"),
        certain("must have the same d", line=r"same (?:dtype|data type)", frames=rf"{_IN_SAGE}.*\Z"),
        certain("must have the same d", line=r"error running sage.*same (?:dtype|data type)"),
        likely("expected scalar type", frames=rf"{_IN_SAGE}.*\Z"),
        certain("hs dtype", line=r"unsupported [lr]hs dtype", near=rf"{_SAGE}|attn_qk_int8"),
        # Triton shows only the call that it stopped at; the reason is in an earlier traceback.
        vague(
            "= _attn_fwd_inner(",
            line="q_scale",
            near=r"(?:compilationerror:|!!!|attention:|message:\W*) at \d+:\d+",
        ),
        follows=("gpu-too-old", "fp8-unsupported-arch", "shared-memory-exceeded"),
    ),
    error(
        "sage-head-dim",
        "SageAttention cannot serve this model's head size",
        "Version 1 takes 64, 96 and 128, and no version takes more than 128. SD 1.5 and some encoders have "
        "other sizes.",
        f"{SHIELD} It pads the heads that it can and gives the rest to exact attention. If you did not "
        "ask for Sage on this model, another node pack has put it in torch's place: disable that pack.",
        certain("unsupported head", line=r"unsupported head(?:dim|[_ ]dim:? \d)"),
        certain("headdim should be in", "head_dim should be in"),
        certain("varlen only support head_dim"),
        certain("only support head size 64, 128"),
        certain(
            *("head_dim", "headdim", "head dim"),
            line=rf"(?:{RAISED}|error running sage).{{0,80}}head[_ ]?dim\w*.{{0,30}}"
            r"(?:must be|should be|not supported)",
            near=_SAGE,
            unless="flash",
        ),
        likely("range must be a power of 2", near=rf"{_SAGE}|attn_qk_int8|quant_per_block"),
        likely("assertionerror", line=r"assertionerror:?\s*$", near=r"assert head_?dim in \[64"),
        _stopped_at("head_?dim in"),
    ),
    warning(
        "sage-call-failed",
        "SageAttention refused a call",
        "Where PyTorch attention took over, the result is right without the speed. Otherwise the job stops.",
        (SHIELD, "It repairs the calls that can be repaired.", without_sage),
        vague("error running sage attention", "error running sageattention3"),
        layer("sage", line=rf"{RAISED}.{{0,200}}(?<![/\w])(?:{_SAGE})", unless="warn", severity="error"),
        layer("error", line=RAISED, frames=_IN_SAGE, severity="error"),
        follows=_OWN_FAULTS,
    ),
)
