"""Apple's, Intel's and AMD's GPUs, and nodes that assume NVIDIA's."""

from ..machine import Machine
from ..messages import Message, say
from ..packs import update
from ..records import LAYER, LIKELY, VAGUE, Fault, Sign
from ._shared import IN_A_JOB, OTHER_GPU, RAISED, SAFER_VAE

_NEEDS_CUDA = (
    "torch not compiled with cuda enabled",
    "pytorch is not linked with support for cuda devices",
    "cannot initialize cuda without aten_cuda library",
    "module 'torch._c' has no attribute '_cuda_",
    "pytorch was compiled without cuda support",
)
_ASKS_FOR_CUDA = (
    *(
        "cuda is not available",
        "cuda not available",
        "no cuda gpus",
        "found no nvidia driver",
        "requires cuda",
    ),
    *("is_available() is false", "expected a cuda device", "must be on cuda", "only available for gpu"),
    *("cuda is required", "cuda_home", "from the 'cuda' backend", "must be a cuda tensor"),
)
_MPS_LACKS = (
    r"not (?:currently |yet )?(?:support|implement|available|allowed)|unsupported|n't support|does not have"
    r"|not been allocated|invalid type|cannot convert|must be|too large|only support"
)


def _needs_cuda(machine: Machine) -> Message:
    return say("fix.needs-cuda", update=update(machine))


