"""A GPU that was lost, and a process that died."""

from ..machine import Machine
from ..messages import Message, say
from ..records import LIKELY, VAGUE, Fault, Sign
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
    command = run(
        Machine(system="windows"),
        f"reg add {key} /v TdrDelay /t REG_DWORD /d 60 /f",
        lead="run.longer-watchdog",
    )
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
        (
            Sign("launch timed out"),
            Sign("errorlaunchtimeout"),
            Sign("_error_launch_timeout"),
            Sign("dxgi_error_device_hung"),
            Sign("video_tdr_failure"),
            Sign("stopped responding and has", line=r"display driver"),
            Sign("timeout", line=r"amdgpu.{0,80}ring \S+ timeout"),
            Sign("ctx switch timeout"),
            Sign("xid", line=r"nvrm: xid \([^)]*\): (?:8|109),"),
            Sign("gpu is probably locked"),
            Sign("video_engine_timeout_detected"),
            Sign("video_tdr_timeout_detected"),
            Sign("livekernelevent", near=r"(?:p1|code):\s*(?:141|117)\b"),
            Sign("887a0006"),
            Sign("kiogpucommandbuffercallbackerror", line=r"error(?:timeout|hang|impactinginteractivity)"),
            Sign("gpu hang", line="hw exception"),
            Sign("a driver timeout has occurred"),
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
        (
            *(
                Sign(words, line=_GPU_ERROR if words.count(" ") == 1 else "", strength=LIKELY)
                for words in (
                    "illegal memory access",
                    "not supported on global/shared address space",
                    "cuda_error_misaligned_address",
                    "hsa_status_error_illegal_instruction",
                    "errordevicelost",
                    "hip error: an illegal",
                    "gcvm_l2_protection_fault_status",
                    "graphics sm warp exception",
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
            Sign(
                "unknown error",
                line=r"(?:cuda|hip)[a-z _]{0,12}error\W{0,3}\d{2,3}\W{1,6}unknown",
                unless="cudagetdevicecount",
                strength=LIKELY,
            ),
            Sign(
                ": unknown error",
                line=r"(?:cuda driver error|hip error|\[cuda\]|\[hip\]): unknown",
                strength=LIKELY,
            ),
            Sign("xid", line=r"nvrm: xid \([^)]*\): (?:13|31|43|79),", strength=LIKELY),
            Sign("cudaerrorassert", strength=LIKELY),
        ),
        follows=("gpu-watchdog-timeout", "miopen-failure"),
    ),
    Fault(
        "miopen-failure",
        "error",
        "AMD's convolution library, MIOpen, failed",
        "It has no working method for a convolution on this GPU. VAEs are hit most.",
        "Update ComfyUI and remove the variable COMFYUI_ENABLE_MIOPEN if it is set: ComfyUI then leaves "
        "MIOpen off on cards after the RX 6000 series. " + SAFER_VAE,
        (
            Sign("miopenstatus", unless="miopenstatus(?:success|_t)"),
            Sign("miopen error"),
            Sign("miopen(hip): error"),
            Sign("miopen: error"),
            Sign("no suitable algorithm was found to execute the required convolution"),
            Sign("miopen(hip): warning", severity="info"),
            Sign("miopen", line=r"\bmiopen(?:\(\w+\))?:? (?:fatal|failure|failed|error)", unless="warning"),
            Sign("code object build failed", near="miopen"),
        ),
    ),
    Fault(
        "stack-overflow-crash",
        "error",
        "The process died of a stack overflow",
        "This is not an access violation or a lack of RAM: a native "
        "library used up its thread's stack. ROCm's 3D convolutions on Windows are known for it.",
        lambda machine: SAFER_VAE if machine.gpu_vendor == "amd" else say("fix.aimdo", safer_vae=SAFER_VAE),
        (
            Sign("fatal exception: stack overflow"),
            Sign("cannot recover from stack overflow"),
            Sign("_stack_overflow", line=r"(?:status|exception)_stack_overflow"),
            Sign("c00000fd"),
            Sign(
                "stack overflow",
                line=r"(?:exception|fatal \w+ error|unhandled exception.{0,120}):? stack overflow",
            ),
        ),
    ),
    Fault(
        "native-crash",
        "error",
        "The process crashed in native code",
        "ComfyUI ended at once, with no Python error. The browser shows only that it is reconnecting.",
        _crash,
        (
            Sign("ssertion failed", line=r"\.(?:cu|cpp), line \d", strength=VAGUE),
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
            Sign(
                "access violation", line=r"violation (?:reading|writing|executing|at address)", strength=VAGUE
            ),
            Sign("windows fatal exception", line=r"illegal instruction|code 0x80000003", strength=VAGUE),
            # LLVM's crash handler, inside Triton.
            Sign("exception code: 0x", line=r"code: 0x[8c]0000[0-9a-f]{3}\b", strength=VAGUE),
            Sign(
                "signal ",
                line=r"(?:by|with|received|caught|fatal) signal (?:4|6|7|11|sig(?:ill|bus))\b",
                strength=VAGUE,
            ),
            *(
                Sign(words, strength=VAGUE)
                for words in (
                    "double free or corruption",
                    "stack smashing detected",
                    "(): invalid pointer",
                    "corrupted size vs. prev_size",
                    "corrupted double-linked list",
                    "exc_bad_access",
                    "abort trap: 6",
                    "signals.sigill",
                    "signals.sigbus",
                )
            ),
            Sign("aborted", line=r"^\s*aborted\s*$", near="terminate called|assertion", strength=VAGUE),
            Sign("unhandled exception caught in c10/util/aborthandler", strength=VAGUE),
            Sign(
                " byte(s)", line=r"^\s*0x[0-9a-f]{16}, .*\.(?:dll|pyd)\(0x", strength=VAGUE
            ),  # a native stack dump
            Sign(
                "stack (most recent call first)",
                strength=VAGUE,
                unless_near=r"exception: code 0x[48]0|timeout \(",
            ),
            *(Sign(words, strength=VAGUE) for words in _SEGFAULT_TRANSLATED),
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
