"""Apple's, Intel's and AMD's GPUs, and nodes that assume NVIDIA's."""

from ..advice import saying, start_with
from ..packs import update
from ..records import certain, error, layer, likely, vague
from ._shared import BUILT_WITHOUT_CUDA, IN_A_JOB, NO_CUDA, OTHER_GPU, RAISED, SAFER_VAE

_NEEDS_CUDA = ("torch not compiled with cuda enabled", *BUILT_WITHOUT_CUDA)
_ASKS_FOR_CUDA = (
    *NO_CUDA,
    *("found no nvidia driver", "requires cuda", "expected a cuda device", "must be on cuda"),
    "only available for gpu",
    *("cuda is required", "cuda_home", "from the 'cuda' backend", "must be a cuda tensor"),
)
_MPS_LACKS = (
    r"not (?:currently |yet )?(?:support|implement|available|allowed)|unsupported|n't support|does not have"
    r"|not been allocated|invalid type|cannot convert|must be|too large|only support"
)


FAULTS = (
    error(
        "node-needs-cuda",
        "A node asks for CUDA, and ComfyUI is not running on an NVIDIA GPU",
        "That node fails. The rest of ComfyUI works.",
        saying("fix.needs-cuda", update=update),
        certain(*_NEEDS_CUDA, near=IN_A_JOB, unless="warning", unless_near=r"\d\+cpu|nvidia"),
        certain(*_NEEDS_CUDA, near=OTHER_GPU, unless="warning"),
        certain(*_NEEDS_CUDA, setup=OTHER_GPU, unless="warning"),
        certain(*_ASKS_FOR_CUDA, line=RAISED, near=OTHER_GPU),
        certain(*_ASKS_FOR_CUDA, line=RAISED, setup=OTHER_GPU),
        layer(
            "cuda", line=r"must be (?:on )?(?:a )?cuda device|required: gpu :: nvidia|expects? a cuda device"
        ),
        layer(
            "compiled without gpu support",
            near=r"'nonetype' object has no attribute 'c|not defined",
            severity="error",
        ),
        certain("expected a cuda device", line=r"got:? (?:mps|xpu|privateuse)"),
    ),
    error(
        "mps-unsupported",
        "Apple's GPU lacks a number type, a size or an operation that was asked for",
        "The node fails on the GPU. Another precision, a smaller size or the CPU can run it.",
        "Choose an fp16, bf16 or GGUF model in place of an fp8 one, and fp16 or fp32 where a node has a "
        f"precision setting. Update macOS, since bf16 needs version 14. {SAFER_VAE}",
        likely(
            "mps",
            line=rf"\bmps\b(?![/.]\w).{{0,120}}(?:{_MPS_LACKS})|(?:{_MPS_LACKS}).{{0,120}}\bmps\b(?![/.]\w)",
            unless=r"warn|fall ?back to|out of memory",
        ),
        certain("not currently implemented for the mps device"),
        certain("mpsndarray", "mpsgraph", "metalperformanceshaders", line=r"assert|error"),
        likely("failed assertion `", near=r"compute function|\bmtl|metal|\bmps"),
        certain("'mps.", line=r"error: 'mps\.\w+' op"),
        likely("scalartype float8", line="unsupported|undefined", near=OTHER_GPU),
        layer("not implemented for '", line="'(?:half|bfloat16|float8)", near=r"\bmps\b", severity="error"),
        vague("mps", line=r"\bmps\w* (?:does not|doesn't|cannot|can't)", unless="warn"),
        likely("undefined type float8"),
        layer(
            "mps", line=rf"{RAISED}.*\b(?:mps(?:\w+type)?|metal)\b", unless="same device|should be the same"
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
    error(
        "xpu-driver-failure",
        "Intel's GPU driver or its libraries failed",
        "The job stops, and the GPU may not work again until ComfyUI is restarted.",
        "Restart ComfyUI, and lower the resolution. Install Intel's newest graphics driver. If this began "
        f"with a driver update, go back to the one before. {SAFER_VAE}",
        certain("level_zero backend failed", unless="out_of_(?:device|host)_memory"),
        likely(
            "ur_result_error",
            "ze_result_error",
            "pi_error_",
            "native api failed",
            unless=r"out_of_(?:device|host)_memory",
        ),
        likely("runtimeerror: ur error", "required aspect fp64"),
        vague("could not ", line=r"could not (?:create|execute|make) an? (?:primitive|engine|memory)"),
        likely("the program was built for", line=r"for \d+ devices"),
        layer("error", line=rf"{RAISED}.*\b(?:sycl|onednn|dpcpp|xpu|level.zero|opencl backend)\b"),
        layer("error: ", line=RAISED, frames=r"/(?:intel_extension_for_pytorch|torch/xpu)/.*\Z"),
        follows=("vram-exhausted",),
    ),
    error(
        "rocm-failure",
        "One of AMD's ROCm libraries failed",
        "The job stops. Another kernel or precision often works.",
        (
            "Choose fp16 or bf16 in place of fp8. If the error stays, install the AMD driver that goes with "
            "this torch.",
            start_with("--use-split-cross-attention"),
        ),
        layer(
            "hipblas_status_",
            "rocblas_status_",
            "hsa_status_error",
            "hip error: ",
            "rocblaslt error",
            unless=r"success|warning|alloc_failed",
        ),
        layer("error", line=rf"{RAISED}.*\b(?:hipblas|rocblas|hiprtc|rocsolver|hipfft|aotriton)"),
        layer("error: hipblas_status_"),
        layer("cublas_status_", "cudnn_status_", near="zluda", line="error"),
        layer("cuda error: operation not supported", near="zluda"),
    ),
    error(
        "convolution-failed",
        "A convolution failed",
        "VAEs are made of them, so encoding or decoding may fail, or end ComfyUI.",
        SAFER_VAE,
        vague(
            "unable to find an engine to execute this computation", "unable to find a valid cudnn algorithm"
        ),
        layer(
            "cudnn error: cudnn_status_",
            unless="warning|alloc_failed",
            unless_near="zluda|scaled_dot_product",
        ),
        follows=("vram-exhausted", "gpu-context-lost"),
    ),
)
