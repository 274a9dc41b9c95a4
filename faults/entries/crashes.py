"""Memory that ran out, a GPU that was lost, and a process that died."""

from ..machine import Machine
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import run

_PINNING = r"in (?:block_swap|\w*pin_memory\w*|swap_blocks?\w*)\b"
_GPU_ERROR = r"cuda|hip|triton|error"
_SMALLER_TILES = "use the tiled VAE nodes with a small tile, or start ComfyUI with `--cpu-vae`"


def _more_ram(machine: Machine) -> str:
    smaller = (
        "use a smaller (fp8 or GGUF) model and text encoder, and start ComfyUI with `--disable-pinned-memory`"
    )
    if machine.wsl:
        return (
            "WSL gets only half of the RAM. Raise `memory=` and `swap=` under `[wsl2]` in the file "
            f".wslconfig in your Windows user folder, and restart WSL. If that is not enough, {smaller}."
        )
    if machine.system == "windows":
        return (
            'Search the Start menu for "advanced system settings". Under Performance, Advanced, Virtual '
            "memory, set a page file of 64 GB or more on a drive with room, and restart. If that is not "
            f"enough, {smaller}. With block swap, turn non_blocking off."
        )
    return (
        f"Close other programs, {smaller}. More swap space, or a container's higher memory limit, also helps."
    )


def _watchdog(machine: Machine) -> str:
    lighter = "Restart ComfyUI, and lower the resolution or the number of frames."
    if machine.system in ("linux", "macos") and not machine.wsl:
        return f"{lighter} To lift the limit, use a GPU that drives no display."
    key = "HKLM\\SYSTEM\\CurrentControlSet\\Control\\GraphicsDrivers"
    lead = "To allow 60 seconds in place of 2, open Windows' own console as an administrator and run"
    command = run(Machine(system="windows"), f"reg add {key} /v TdrDelay /t REG_DWORD /d 60 /f", lead=lead)
    return f"{lighter} {command}\nThen restart Windows."


def _crash(machine: Machine) -> str:
    if machine.gpu_vendor == "amd":
        return (
            f"If it died in a VAE or a convolution, {_SMALLER_TILES}; the AccelGuard VAE node tries such "
            "ways by itself. Otherwise update the AMD driver and torch together."
        )
    return (
        "If it died while loading a model, enlarge the page file or swap space and start ComfyUI with "
        "`--disable-mmap`. Otherwise run `accelguard doctor`, which tries each library in a process of its "
        "own and names the one that crashes."
    )


