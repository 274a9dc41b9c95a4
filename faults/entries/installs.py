"""torch against the GPU, the driver and its companions."""

from ..builds import DRIVERS, install_companions, install_torch, sm
from ..machine import Machine
from ..messages import Message, join, say
from ..records import LAYER, LIKELY, VAGUE, Fault, Sign
from ._shared import CHECK, DOES_NOT_LOAD, RAISED, outgrown, unloadable

_COMPANION = r"torch(?:vision|audio)"


def _driver(machine: Machine) -> Message:
    where = say("driver.not-in-wsl") if machine.wsl else ""
    if 0 < sm(machine) < 75:
        return join(
            " ",
            [say("driver.last", address=DRIVERS), where, say("driver.no-cuda-13"), install_torch(machine)],
        )
    card = machine.gpu_name or say("driver.your-card")
    return join(" ", [say("driver.newest", card=card, address=DRIVERS), where])


def _gpu_build(machine: Machine) -> Message:
    if machine.system == "macos":
        return say("fix.mac-has-no-cuda")
    return install_torch(machine)


def _no_gpu(machine: Machine) -> Message:
    if machine.gpu_vendor in ("amd", "intel") and "+cu" in machine.torch and not machine.bridge:
        return say("fix.torch-is-for-nvidia", install_torch=install_torch(machine))
    return say("fix.no-gpu", check=CHECK)


def _runtime_then_torch(machine: Machine) -> Message:
    runtime = say("fix.vc-runtime") if machine.system == "windows" else ""
    return join(" ", [runtime, install_torch(machine)])


