"""SageAttention, flash-attn and xformers, and the NaN that a kernel can leave behind."""

from ..builds import WITHOUT_SAGE, install_sage, numbers
from ..machine import Machine
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import pip

_SAGE = r"sageattention|sageattn|sage attention"
_IN_SAGE = r"/(?:sageattention|sageattn3)/"
_SAGE_BINARY = rf"(?:{_SAGE})\w*/+\w*\.?[\w.-]*\.(?:so|pyd)|_qattn_sm\d|fp4(?:attn|quant)_cuda"
_DOES_NOT_LOAD = (
    "undefined symbol",
    "' not found (required by",
    "cannot open shared object file",
    "dll load failed",
    "could not be located in the dynamic link library",
)
_NO_KERNEL = "no kernel image is available"
_GUARD = "Put the AccelGuard Attention node on the model in place of other attention nodes and flags"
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


def _dtype(machine: Machine) -> str:
    text = f"{_GUARD}: it casts the inputs to one type that the kernel takes."
    if (0,) < numbers(machine.sage) < (1, 0, 6):
        update = pip(machine, "install --no-deps sageattention==1.0.6")
        return f"{text} SageAttention {machine.sage} also needs updating. {update}"
    return f"{text} Without it, set the model's precision to fp16 or bf16, or its attention to sdpa."


