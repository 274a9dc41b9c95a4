"""SageAttention: its install, and the calls that it refuses."""

from ..builds import install_sage, numbers
from ..machine import Machine
from ..messages import Message, join, say
from ..packs import without_sage
from ..records import LAYER, LIKELY, VAGUE, Fault, Sign
from ..shell import pip
from ._shared import DOES_NOT_LOAD, NO_KERNEL, RAISED, SHIELD, absent, outgrown, unloadable

_SAGE = r"sageattention|sageattn|sage attention"
_IN_SAGE = r"/(?:sageattention|sageattn3)/"
_SAGE_BINARY = rf"(?:{_SAGE})\w*/+\w*\.?[\w.-]*\.(?:so|pyd)|_qattn_sm\d|fp4(?:attn|quant)_cuda"
_OWN_FAULTS = (
    "sage-dtype",
    "sage-head-dim",
    "sage-arch-unsupported",
    "sage-abi-mismatch",
    "sage-api-mismatch",
    "shared-memory-exceeded",
    "python-headers-missing",
    "c-compiler-missing",
    "cuda-toolkit-unusable",
    "libcuda-missing",
    "ptxas-failed",
    "ptxas-too-old",
    "gpu-too-old",
    "fp8-unsupported-arch",
    "triton-dll-load",
    "triton-torch-mismatch",
    "cache-not-writable",
    "compile-cache-corrupt",
    "path-too-long",
    "vram-exhausted",
    "gpu-context-lost",
    "gpu-watchdog-timeout",
    "torch-arch-missing",
)


