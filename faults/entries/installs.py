"""torch against the GPU, the driver and its companions."""

from ..advice import by_machine
from ..builds import DRIVERS, install_companions, install_torch, sm
from ..machine import Machine
from ..messages import Message, join, say
from ..packs import update
from ..records import certain, error, layer, likely, vague
from ._shared import BUILT_WITHOUT_CUDA, CHECK, DOES_NOT_LOAD, NO_CUDA, RAISED, UNFIT_KERNELS, status, unfit

_COMPANION = r"torch(?:vision|audio)"
_NOT_LOADED = "could not find module|error loading|cannot open|dll load failed|entry point"
_LOADING_COMPANION = rf"/{_COMPANION}/(?:_?extension|_internally)"


def _driver(machine: Machine) -> Message:
    where = say("driver.not-in-wsl") if machine.wsl else ""
    if 0 < sm(machine) < 75:
        last = say("driver.last", address=DRIVERS)
        return join(" ", [last, where, say("driver.no-cuda-13"), install_torch(machine)])
    card = machine.gpu_name or say("driver.your-card")
    return join(" ", [say("driver.newest", card=card, address=DRIVERS), where])


def _no_gpu(machine: Machine) -> Message:
    if machine.gpu_vendor in ("amd", "intel") and "+cu" in machine.torch and not machine.bridge:
        return say("fix.torch-is-for-nvidia", install_torch=install_torch(machine))
    return say("fix.no-gpu", check=CHECK)