FAULTS = (
    Fault(
        "sage-missing",
        "error",
        "SageAttention is not installed in the Python that runs ComfyUI",
        "A node or the flag `--use-sage-attention` asks for it, and fails without it.",
        install_sage,
        (
            Sign("no module named 'sageattention'", strength=LIKELY),
            Sign("no module named 'sageattn", strength=LIKELY),
            Sign("`sageattention` package must be installed", strength=LIKELY),
            Sign("sageattention package must be installed", strength=LIKELY),
            Sign("no package metadata was found for sageattention", strength=LIKELY),
            Sign("no matching distribution found for sageattention", strength=LIKELY),
            Sign("name 'sageattn", line="is not defined", strength=VAGUE),
            *(
                Sign(
                    words,
                    line=rf"(?:error:|!!!).{{0,80}}(?:{_SAGE})\S* (?:package |module )?(?:is )?{words}",
                    strength=VAGUE,
                )
                for words in ("not installed", "not available", "not found")
            ),
            Sign(
                "'nonetype' object is not callable",
                near=r"= sageattn\w*\(|return sageattn\w*\(",
                strength=VAGUE,
            ),
            Sign("can't import sageattention", strength=VAGUE),
        ),
        follows=(
            "sage-abi-mismatch",
            "sage-api-mismatch",
            "triton-missing",
            "triton-dll-load",
            "triton-torch-mismatch",
        ),
        optional="info",
    ),
    Fault(
        "sage-abi-mismatch",
        "error",
        "This SageAttention was built for another torch, CUDA, Python or system",
        "Its compiled part does not load, so it cannot be used.",
        install_sage,
        (
            *(Sign(f"while importing {name}") for name in ("_fused", "_qattn", "fp4attn", "fp4quant")),
            *(Sign(words, line=_SAGE_BINARY) for words in _DOES_NOT_LOAD),
            *(Sign(words, frames=rf"{_IN_SAGE}.*\Z", unless="triton|cuda_utils") for words in _DOES_NOT_LOAD),
            Sign("can't import sageattention", line=r"dll load|\.so\b", unless="triton|cuda_utils"),
            Sign("cannot import name '_", line=rf"'_(?:fused|qattn\w*)' from .{{0,40}}(?:{_SAGE})"),
            Sign("no module named 'sageattention._"),
            Sign("no module named 'fp4"),
            Sign("is not a supported wheel on this platform", line=_SAGE),
        ),
        optional="warning",
    ),
    Fault(
        "sage-api-mismatch",
        "error",
        "A node asks for something that this version of SageAttention does not have",
        "The named kernels exist only in SageAttention 2, and some nodes rely on one build's private names.",
        lambda machine: (
            "Set the node's Sage mode to auto, or install the newest SageAttention 2. "
            f"{install_sage(machine)}"
        ),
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
        ),
        optional="warning",
    ),
    Fault(
        "sage-arch-unsupported",
        "error",
        "This SageAttention has no kernel for this GPU",
        "The GPU is one that it does not serve, or this build left that kernel out.",
        install_sage,
        (
            Sign("unsupported cuda architecture", line=r"architecture: ?sm"),
            Sign("kernel is not available", line=r"\bsm\d+ kernel"),
            Sign("name '_qattn_sm", line="is not defined"),
            Sign("only supports blackwell gpus"),
            Sign(_NO_KERNEL, frames=_IN_SAGE, strength=LIKELY),
            Sign(_NO_KERNEL, line=_SAGE, strength=LIKELY),
            Sign("gpus with compute capability below 8.0 are not supported"),
        ),
        follows=("torch-arch-missing",),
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
            Sign("failed to dispatch data type", near=_SAGE),
            Sign("only half and bfloat16 are supported", near=_SAGE),
            Sign("attn_mask must be of dtype bool or the same dtype as q"),
            Sign("tl.dot(p", line=r"out_dtype ?= ?tl\.float16", near="compilationerror", strength=VAGUE),
        ),
        follows=("gpu-too-old", "fp8-unsupported-arch", "shared-memory-exceeded"),
    ),
    Fault(
        "sage-head-dim",
        "error",
        "SageAttention cannot serve this model's head size",
        "Version 1 takes 64, 96 and 128, and no version takes more than 128. SD 1.5 and some encoders have "
        "other sizes.",
        f"{_GUARD}: it pads the heads that it can and gives the rest to exact attention. If you did not ask "
        "for Sage on this model, another node pack has put it in torch's place: disable that pack.",
        (
            Sign("unsupported head_dim", line=r"head_dim:? \d"),
            Sign("unsupported head dim", line=r"head dim:? \d"),
            Sign("unsupported headdim"),
            Sign("headdim should be in"),
            Sign("head_dim should be in"),
            Sign("varlen only support head_dim"),
            Sign("only support head size 64, 128"),
        ),
    ),
    Fault(
        "sage-call-failed",
        "warning",
        "SageAttention refused a call",
        "ComfyUI used PyTorch attention for it. The result is right, without the speed.",
        f"{_GUARD}: it repairs the calls that can be repaired. Otherwise: {WITHOUT_SAGE}",
        (
            Sign("error running sage attention", strength=VAGUE),
            Sign("error running sageattention3", strength=VAGUE),
        ),
        follows=_OWN_FAULTS,
    ),
    Fault(
        "flash-attn-mismatch",
        "error",
        "flash-attn does not fit this torch or this GPU",
        "Whatever imports it fails, even node packs that could do without it.",
        lambda machine: (
            "Remove it, start ComfyUI without `--use-flash-attention`, and set attention options to sdpa. "
            + pip(machine, "uninstall -y flash-attn")
        ),
        (
            Sign("while importing flash_attn"),
            *(Sign(words, line=r"flash_attn\w*(?:\.|/+_c)") for words in _DOES_NOT_LOAD[:3]),
            *(
                Sign(words, frames=r"/flash_attn\w*/.*\Z", unless="triton|cuda_utils")
                for words in _DOES_NOT_LOAD
            ),
            Sign("no module named 'flash_attn_", line=r"_cuda'"),
            Sign("flashattention only support", line=r"ampere|turing|hopper|gpus"),
            Sign("requires flash-attention version"),
            Sign("from 'flash_attn", line="cannot import name"),
            Sign("module 'flash_attn", line="has no attribute"),
            Sign("module 'torch", line="has no attribute", frames=r"/flash_attn\w*/.*\Z"),
            Sign("dynamic link library", near=r"link library\s+\S.{0,300}flash_attn"),
            Sign("flashattention does not support", line=r"gpu|turing|sm"),
            Sign(_NO_KERNEL, frames=r"/flash_attn\w*/", strength=LIKELY),
            Sign("cuda error (", line=r"flash[-_]att", unless="xformers", strength=LIKELY),
            Sign("is not a supported wheel on this platform", line="flash_attn"),
        ),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    Fault(
        "flash-attn-missing",
        "error",
        "A node or a flag asks for flash-attn, which is not installed",
        "It fails, although PyTorch's own attention is about as fast.",
        "Set the node's attention option to sdpa, and start ComfyUI without `--use-flash-attention`.",
        (
            Sign("no module named 'flash_attn'"),
            Sign("`flash-attn` package must be installed"),
            Sign("the package flash_attn seems to be not installed"),
        ),
        optional="info",
    ),
    Fault(
        "xformers-mismatch",
        "error",
        "xformers does not fit this torch or this GPU",
        "ComfyUI prefers xformers whenever it is installed, and then fails in attention.",
        lambda machine: (
            "Remove it; ComfyUI then uses PyTorch's attention, which is as fast. "
            + pip(machine, "uninstall -y xformers")
        ),
        (
            Sign("no operator found for", line="memory_efficient_attention"),
            Sign("xformers wasn't build with cuda support"),
            Sign("xformers can't load c++/cuda extensions", severity="warning"),
            Sign("need to compile c++ extensions to", near="xformers", severity="warning"),
            Sign("no such operator xformers::"),
            Sign("dynamic link library", near=r"link library\s+\S.{0,300}xformers"),
            Sign("module 'torch", line="has no attribute", frames=r"/xformers/.*\Z"),
            Sign("xformers is not installed correctly"),
            Sign("cuda error (", line="xformers"),
            Sign("fatal: kernel `fmha_", near="xformers", strength=LIKELY),
            Sign(_NO_KERNEL, frames="/xformers/", strength=LIKELY),
            *(
                Sign(words, line=r"xformers/+[\w/]*_c\w*\.|importing _c_flashattention")
                for words in _DOES_NOT_LOAD
            ),
            *(Sign(words, frames=r"/xformers/.*\Z", unless="triton|flash_attn_") for words in _DOES_NOT_LOAD),
            Sign("requires torch==", line=r"xformers \S+ requires torch==", severity="warning"),
            Sign("this version of xformers has a major bug", severity="warning"),
        ),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    Fault(
        "nan-output",
        "warning",
        "The result holds values that are not numbers (NaN)",
        "The picture or video is black or broken. A low-precision attention kernel or an fp16 VAE is the "
        "usual cause.",
        lambda machine: (
            "Start ComfyUI with `--fp32-vae`, and without the variable COMFYUI_ENABLE_MIOPEN."
            if machine.gpu_vendor == "amd"
            else f"{_GUARD}: it checks the kernel and redoes what fails. If the picture is still black, run "
            "the model in bf16 and start ComfyUI with `--fp32-vae`."
        ),
        (
            Sign("invalid value encountered in cast", unless=r"triton/+runtime/+interpreter"),
            Sign("a tensor with all nans was produced", severity="error"),
            Sign("a tensor with nans was produced", severity="error"),
            Sign("input contains (near) nan", severity="error"),
            Sign(
                "detected in",
                line=r"\bnans?(?: or inf)?(?: values?)? detected in (?:the )?(?:latent|output|vae|sampl)",
            ),
            Sign("nansexception", severity="error"),
        ),
    ),
)