FAULTS = (
    Fault(
        "node-needs-cuda",
        "error",
        "A node asks for CUDA, and ComfyUI is not running on an NVIDIA GPU",
        "That node fails. The rest of ComfyUI works.",
        _needs_cuda,
        (
            *(
                Sign(words, near=IN_A_JOB, unless="warning", unless_near=r"\d\+cpu|nvidia")
                for words in _NEEDS_CUDA
            ),
            *(Sign(words, near=OTHER_GPU, unless="warning") for words in _NEEDS_CUDA),
            *(Sign(words, setup=OTHER_GPU, unless="warning") for words in _NEEDS_CUDA),
            *(Sign(words, line=RAISED, near=OTHER_GPU) for words in _ASKS_FOR_CUDA),
            *(Sign(words, line=RAISED, setup=OTHER_GPU) for words in _ASKS_FOR_CUDA),
            Sign(
                "cuda",
                line=r"must be (?:on )?(?:a )?cuda device|required: gpu :: nvidia|expects? a cuda device",
                strength=LAYER,
            ),
            Sign(
                "compiled without gpu support",
                near=r"'nonetype' object has no attribute 'c|not defined",
                severity="error",
                strength=LAYER,
            ),
            Sign("expected a cuda device", line=r"got:? (?:mps|xpu|privateuse)"),
        ),
    ),
    Fault(
        "mps-unsupported",
        "error",
        "Apple's GPU lacks a number type, a size or an operation that was asked for",
        "The node fails on the GPU. Another precision, a smaller size or the CPU can run it.",
        "Choose an fp16, bf16 or GGUF model in place of an fp8 one, and fp16 or fp32 where a node has a "
        f"precision setting. Update macOS, since bf16 needs version 14. {SAFER_VAE}",
        (
            Sign(
                "mps",
                line=rf"\bmps\b(?![/.]\w).{{0,120}}(?:{_MPS_LACKS})|(?:{_MPS_LACKS}).{{0,120}}\bmps\b(?![/.]\w)",
                unless=r"warn|fall ?back to|out of memory",
                strength=LIKELY,
            ),
            Sign("not currently implemented for the mps device"),
            *(
                Sign(words, line=r"assert|error")
                for words in ("mpsndarray", "mpsgraph", "metalperformanceshaders")
            ),
            Sign("failed assertion `", near=r"compute function|\bmtl|metal|\bmps", strength=LIKELY),
            Sign("'mps.", line=r"error: 'mps\.\w+' op"),
            Sign("scalartype float8", line="unsupported|undefined", near=OTHER_GPU, strength=LIKELY),
            Sign(
                "not implemented for '",
                line="'(?:half|bfloat16|float8)",
                near=r"\bmps\b",
                strength=LAYER,
                severity="error",
            ),
            Sign("mps", line=r"\bmps\w* (?:does not|doesn't|cannot|can't)", unless="warn", strength=VAGUE),
            Sign("undefined type float8", strength=LIKELY),
            Sign(
                "mps",
                line=rf"{RAISED}.*\b(?:mps(?:\w+type)?|metal)\b",
                unless="same device|should be the same",
                strength=LAYER,
            ),
        ),
        follows=("node-needs-cuda",),
        special=(
            (
                "implemented for the MPS device",
                "Update ComfyUI and torch, which keeps gaining operations. Until then, let the CPU do this "
                "one. Start ComfyUI from a terminal in which you first ran:\n"
                "    export PYTORCH_ENABLE_MPS_FALLBACK=1",
            ),
            (r"(?i)NDArray|too large", f"Lower the resolution or the number of frames. {SAFER_VAE}"),
        ),
    ),
    Fault(
        "xpu-driver-failure",
        "error",
        "Intel's GPU driver or its libraries failed",
        "The job stops, and the GPU may not work again until ComfyUI is restarted.",
        "Restart ComfyUI, and lower the resolution. Install Intel's newest graphics driver. If this began "
        f"with a driver update, go back to the one before. {SAFER_VAE}",
        (
            Sign("level_zero backend failed", unless="out_of_(?:device|host)_memory"),
            *(
                Sign(words, unless=r"out_of_(?:device|host)_memory", strength=LIKELY)
                for words in ("ur_result_error", "ze_result_error", "pi_error_", "native api failed")
            ),
            Sign("runtimeerror: ur error", strength=LIKELY),
            Sign(
                "could not ",
                line=r"could not (?:create|execute|make) an? (?:primitive|engine|memory)",
                strength=VAGUE,
            ),
            Sign("required aspect fp64", strength=LIKELY),
            Sign("the program was built for", line=r"for \d+ devices", strength=LIKELY),
            Sign(
                "error",
                line=rf"{RAISED}.*\b(?:sycl|onednn|dpcpp|xpu|level.zero|opencl backend)\b",
                strength=LAYER,
            ),
            Sign(
                "error: ",
                line=RAISED,
                frames=r"/(?:intel_extension_for_pytorch|torch/xpu)/.*\Z",
                strength=LAYER,
            ),
        ),
        follows=("vram-exhausted",),
    ),
    Fault(
        "rocm-failure",
        "error",
        "One of AMD's ROCm libraries failed",
        "The job stops. Another kernel or precision often works.",
        "Start ComfyUI with `--use-split-cross-attention`, and choose fp16 or bf16 in place of fp8. If the "
        "error stays, install the AMD driver that goes with this torch.",
        (
            *(
                Sign(words, unless=r"success|warning|alloc_failed", strength=LAYER)
                for words in (
                    "hipblas_status_",
                    "rocblas_status_",
                    "hsa_status_error",
                    "hip error: ",
                    "rocblaslt error",
                )
            ),
            Sign(
                "error",
                line=rf"{RAISED}.*\b(?:hipblas|rocblas|hiprtc|rocsolver|hipfft|aotriton)",
                strength=LAYER,
            ),
            Sign("error: hipblas_status_", strength=LAYER),
            Sign("cublas_status_", near="zluda", line="error", strength=LAYER),
            Sign("cudnn_status_", near="zluda", line="error", strength=LAYER),
            Sign("cuda error: operation not supported", near="zluda", strength=LAYER),
        ),
    ),
    Fault(
        "convolution-failed",
        "error",
        "A convolution failed",
        "VAEs are made of them, so encoding or decoding may fail, or end ComfyUI.",
        SAFER_VAE,
        (
            Sign("unable to find an engine to execute this computation", strength=VAGUE),
            Sign("unable to find a valid cudnn algorithm", strength=VAGUE),
            Sign(
                "cudnn error: cudnn_status_",
                unless="warning|alloc_failed",
                unless_near="zluda|scaled_dot_product",
                strength=LAYER,
            ),
        ),
        follows=("vram-exhausted", "gpu-context-lost"),
    ),
)