FAULTS = (
    error(
        "xformers-missing",
        "A node asks for xformers, which is not installed",
        "It fails, although PyTorch's own attention is as fast.",
        (update, "If the node has an attention option, set it to sdpa."),
        certain("no module named 'xformers'", line=RAISED),
        optional="info",
    ),
    error(
        "torch-arch-missing",
        "This build of torch has no kernels for this GPU",
        "The GPU is too new or too old for the build, so nothing runs on it. A new driver does not help.",
        install_torch,
        certain("is not compatible with the current pytorch installation", severity="error"),
        certain("cuda capability supported by this version of pytorch", severity="error"),
        certain("pytorch no longer supports this gpu", severity="error"),
        certain("ccs this version of pytorch was built for", severity="error"),
        certain("does not include kernels for this gpu", severity="error"),
        certain("no published pytorch cuda builds", severity="error"),
        certain("which is of compute capability (cc)", severity="error"),
        certain("which is of cuda capability", line="found gpu", severity="error"),
        vague("no kernel image", line=r"kernel image (?:is available|available|for|found)"),
        vague(*status("no_kernel_image_for_device", "no_binary_for_gpu", "invalid_kernel_file")),
        likely("hip error: invalid device function", "hiperrorinvaliddevicefunction"),
        likely("hip error: device kernel image is invalid", "hiperrornobinaryforgpu"),
        likely("tensilelibrary", line=r"rocblas error(?:: could not load|.{0,400}cannot read)"),
        vague("_status_arch_mismatch"),
        vague("cuda error: invalid device function", "hiperrorinvalidimage"),
        vague("was built for sm", line="fatal"),
        certain("current pytorch install supports cuda capabilities", severity="error"),
        certain("is not compatible with devices with sm"),
        likely("invalid value for --gpu-architecture", line="nvrtc"),
        likely("unable to find code object for all current devices", "no compatible code objects found"),
        likely("could not initialize tensile"),
        certain("is not supported by this pytorch build", severity="error"),
        *(likely(f"hsa_status_error_{name}") for name in ("invalid_isa", "invalid_code_object")),
        follows=("sage-arch-unsupported", *UNFIT_KERNELS, "extension-abi-mismatch"),
    ),
    error(
        "torch-cpu-build",
        "This torch is a CPU-only build",
        "It cannot use the GPU. Installing a node pack often replaces the GPU build with this one.",
        by_machine(install_torch, macos=say("fix.mac-has-no-cuda")),
        likely("torch not compiled with", line=r"with (?:cuda|xpu|rocm) enabled", unless="warning"),
        likely(*BUILT_WITHOUT_CUDA),
        certain("from the 'cuda' backend", line=r"could not run 'aten::empty"),
        certain("is_available() is false", "torch is not able to use gpu", near=r"torch[^\n]{0,30}\d\+cpu"),
        certain(*NO_CUDA, line=RAISED, setup=r"\d\+cpu"),
        follows=("node-needs-cuda",),
    ),
    error(
        "torch-family-mismatch",
        "torchvision or torchaudio does not fit this torch",
        "They must come from the same release and the same index as torch. ComfyUI or its audio nodes fail "
        "to start.",
        install_companions,
        certain("could not run 'torchvision::", "couldn't load custom c++ ops"),
        certain("were compiled with different cuda", "could not load this library", line=_COMPANION),
        certain("partially initialized module 'torch", line="'torchvision'.*'extension'|'torchaudio'.*'lib'"),
        certain("undefined symbol", line=rf"{_COMPANION}\S*\.so", unless="image python extension"),
        certain("libtorchaudio", "_torchaudio", line=_NOT_LOADED),
        certain("is incompatible with torch==", line=_COMPANION, severity="warning"),
        certain(
            "failed to load image python extension", line=r"undefined symbol|winerror 127", severity="warning"
        ),
        *unfit(_COMPANION),
        certain(
            "torchvision::",
            "torchaudio::",
            line=r"::\w+'? (?:does not exist|not found)|(?:not find|no such|unknown)[a-z ]{1,20}:? '?torch",
        ),
        certain("'_opnamespace'", line=rf"'_opnamespace' '{_COMPANION}'"),
        certain(*DOES_NOT_LOAD, "[winerror 12", "could not find module", frames=_LOADING_COMPANION),
        likely(
            *DOES_NOT_LOAD,
            frames=rf"/{_COMPANION}/.*\Z",
            unless=r"libav|ffmpeg|libsox|torchcodec|_imaging|image python ext",
        ),
        certain("symbol not found: _", line=r"_(?:aoti_)?torch_", near=_COMPANION),
        # Only a library built for another torch asks for a part of torch that is not there.
        vague(
            "cannot open shared object file",
            line=r"oserror: lib(?:torch|c10)\w*\.so",
            unless_near=r"flash_attn|xformers|sageatt|torchcodec|torch_(?:scatter"
            r"|sparse|cluster)|/torch/__init__",
        ),
        # torchvision is the first library to call this, as it is imported.
        vague("'torch.library' has no attribute 'register_fake'", unless_near=r"site-packages|custom_nodes"),
    ),
    error(
        "torch-dll-load",
        "torch's own libraries do not load",
        "torch cannot be imported, so ComfyUI cannot start.",
        by_machine(install_torch, windows=(say("fix.vc-runtime"), install_torch)),
        likely("error loading", line=r"winerror (?:12[67]|1114|182|193)\].*torch/+lib/"),
        vague("error loading", line=r"winerror.*(?:fbgemm|c10\w*|shm|caffe2\w*|torch_\w+)\.dll"),
        likely("undefined symbol", line=r"/torch/lib/\S+: undefined"),
        likely("cannot open shared object file", frames=r"/torch/__init__\.py in \S+\Z"),
        likely("dll load failed", near=r"from torch\._c import \*[^\n]*\s+[\^~\s]*importerror"),
        follows=("torch-family-mismatch", "libcuda-missing"),
    ),
    error(
        "driver-too-old",
        "The NVIDIA driver is too old for this build of torch",
        "torch cannot use the GPU, or cannot load newly compiled kernels.",
        _driver,
        certain("nvidia driver on your system is too old", severity="error"),
        certain("driver version is insufficient for", "insufficient_driver", "errorinsufficientdriver"),
        certain("compiled with an unsupported toolchain", *status("unsupported_ptx_version")),
        certain("api call is not supported in the installed cuda driver"),
        certain("forward compatibility was attempted on non supported hw", severity="error"),
        certain("unsupported display driver / cuda driver combination", severity="error"),
        certain("unsatisfied condition: cuda>="),
        certain("cudaerrornotsupported", line=r"cudagetdevicecount|older driver", severity="error"),
        likely("device kernel image is invalid", unless=r"\bhip"),
        certain(
            "undefined symbol: cu",
            line=r"cuda_utils|__triton_launcher",
            unless=r"cu(?:modulegetfunction|launchkernel)\b",
        ),
        certain("driver is too old", line=r"nvidia|cuda|gpu"),
        certain("requires a newer", line=r"newer (?:nvidia |cuda )driver"),
        certain(*status("call_requires_newer_driver", "system_driver_mismatch")),
        certain("insufficient driver", line="cuda|nvidia"),
        certain("cutensormapencode", line=r"undefined symbol|failed to retrieve|could not be located"),
        vague("cuda_error_invalid_image", "a ptx jit compilation failed"),
        vague(
            "driver",
            line=rf"{RAISED}.{{0,120}}(?:nvidia|cuda) driver.{{0,40}} (?:older than|too old|outdated)",
        ),
    ),
    error(
        "gpu-not-found",
        "torch or Triton finds no GPU",
        "The driver is missing or not running, or the GPU is hidden from this process.",
        _no_gpu,
        likely("found no nvidia driver on your system"),
        likely("gpus are available", line=r"no (?:cuda|hip) gpus"),
        likely("no cuda-capable device is detected"),
        likely("cuda driver initialization failed"),
        likely("setting the available devices to be zero", unless="warning"),
        layer("error", line=RAISED, frames=r"torch/cuda/__init__\.py in _lazy_init\Z"),
        vague(" 0 active drivers", "torch is not able to use gpu"),
        vague("torch.cuda.is_available() is false", line="attempting to deserialize"),
        vague("xpu device count is zero", severity="warning"),
        follows=(
            "driver-too-old",
            "torch-cpu-build",
            "libcuda-missing",
            "torch-arch-missing",
            "node-needs-cuda",
        ),
    ),
)