def _stopped_at(condition: str) -> Sign:
    """A traceback that was cut off after Sage's assert, before the error itself."""
    return Sign(", in sageattn", near=rf", in sageattn\w*\s+assert {condition}", strength=VAGUE)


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
    Fault(
        "sage-missing",
        "error",
        "SageAttention is not installed in the Python that runs ComfyUI",
        "A node or the flag `--use-sage-attention` asks for it, and fails without it.",
        _other_build,
        (
            Sign("no module named 'sageattention'", strength=LIKELY),
            Sign("no module named 'sageattn", unless="sageattn3", strength=LIKELY),
            Sign("`sageattention` package must be installed", strength=LIKELY),
            Sign("sageattention package must be installed", strength=LIKELY),
            Sign("no package metadata was found for sageattention", strength=LIKELY),
            Sign("no matching distribution found for sageattention", strength=LIKELY),
            Sign("name 'sageattn", line="is not defined", strength=VAGUE),
            *absent(r"sage[ _-]?att(?:entio)?n\w*"),
            Sign(
                "'nonetype' object is not callable",
                near=r"= sageattn\w*\(|return sageattn\w*\(",
                strength=VAGUE,
            ),
            Sign("can't import sageattention", strength=VAGUE),
            Sign("no module named sageatt", strength=LIKELY),
            Sign("satisfies the requirement sageattention", strength=LIKELY),
            Sign("'nonetype' object is not callable", line="error running sage", strength=LIKELY),
            Sign("sage attention backend", line="is not usable", strength=VAGUE),
        ),
        follows=(
            "sage-abi-mismatch",
            "sage-api-mismatch",
            "triton-missing",
            "triton-dll-load",
            "triton-torch-mismatch",
            "sage3-missing",
        ),
        optional="info",
    ),
    Fault(
        "sage3-missing",
        "error",
        "A node asks for SageAttention 3, which is a package of its own",
        "It is not part of SageAttention 1 or 2, and runs only on RTX 50 cards.",
        "On that node, choose a Sage mode without the 3, or auto.",
        (
            Sign("no module named 'sageattn3"),
            Sign("name 'sageattn3", line="is not defined"),
            Sign("'nonetype' object is not callable", near=r"(?:=|return) sageattn3?_blackwell\("),
            *(sign._replace(strength=LIKELY) for sign in absent(r"sage[ _-]?att(?:entio)?n[ _]?3\w*")),
        ),
        optional="info",
    ),
    Fault(
        "sage-abi-mismatch",
        "error",
        "This SageAttention was built for another torch, CUDA, Python or system",
        "Its compiled part does not load, so it cannot be used.",
        _other_build,
        (
            *(Sign(f"while importing {name}") for name in ("_fused", "_qattn", "fp4attn", "fp4quant")),
            *(Sign(words, line=_SAGE_BINARY) for words in DOES_NOT_LOAD),
            *(Sign(words, frames=rf"{_IN_SAGE}.*\Z", unless="triton|cuda_utils") for words in DOES_NOT_LOAD),
            Sign("can't import sageattention", line=r"dll load|\.so\b", unless="triton|cuda_utils"),
            Sign("cannot import name '_", line=rf"'_(?:fused|qattn\w*)' from .{{0,40}}(?:{_SAGE})"),
            Sign("no module named 'sageattention._"),
            Sign("no module named 'fp4"),
            Sign("is not a supported wheel on this platform", line=_SAGE),
            *unloadable(r"sageattention|sageattn3"),
            Sign("undefined symbol", line=r"\b_fused\.\S*so\b"),
            Sign("name '_fused' is not defined"),
            Sign("partially initialized module 'sageattention'", line=r"'_(?:fused|qattn)"),
            Sign("[winerror 1", line=r"winerror (?:12[67]|193|1114)\]", frames=rf"{_IN_SAGE}.*\Z"),
            # A build that fits this torch takes both of these types.
            Sign(
                "failed to dispatch data type",
                line=r"(?:transpose_pad_permute|quant_per_|_fuse_|sub_mean|qk_int8_).*type (?:bfloat16|half)",
                strength=LIKELY,
            ),
            *outgrown("sageattention|sageattn3"),
        ),
        optional="warning",
    ),
    Fault(
        "sage-api-mismatch",
        "error",
        "A node asks for something that this version of SageAttention does not have",
        "The named kernels exist only in SageAttention 2, and some nodes rely on one build's private names.",
        ("Set the node's Sage mode to auto, or install the newest SageAttention 2.", install_sage),
        (
            Sign("from 'sageatt", line="cannot import name", unless=r"name '_(?:fused|qattn)"),
            Sign("module 'sageatt", line="has no attribute"),
            Sign("no module named 'sageattention.", unless=r"sageattention\._"),
            Sign("has no attribute 'qk_int8_"),
            Sign("has no attribute 'sageattn"),
            Sign("sageattn", line=r"sageattn\w*\(\) (?:got an unexpected|got multiple|missing \d|takes \d)"),
            Sign("qk_int8_", line=r"\(\): incompatible function arguments"),
            Sign("sageattention is not new enough"),
            Sign("unsupported pv_accum_dtype"),
            Sign("'_opnamespace'", line=r"'_opnamespace' 'sageatt"),
            Sign(
                "sageattention",
                line=rf"{RAISED}.{{0,120}}(?:requires sageattention ?(?:>=|v?2|version)"
                rf"|sageattention[\w .]{{0,24}} too old)",
            ),
            Sign("expected at most", line=r"sageattention\w*::"),
        ),
        optional="warning",
    ),
    Fault(
        "sage-arch-unsupported",
        "error",
        "This SageAttention has no kernel for this GPU",
        "The GPU is one that it does not serve, or this build left that kernel out.",
        _other_build,
        (
            Sign("unsupported cuda architecture", line=r"architecture: ?sm"),
            Sign("kernel is not available", line=r"\bsm\d+ kernel"),
            Sign("name '_qattn_sm", line="is not defined"),
            Sign("only supports blackwell gpus"),
            Sign("local variable '", line=r"'[qk]_int8'", strength=LIKELY),  # No branch took this GPU.
            Sign(NO_KERNEL, frames=_IN_SAGE, strength=LIKELY),
            Sign(NO_KERNEL, line=_SAGE, strength=LIKELY),
            Sign("gpus with compute capability below 8.0 are not supported"),
            Sign("unsupported cuda architecture", near=_SAGE),
            Sign("unsupported gpu", line=r"unsupported gpu\s*$", near=_SAGE),
            Sign(
                "compute capability",
                line=rf"{RAISED}.{{0,80}}(?:{_SAGE}).{{0,80}}(?:requires|support).{{0,60}}compute cap",
            ),
            Sign("invalid device function", frames=_IN_SAGE, strength=LIKELY),
            Sign("cudaerrornokernelimagefordevice", frames=_IN_SAGE, strength=LIKELY),
            Sign("failed to initialize the tma descriptor", near=_SAGE, strength=VAGUE),
            _stopped_at(r"sm\d+_enabled"),
            Sign("tritongpuacceleratematmul", line="pipeline failed", near=_SAGE, strength=VAGUE),
            # Triton's pipeliner on RDNA4, which only Sage's kernels have been seen to trip.
            Sign("'tt.load' op operation destroyed but still has uses", strength=LIKELY),
            Sign("error: named symbol not found", frames=_IN_SAGE, strength=LIKELY),
            Sign(
                "not support",
                line=rf"{RAISED}.{{0,80}}(?:{_SAGE}).{{0,30}}not support"
                r".{0,30}(?:gpu|\bsm_?\d\d|architecture)",
                strength=LIKELY,
            ),
        ),
        follows=("torch-arch-missing", "gpu-too-old", "ptxas-too-old"),
        special=(("tt.load", without_sage),),
    ),
    Fault(
        "sage-dtype",
        "error",
        "SageAttention was given a number type that it cannot take",
        "It needs q, k and v all in fp16 or all in bf16. Where ComfyUI says that it used PyTorch attention "
        "instead, the result is right and only those calls are slower.",
        _dtype,
        (
            Sign("input tensors must be in dtype of"),
            Sign("all tensors must have the same dtype"),
            Sign(
                "must have the same dtype!",
                line=r"first input \(",
                near=rf"{_SAGE}|attn_qk_int8|_attn_fwd|qk",
            ),
            Sign("must have the same dtype!", line=r"\(b?fp?16\).{0,30}\(b?fp?16\)", strength=LIKELY),
            Sign("both operands must be same dtype", near=rf"{_SAGE}|attn_qk_int8|_attn_fwd|qk"),
            Sign("both operands must be same dtype", line=r"got b?fp?16 and b?fp?16", strength=LIKELY),
            Sign("must have dtype", near=_SAGE, line=r"tensor \w+ must have dtype"),
            Sign("must have dtype (torch::k"),
            _stopped_at(r"(?:q\.)?dtype (?:in|==)"),
            Sign(
                "failed to dispatch data type",
                near=rf"{_SAGE}|qk_int8_|quant_per_|_fuse_|_pad_permute|sub_mean",
                unless="type (?:bfloat16|half)",
            ),
            Sign("only half and bfloat16 are supported", near=_SAGE),
            Sign("attn_mask must be of dtype bool or the same dtype as q"),
            Sign("tl.dot(p", line=r"out_dtype ?= ?tl\.float16", near="compilationerror", strength=VAGUE),
            Sign("must have the same d", line=r"same (?:dtype|data type)", frames=rf"{_IN_SAGE}.*\Z"),
            Sign("must have the same d", line=r"error running sage.*same (?:dtype|data type)"),
            Sign("expected scalar type", frames=rf"{_IN_SAGE}.*\Z", strength=LIKELY),
            Sign("hs dtype", line=r"unsupported [lr]hs dtype", near=rf"{_SAGE}|attn_qk_int8"),
            # Triton shows only the call that it stopped at; the reason is in an earlier traceback.
            Sign(
                "= _attn_fwd_inner(",
                line="q_scale",
                near=r"(?:compilationerror:|!!!|attention:|message:\W*) at \d+:\d+",
                strength=VAGUE,
            ),
        ),
        follows=("gpu-too-old", "fp8-unsupported-arch", "shared-memory-exceeded"),
    ),
    Fault(
        "sage-head-dim",
        "error",
        "SageAttention cannot serve this model's head size",
        "Version 1 takes 64, 96 and 128, and no version takes more than 128. SD 1.5 and some encoders have "
        "other sizes.",
        f"{SHIELD} It pads the heads that it can and gives the rest to exact attention. If you did not "
        "ask for Sage on this model, another node pack has put it in torch's place: disable that pack.",
        (
            Sign("unsupported head_dim", line=r"head_dim:? \d"),
            Sign("unsupported head dim", line=r"head dim:? \d"),
            Sign("unsupported headdim"),
            Sign("headdim should be in"),
            Sign("head_dim should be in"),
            Sign("varlen only support head_dim"),
            Sign("only support head size 64, 128"),
            *(
                Sign(
                    words,
                    line=rf"(?:{RAISED}|error running sage).{{0,80}}{words}\w*.{{0,30}}"
                    rf"(?:must be|should be|not supported)",
                    near=_SAGE,
                    unless="flash",
                )
                for words in ("head_dim", "headdim", "head dim")
            ),
            Sign(
                "range must be a power of 2", near=rf"{_SAGE}|attn_qk_int8|quant_per_block", strength=LIKELY
            ),
            Sign(
                "assertionerror",
                line=r"assertionerror:?\s*$",
                near=r"assert head_?dim in \[64",
                strength=LIKELY,
            ),
            _stopped_at("head_?dim in"),
        ),
    ),
    Fault(
        "sage-call-failed",
        "warning",
        "SageAttention refused a call",
        "Where PyTorch attention took over, the result is right without the speed. Otherwise the job stops.",
        (SHIELD, "It repairs the calls that can be repaired.", without_sage),
        (
            Sign("error running sage attention", strength=VAGUE),
            Sign("error running sageattention3", strength=VAGUE),
            Sign(
                "sage",
                line=rf"{RAISED}.{{0,200}}(?<![/\w])(?:{_SAGE})",
                unless="warn",
                strength=LAYER,
                severity="error",
            ),
            Sign("error", line=RAISED, frames=_IN_SAGE, strength=LAYER, severity="error"),
        ),
        follows=_OWN_FAULTS,
    ),
)