FAULTS = (
    Fault(
        "torch-arch-missing",
        "error",
        "This build of torch has no kernels for this GPU",
        "The GPU is too new or too old for the build, so nothing runs on it. A new driver does not help.",
        install_torch,
        (
            Sign("is not compatible with the current pytorch installation", severity="error"),
            Sign("cuda capability supported by this version of pytorch", severity="error"),
            Sign("pytorch no longer supports this gpu", severity="error"),
            Sign("ccs this version of pytorch was built for", severity="error"),
            Sign("does not include kernels for this gpu", severity="error"),
            Sign("no published pytorch cuda builds", severity="error"),
            Sign("which is of compute capability (cc)", severity="error"),
            Sign("which is of cuda capability", line="found gpu", severity="error"),
            Sign("no kernel image is available", strength=VAGUE),
            Sign("cudaerrornokernelimagefordevice", strength=VAGUE),
            Sign("hip error: invalid device function", strength=LIKELY),
            Sign("hiperrornobinaryforgpu", strength=LIKELY),
            Sign("hiperrorinvaliddevicefunction", strength=LIKELY),
            Sign("hip error: device kernel image is invalid", strength=LIKELY),
            Sign("cannot read", line=r"rocblas error.{0,400}tensilelibrary", strength=LIKELY),
            Sign("cublas_status_arch_mismatch", strength=VAGUE),
            Sign("cuda error: invalid device function", strength=VAGUE),
            Sign("hiperrorinvalidimage", strength=VAGUE),
            Sign("was built for sm", line="fatal", strength=VAGUE),
            Sign("current pytorch install supports cuda capabilities", severity="error"),
            Sign("is not compatible with devices with sm"),
            Sign("no kernel image", line=r"kernel image (?:available|for|found)", strength=VAGUE),
            Sign("cuda_error_no_binary_for_gpu", strength=VAGUE),
            Sign("cudnn_status_arch_mismatch", strength=VAGUE),
            Sign("invalid value for --gpu-architecture", line="nvrtc", strength=LIKELY),
            Sign("unable to find code object for all current devices", strength=LIKELY),
            Sign("could not initialize tensile", strength=LIKELY),
            Sign("hiperrorinvalidkernelfile", strength=VAGUE),
            Sign("no compatible code objects found", strength=LIKELY),
            Sign("is not supported by this pytorch build", severity="error"),
            *(
                Sign(f"hsa_status_error_{name}", strength=LIKELY)
                for name in ("invalid_isa", "invalid_code_object")
            ),
            Sign("tensilelibrary", line=r"rocblas error: could not load", strength=LIKELY),
        ),
        follows=(
            "sage-arch-unsupported",
            "xformers-mismatch",
            "flash-attn-mismatch",
            "extension-abi-mismatch",
        ),
    ),
    Fault(
        "torch-cpu-build",
        "error",
        "This torch is a CPU-only build",
        "It cannot use the GPU. Installing a node pack often replaces the GPU build with this one.",
        _gpu_build,
        (
            Sign(
                "torch not compiled with",
                line=r"with (?:cuda|xpu|rocm) enabled",
                unless="warning",
                strength=LIKELY,
            ),
            Sign("pytorch is not linked with support for cuda devices", strength=LIKELY),
            Sign("cannot initialize cuda without aten_cuda library", strength=LIKELY),
            Sign("module 'torch._c' has no attribute '_cuda_", strength=LIKELY),
            Sign("pytorch was compiled without cuda support", strength=LIKELY),
            Sign("from the 'cuda' backend", line=r"could not run 'aten::empty"),
            *(
                Sign(words, near=r"torch[^\n]{0,30}\d\+cpu")
                for words in ("torch.cuda.is_available() is false", "torch is not able to use gpu")
            ),
            *(
                Sign(words, line=RAISED, setup=r"\d\+cpu")
                for words in (
                    "cuda is not available",
                    "cuda not available",
                    "no cuda gpus",
                    "is_available() is false",
                )
            ),
        ),
        follows=("node-needs-cuda",),
    ),
    Fault(
        "torch-family-mismatch",
        "error",
        "torchvision or torchaudio does not fit this torch",
        "They must come from the same release and the same index as torch. ComfyUI or its audio nodes fail "
        "to start.",
        install_companions,
        (
            Sign("no such operator torchvision::"),
            Sign("could not run 'torchvision::"),
            Sign("couldn't load custom c++ ops"),
            Sign("were compiled with different cuda", line=_COMPANION),
            Sign("partially initialized module 'torchvision'", line="'extension'"),
            Sign("could not load this library", line=_COMPANION),
            Sign("undefined symbol", line=rf"{_COMPANION}\S*\.so", unless="image python extension"),
            Sign("libtorchaudio", line=r"could not find module|error loading|cannot open|entry point"),
            Sign("_torchaudio", line=r"could not find module|dll load failed|entry point"),
            *(
                Sign(words, frames=rf"/{_COMPANION}/(?:_extension|extension)")
                for words in ("[winerror 12", "cannot open shared object file")
            ),
            Sign("requires torch==", line=rf"{_COMPANION} \S+ requires torch==", severity="warning"),
            Sign("is incompatible with torch==", line=_COMPANION, severity="warning"),
            Sign(
                "failed to load image python extension",
                line=r"undefined symbol|winerror 127",
                severity="warning",
            ),
            Sign("dynamic link library", near=rf"link library\s+\S.{{0,300}}{_COMPANION}"),
            *outgrown(_COMPANION),
            *unloadable(_COMPANION),
            *(
                Sign(
                    f"{name}::",
                    line=r"::\w+'? (?:does not exist|not found)"
                    r"|(?:not find|no such|unknown)[a-z ]{1,20}:? '?torch",
                )
                for name in ("torchvision", "torchaudio")
            ),
            Sign("partially initialized module 'torchaudio'", line="'lib'"),
            Sign("'_opnamespace'", line=rf"'_opnamespace' '{_COMPANION}'"),
            *(
                Sign(words, frames=rf"/{_COMPANION}/(?:_extension|extension|_internally)")
                for words in ("could not find module", "undefined symbol", "dll load failed")
            ),
            Sign("depends on torch==", line=rf"{_COMPANION} \S+ depends", near="conflict"),
            *(
                Sign(
                    words,
                    frames=rf"/{_COMPANION}/.*\Z",
                    unless=r"libav|ffmpeg|libsox|torchcodec|_imaging|image python ext",
                    strength=LIKELY,
                )
                for words in DOES_NOT_LOAD
            ),
            Sign("symbol not found: _", line=r"_(?:aoti_)?torch_", near=_COMPANION),
            # Only a library built for another torch asks for a part of torch that is not there.
            Sign(
                "cannot open shared object file",
                line=r"oserror: lib(?:torch|c10)\w*\.so",
                unless_near=r"flash_attn|xformers|sageatt|torchcodec|torch_(?:scatter"
                r"|sparse|cluster)|/torch/__init__",
                strength=VAGUE,
            ),
            Sign("has requirement torch==", line=rf"{_COMPANION} \S+ has requirement", severity="warning"),
            # torchvision is the first library to call this, as it is imported.
            Sign(
                "'torch.library' has no attribute 'register_fake'",
                unless_near=r"site-packages|custom_nodes",
                strength=VAGUE,
            ),
        ),
    ),
    Fault(
        "torch-dll-load",
        "error",
        "torch's own libraries do not load",
        "torch cannot be imported, so ComfyUI cannot start.",
        _runtime_then_torch,
        (
            Sign("error loading", line=r"winerror (?:12[67]|1114|182|193)\].*torch/+lib/", strength=LIKELY),
            Sign(
                "error loading",
                line=r"winerror.*(?:fbgemm|c10\w*|shm|caffe2\w*|torch_\w+)\.dll",
                strength=VAGUE,
            ),
            Sign("undefined symbol", line=r"/torch/lib/\S+: undefined", strength=LIKELY),
            Sign("cannot open shared object file", frames=r"/torch/__init__\.py in \S+\Z", strength=LIKELY),
            Sign(
                "dll load failed",
                near=r"from torch\._c import \*[^\n]*\s+[\^~\s]*importerror",
                strength=LIKELY,
            ),
        ),
        follows=("torch-family-mismatch", "libcuda-missing"),
    ),
    Fault(
        "driver-too-old",
        "error",
        "The NVIDIA driver is too old for this build of torch",
        "torch cannot use the GPU, or cannot load newly compiled kernels.",
        _driver,
        (
            Sign("nvidia driver on your system is too old", severity="error"),
            Sign("driver version is insufficient for"),
            Sign("cudaerrorinsufficientdriver"),
            Sign("compiled with an unsupported toolchain"),
            Sign("cudaerrorunsupportedptxversion"),
            Sign("cuda_error_unsupported_ptx_version"),
            Sign("api call is not supported in the installed cuda driver"),
            Sign("forward compatibility was attempted on non supported hw", severity="error"),
            Sign("unsupported display driver / cuda driver combination", severity="error"),
            Sign("unsatisfied condition: cuda>="),
            Sign("cudaerrornotsupported", line=r"cudagetdevicecount|older driver", severity="error"),
            Sign("device kernel image is invalid", unless=r"\bhip", strength=LIKELY),
            Sign(
                "undefined symbol: cu",
                line=r"cuda_utils|__triton_launcher",
                unless=r"cu(?:modulegetfunction|launchkernel)\b",
            ),
            Sign("driver is too old", line=r"nvidia|cuda|gpu"),
            Sign("requires a newer", line=r"newer (?:nvidia |cuda )driver"),
            Sign("cudaerrorcallrequiresnewerdriver"),
            Sign("cudaerrorsystemdrivermismatch"),
            Sign("insufficient driver", line="cuda|nvidia"),
            Sign("cudnn_status_insufficient_driver"),
            Sign("cutensormapencode", line=r"undefined symbol|failed to retrieve|could not be located"),
            Sign("cuda_error_invalid_image", strength=VAGUE),
            Sign("a ptx jit compilation failed", strength=VAGUE),
            Sign(
                "driver",
                line=rf"{RAISED}.{{0,120}}(?:nvidia|cuda) driver.{{0,40}} (?:older than|too old|outdated)",
                strength=VAGUE,
            ),
        ),
    ),
    Fault(
        "gpu-not-found",
        "error",
        "torch or Triton finds no GPU",
        "The driver is missing or not running, or the GPU is hidden from this process.",
        _no_gpu,
        (
            Sign("found no nvidia driver on your system", strength=LIKELY),
            Sign("gpus are available", line=r"no (?:cuda|hip) gpus", strength=LIKELY),
            Sign("no cuda-capable device is detected", strength=LIKELY),
            Sign("cuda driver initialization failed", strength=LIKELY),
            Sign("setting the available devices to be zero", unless="warning", strength=LIKELY),
            Sign("error", line=RAISED, frames=r"torch/cuda/__init__\.py in _lazy_init\Z", strength=LAYER),
            Sign(" 0 active drivers", strength=VAGUE),
            Sign("torch.cuda.is_available() is false", line="attempting to deserialize", strength=VAGUE),
            Sign("torch is not able to use gpu", strength=VAGUE),
            Sign("xpu device count is zero", strength=VAGUE, severity="warning"),
        ),
        follows=(
            "driver-too-old",
            "torch-cpu-build",
            "libcuda-missing",
            "torch-arch-missing",
            "node-needs-cuda",
        ),
    ),
)
