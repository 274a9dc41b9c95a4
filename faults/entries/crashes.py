"""A GPU that was lost, and a process that died."""

from ..machine import Machine
from ..messages import Message, say
from ..records import Fault, certain, likely, vague
from ..shell import run
from ._shared import CHECK, SAFER_VAE

_SEGFAULT_TRANSLATED = (
    "段错误",
    "段错误".encode("gbk").decode(errors="replace"),  # as it is read from a log that was saved in GBK
    "記憶體區段錯誤",
    "セグメンテーション違反",
    "세그멘테이션 오류",
    "Ошибка сегментирования",
    "speicherzugriffsfehler",
    "erreur de segmentation",
    "Violación de segmento",
    "Falha de segmentação",
    "errore di segmentazione",
)
_GPU_ERROR = r"cuda|hip|triton|error"


def _watchdog(machine: Machine) -> Message:
    lighter = say("fix.lighter-job")
    if machine.system in ("linux", "macos") and not machine.wsl:
        return say("fix.watchdog-no-display", lighter=lighter)
    key = "HKLM\\SYSTEM\\CurrentControlSet\\Control\\GraphicsDrivers"
    line = f"reg add {key} /v TdrDelay /t REG_DWORD /d 60 /f"
    command = run(Machine(system="windows"), line, lead="run.longer-watchdog")
    return say("fix.watchdog-windows", lighter=lighter, command=command)


def _crash(machine: Machine) -> Message:
    if machine.gpu_vendor == "amd":
        return say("fix.crash-amd", safer_vae=SAFER_VAE)
    return say("fix.crash", check=CHECK)


FAULTS = (
    Fault(
        "gpu-watchdog-timeout",
        "error",
        "The system stopped a GPU kernel that ran too long",
        "The display watchdog reset the GPU, and ComfyUI must be restarted. Another build of torch does not "
        "help.",
        _watchdog,
        certain("launch timed out"),
        certain("errorlaunchtimeout"),
        certain("_error_launch_timeout"),
        certain("dxgi_error_device_hung"),
        certain("video_tdr_failure"),
        certain("stopped responding and has", line=r"display driver"),
        certain("timeout", line=r"amdgpu.{0,80}ring \S+ timeout"),
        certain("ctx switch timeout"),
        certain("xid", line=r"nvrm: xid \([^)]*\): (?:8|109),"),
        certain("gpu is probably locked"),
        certain("video_engine_timeout_detected"),
        certain("video_tdr_timeout_detected"),
        certain("livekernelevent", near=r"(?:p1|code):\s*(?:141|117)\b"),
        certain("887a0006"),
        certain("kiogpucommandbuffercallbackerror", line=r"error(?:timeout|hang|impactinginteractivity)"),
        certain("gpu hang", line="hw exception"),
        certain("a driver timeout has occurred"),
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
        likely(
            "illegal memory access",
            "not supported on global/shared address space",
            "cuda_error_misaligned_address",
            "hsa_status_error_illegal_instruction",
            "errordevicelost",
            "hip error: an illegal",
            "gcvm_l2_protection_fault_status",
            "graphics sm warp exception",
            "illegal instruction was encountered",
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
        ),
        likely("misaligned address", line=_GPU_ERROR),
        likely(
            "unknown error",
            line=r"(?:cuda|hip)[a-z _]{0,12}error\W{0,3}\d{2,3}\W{1,6}unknown",
            unless="cudagetdevicecount",
        ),
        likely(": unknown error", line=r"(?:cuda driver error|hip error|\[cuda\]|\[hip\]): unknown"),
        likely("xid", line=r"nvrm: xid \([^)]*\): (?:13|31|43|79),"),
        likely("cudaerrorassert"),
        follows=("gpu-watchdog-timeout", "miopen-failure"),
    ),
    Fault(
        "miopen-failure",
        "error",
        "AMD's convolution library, MIOpen, failed",
        "It has no working method for a convolution on this GPU. VAEs are hit most.",
        "Update ComfyUI and remove the variable COMFYUI_ENABLE_MIOPEN if it is set: ComfyUI then leaves "
        "MIOpen off on cards after the RX 6000 series. " + SAFER_VAE,
        certain("miopenstatus", unless="miopenstatus(?:success|_t)"),
        certain("miopen error"),
        certain("miopen(hip): error"),
        certain("miopen: error"),
        certain("no suitable algorithm was found to execute the required convolution"),
        certain("miopen(hip): warning", severity="info"),
        certain("miopen", line=r"\bmiopen(?:\(\w+\))?:? (?:fatal|failure|failed|error)", unless="warning"),
        certain("code object build failed", near="miopen"),
    ),
    Fault(
        "stack-overflow-crash",
        "error",
        "The process died of a stack overflow",
        "This is not an access violation or a lack of RAM: a native "
        "library used up its thread's stack. ROCm's 3D convolutions on Windows are known for it.",
        lambda machine: SAFER_VAE if machine.gpu_vendor == "amd" else say("fix.aimdo", safer_vae=SAFER_VAE),
        certain("fatal exception: stack overflow"),
        certain("cannot recover from stack overflow"),
        certain("_stack_overflow", line=r"(?:status|exception)_stack_overflow"),
        certain("c00000fd"),
        certain(
            "stack overflow",
            line=r"(?:exception|fatal \w+ error|unhandled exception.{0,120}):? stack overflow",
        ),
    ),
    Fault(
        "native-crash",
        "error",
        "The process crashed in native code",
        "ComfyUI ended at once, with no Python error. The browser shows only that it is reconnecting.",
        _crash,
        vague("ssertion failed", line=r"\.(?:cu|cpp), line \d"),
        vague("windows fatal exception", line=r"access violation|page error|code 0xc0|int divide"),
        vague("fatal python error", line=r"segmentation|abort|bus error|illegal|floating"),
        vague("segmentation fault"),
        vague("(core dumped)"),
        vague("segfault at"),
        vague("exception: access violation"),
        vague("_access_violation"),
        vague("sigsegv"),
        vague("sigabrt"),
        vague("code=dumped"),
        vague("status=11/segv"),
        vague("illegal instruction", line=r"(?:^|\d )\s*illegal instruction"),
        vague("bus error", line=r"(?:^|\d )\s*bus error"),
        vague("access violation", line=r"violation (?:reading|writing|executing|at address)"),
        vague("windows fatal exception", line=r"illegal instruction|code 0x80000003"),
        # LLVM's crash handler, inside Triton.
        vague("exception code: 0x", line=r"code: 0x[8c]0000[0-9a-f]{3}\b"),
        vague("signal ", line=r"(?:by|with|received|caught|fatal) signal (?:4|6|7|11|sig(?:ill|bus))\b"),
        vague(
            "double free or corruption",
            "stack smashing detected",
            "(): invalid pointer",
            "corrupted size vs. prev_size",
            "corrupted double-linked list",
            "exc_bad_access",
            "abort trap: 6",
            "signals.sigill",
            "signals.sigbus",
        ),
        vague("aborted", line=r"^\s*aborted\s*$", near="terminate called|assertion"),
        vague("unhandled exception caught in c10/util/aborthandler"),
        vague(" byte(s)", line=r"^\s*0x[0-9a-f]{16}, .*\.(?:dll|pyd)\(0x"),  # a native stack dump
        vague("stack (most recent call first)", unless_near=r"exception: code 0x[48]0|timeout \("),
        vague(*_SEGFAULT_TRANSLATED),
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