FAULTS = (
    Fault(
        "vram-exhausted",
        "error",
        "The GPU ran out of memory",
        "The job needs more VRAM than is free. Nothing is broken.",
        "Lower the resolution, the number of frames or the batch size, or load an fp8 or GGUF model. If it "
        "happened in the VAE, use the tiled VAE nodes. Close other programs that use the GPU.",
        (
            *(
                Sign(f"{device} out of memory", strength=LIKELY)
                for device in ("cuda", "hip", "xpu", "mps backend")
            ),
            Sign("allocation on device", strength=LIKELY),
            Sign(
                ": out of memory",
                line=r"(?:cuda|hip)(?: error|\]| failure \d+): out of memory",
                strength=LIKELY,
            ),
            Sign(
                "outofmemoryerror",
                line=r"torch\.(?:cuda\.)?outofmem",
                unless="out of resource",
                strength=VAGUE,
            ),
            *(
                Sign(words, strength=LIKELY)
                for words in (
                    "cudaerrormemoryallocation",
                    "cuda_error_out_of_memory",
                    "hiperroroutofmemory",
                    "_status_alloc_failed",
                    "_out_of_device_memory",
                    "not enough gpu video memory",
                    "not enough memory, use lower resolution",
                    "you ran out of memory on your gpu",
                )
            ),
            Sign("got an oom, unloading", strength=VAGUE),
            Sign("vram grow failed", strength=LIKELY),
            Sign("ran out of memory when regular vae", severity="info"),
        ),
        follows=("shared-memory-exceeded", "ram-exhausted"),
    ),
    Fault(
        "ram-exhausted",
        "error",
        "The computer ran out of RAM",
        "This is the system's memory with its page file or swap, not the GPU's. Loading a large model or "
        "text encoder can briefly need twice its size.",
        _more_ram,
        (
            Sign("defaultcpuallocator", line=r"not enough memory|can't allocate"),
            Sign("error 1455"),
            Sign("paging file is too small"),
            Sign("error 1450", strength=LIKELY),
            Sign("[winerror 8]"),
            Sign("not enough memory resources"),
            Sign("cannot allocate memory", unless="static tls"),
            Sign("memoryerror", line=r"(?:^|[ *]|_array)memoryerror(?::|\s*$)"),
            Sign("unable to allocate", line=r"for an array with shape"),
            Sign("std::bad_alloc"),
            Sign("bad allocation"),
            Sign("out of memory: kill"),
            Sign("oom-kill"),
            Sign("status=9/kill", strength=LIKELY),
            Sign("killed by the oom killer"),
            Sign("oomkilled", unless=r"oomkilled\W+false"),
            Sign("killed", line=r"(?:^|\]|\d )\s*killed\s*$|\d killed +\S*python", strength=LIKELY),
            Sign("signals.sigkill", strength=LIKELY),
            Sign("_out_of_host_memory"),
            Sign("error: out of memory", frames=_PINNING),
            Sign("error: out of memory", near=r"\.pin_memory\(|pin_memory=true|cudahost(?:alloc|register)"),
            Sign("error: out of memory", near=r"\.to\([\w.]*offload_device, non_blocking="),
        ),
    ),
    Fault(
        "gpu-watchdog-timeout",
        "error",
        "The system stopped a GPU kernel that ran too long",
        "The display watchdog reset the GPU, and ComfyUI must be restarted. Another build of torch does not "
        "help.",
        _watchdog,
        (
            Sign("launch timed out"),
            Sign("errorlaunchtimeout"),
            Sign("_error_launch_timeout"),
            Sign("dxgi_error_device_hung"),
            Sign("video_tdr_failure"),
            Sign("stopped responding and has", line=r"display driver"),
            Sign("timeout", line=r"amdgpu.{0,80}ring \S+ timeout"),
        ),
    ),
    Fault(
        "gpu-context-lost",
        "error",
        "A GPU kernel faulted, and the GPU is lost to this process",
        "Every later job fails until ComfyUI is restarted. The traceback often blames a later, innocent "
        "call.",
        "Restart ComfyUI. If it happens again, run the job without SageAttention and torch.compile, then add "
        "them back one at a time. If it happens without both, undo any overclock and update the graphics "
        "driver.",
        tuple(
            Sign(words, line=_GPU_ERROR if words.count(" ") == 1 else "", strength=LIKELY)
            for words in (
                "illegal memory access was encountered",
                "illegal instruction was encountered",
                "misaligned address",
                "unspecified launch failure",
                "device-side assert triggered",
                "cuda error: unknown error",
                "cuda error: an illegal",
                "cuda error: invalid program counter",
                "cuda error: hardware stack error",
                "context is destroyed",
                "uncorrectable ecc error",
                "errorillegaladdress",
                "errorillegalinstruction",
                "errormisalignedaddress",
                "errorlaunchfailure",
                "cuda_error_illegal_",
                "cuda_error_launch_failed",
                "memory access fault by gpu",
                "hsa_status_error_memory_",
                "hsa_status_error_exception",
                "hw exception by gpu node",
                "_error_device_lost",
                "dxgi_error_device_removed",
                "gpu device instance has been suspended",
                "has fallen off the bus",
                "gpu is lost",
            )
        ),
        follows=("gpu-watchdog-timeout", "miopen-failure"),
    ),
    Fault(
        "miopen-failure",
        "error",
        "AMD's convolution library, MIOpen, failed",
        "It has no working method for a convolution on this GPU. VAEs are hit most.",
        "Update ComfyUI and remove the variable COMFYUI_ENABLE_MIOPEN if it is set: ComfyUI then leaves "
        "MIOpen off on cards after the RX 6000 series. On other cards, add the AccelGuard VAE node, or "
        f"{_SMALLER_TILES}.",
        (
            Sign("miopenstatus", unless="miopenstatussuccess"),
            Sign("miopen error"),
            Sign("miopen(hip): error"),
            Sign("miopen: error"),
            Sign("no suitable algorithm was found to execute the required convolution"),
            Sign("miopen(hip): warning", severity="info"),
        ),
    ),
    Fault(
        "stack-overflow-crash",
        "error",
        "The process died of a stack overflow",
        "This is not an access violation or a lack of RAM: a native "
        "library used up its thread's stack. ROCm's 3D convolutions on Windows are known for it.",
        lambda machine: (
            "If the crash names aimdo.dll, update ComfyUI, or start it with `--disable-dynamic-vram`. "
            * (machine.gpu_vendor != "amd")
            + f"If it died in a VAE, add the AccelGuard VAE node, or {_SMALLER_TILES}."
        ),
        (
            Sign("fatal exception: stack overflow"),
            Sign("cannot recover from stack overflow"),
            Sign("_stack_overflow", line=r"(?:status|exception)_stack_overflow"),
            Sign("c00000fd"),
        ),
    ),
    Fault(
        "native-crash",
        "error",
        "The process crashed in native code",
        "ComfyUI ended at once, with no Python error. The browser shows only that it is reconnecting.",
        _crash,
        (
            Sign(
                "windows fatal exception",
                line=r"access violation|page error|code 0xc0|int divide",
                strength=VAGUE,
            ),
            Sign("fatal python error", line=r"segmentation|abort|bus error|illegal|floating", strength=VAGUE),
            Sign("segmentation fault", strength=VAGUE),
            Sign("(core dumped)", strength=VAGUE),
            Sign("segfault at", strength=VAGUE),
            Sign("exception: access violation", strength=VAGUE),
            Sign("_access_violation", strength=VAGUE),
            Sign("sigsegv", strength=VAGUE),
            Sign("sigabrt", strength=VAGUE),
            Sign("code=dumped", strength=VAGUE),
            Sign("status=11/segv", strength=VAGUE),
            Sign("illegal instruction", line=r"(?:^|\d )\s*illegal instruction", strength=VAGUE),
            Sign("bus error", line=r"(?:^|\d )\s*bus error", strength=VAGUE),
        ),
        follows=(
            "stack-overflow-crash",
            "gpu-context-lost",
            "gpu-watchdog-timeout",
            "ram-exhausted",
            "vram-exhausted",
            "miopen-failure",
            "ptxas-failed",
            "ptxas-too-old",
            "gpu-too-old",
            "fp8-unsupported-arch",
            "torch-arch-missing",
            "driver-too-old",
            "xformers-mismatch",
            "flash-attn-mismatch",
            "sage-abi-mismatch",
            "torch-family-mismatch",
            "torch-dll-load",
            "triton-dll-load",
            "cudagraphs-conflict",
        ),
    ),
)
