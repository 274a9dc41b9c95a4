"""A GPU that was lost, and a process that died."""

from ..advice import by_machine, start_with
from ..machine import Machine
from ..messages import say
from ..records import certain, error, likely, note, vague, warning
from ..shell import CONTROL, run
from ._shared import CHECK, LOST_GPU, NO_MEMORY, RETRY, SAFER_VAE, UNFIT_GPU, UNFIT_KERNELS, status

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
_TDR_DELAY = rf"reg add {CONTROL}\GraphicsDrivers /v TdrDelay /t REG_DWORD /d 60 /f"
_LONGER = say("fix.watchdog-windows", command=run(Machine("windows"), _TDR_DELAY, lead="run.longer-watchdog"))
_NO_DISPLAY = say("fix.watchdog-no-display")


FAULTS = (
    error(
        "gpu-watchdog-timeout",
        "The system stopped a GPU kernel that ran too long",
        "The display watchdog reset the GPU, and ComfyUI must be restarted. Another build of torch does not "
        "help.",
        (say("fix.lighter-job"), by_machine(_LONGER, wsl=_LONGER, linux=_NO_DISPLAY, macos=_NO_DISPLAY)),
        certain("launch timed out", *status("launch_timeout")),
        certain("dxgi_error_device_hung", "887a0006"),
        certain("video_tdr_", "video_engine_timeout_detected", line="_(?:failure|timeout_detected)"),
        certain("stopped responding and has", line=r"display driver"),
        certain("timeout", line=r"amdgpu.{0,80}ring \S+ timeout"),
        certain("ctx switch timeout"),
        certain("xid", line=r"nvrm: xid \([^)]*\): (?:8|109),"),
        certain("gpu is probably locked"),
        certain("livekernelevent", near=r"(?:p1|code):\s*(?:141|117)\b"),
        certain("kiogpucommandbuffercallbackerror", line=r"error(?:timeout|hang|impactinginteractivity)"),
        certain("gpu hang", line="hw exception"),
        certain("a driver timeout has occurred"),
    ),
    error(
        "gpu-context-lost",
        "A GPU kernel faulted, and the GPU is lost to this process",
        "Every later job fails until ComfyUI is restarted. The traceback often blames a later, innocent "
        "call.",
        "Restart ComfyUI. If it happens again, run the job without SageAttention and torch.compile, then add "
        "them back one at a time. If it happens without both, undo any overclock and update the graphics "
        "driver.",
        likely(
            "illegal memory access",
            "not supported on global/shared address space",
            *status("illegal_address", "illegal_instruction", "illegal_state", "misaligned_address"),
            *status("launch_failure", "launch_failed", "device_lost"),
            "hip error: an illegal",
            "gcvm_l2_protection_fault_status",
            "graphics sm warp exception",
            "illegal instruction was encountered",
            "unspecified launch failure",
            "device-side assert triggered",
            "cuda error: an illegal",
            "cuda error: invalid program counter",
            "cuda error: hardware stack error",
            "context is destroyed",
            "uncorrectable ecc error",
            "cudaerrorassert",
            "memory access fault by gpu",
            "hsa_status_error_memory_",
            "hsa_status_error_exception",
            "hw exception by gpu node",
            "dxgi_error_device_removed",
            "gpu device instance has been suspended",
            "has fallen off the bus",
            "gpu is lost",
        ),
        likely("misaligned address", line="cuda|hip|triton|error"),
        likely(
            "unknown error",
            line=r"(?:cuda|hip)[a-z _]{0,12}error\W{0,3}\d{2,3}\W{1,6}unknown",
            unless="cudagetdevicecount",
        ),
        likely(": unknown error", line=r"(?:cuda (?:driver )?error|hip error|\[cuda\]|\[hip\]): unknown"),
        likely("xid", line=r"nvrm: xid \([^)]*\): (?:13|31|43|79),"),
        follows=("gpu-watchdog-timeout", "miopen-failure"),
    ),
    error(
        "miopen-failure",
        "AMD's convolution library, MIOpen, failed",
        "It has no working method for a convolution on this GPU. VAEs are hit most.",
        "Update ComfyUI and remove the variable COMFYUI_ENABLE_MIOPEN if it is set: ComfyUI then leaves "
        "MIOpen off on cards after the RX 6000 series. " + SAFER_VAE,
        certain("miopenstatus", unless="miopenstatus(?:success|_t)"),
        certain("miopen error", "miopen(hip): error", "miopen: error"),
        certain("no suitable algorithm was found to execute the required convolution"),
        certain("miopen(hip): warning", severity="info"),
        certain("miopen", line=r"\bmiopen(?:\(\w+\))?:? (?:fatal|failure|failed|error)", unless="warning"),
        certain("code object build failed", near="miopen"),
    ),
    error(
        "stack-overflow-crash",
        "The process died of a stack overflow",
        "This is not an access violation or a lack of RAM: a native "
        "library used up its thread's stack. ROCm's 3D convolutions on Windows are known for it.",
        by_machine(
            (say("fix.aimdo", safer_vae=SAFER_VAE), start_with("--disable-dynamic-vram", "--cpu-vae")),
            amd=SAFER_VAE,
        ),
        certain("cannot recover from stack overflow", "c00000fd"),
        certain("_stack_overflow", line=r"(?:status|exception)_stack_overflow"),
        certain(
            "stack overflow",
            line=r"(?:exception|fatal \w+ error|unhandled exception.{0,120}):? stack overflow",
        ),
    ),
    error(
        "native-crash",
        "The process crashed in native code",
        "ComfyUI ended at once, with no Python error. The browser shows only that it is reconnecting.",
        by_machine(
            (
                say("fix.crash", check=CHECK),
                start_with("--disable-pinned-memory", "--disable-async-offload", "--disable-mmap"),
            ),
            amd=say("fix.crash-amd", safer_vae=SAFER_VAE),
        ),
        vague("ssertion failed", line=r"\.(?:cu|cpp), line \d"),
        vague("windows fatal exception", line=r"violation|page error|divide|illegal|code 0x(?:c0|80000003)"),
        vague("fatal python error", line=r"segmentation|abort|bus error|illegal|floating"),
        vague("segmentation fault", "segfault at", "sigsegv", "status=11/segv", *_SEGFAULT_TRANSLATED),
        vague("(core dumped)", "code=dumped"),
        vague("exception: access violation", "_access_violation", "exc_bad_access"),
        vague("sigabrt", "abort trap: 6", "signals.sigill", "signals.sigbus"),
        vague("illegal instruction", "bus error", line=r"(?:^|\d )\s*(?:illegal instruction|bus error)"),
        vague("access violation", line=r"violation (?:reading|writing|executing|at address)"),
        # LLVM's crash handler, inside Triton.
        vague("exception code: 0x", line=r"code: 0x[8c]0000[0-9a-f]{3}\b"),
        vague("signal ", line=r"(?:by|with|received|caught|fatal) signal (?:4|6|7|11|sig(?:ill|bus))\b"),
        vague(
            "double free or corruption",
            "stack smashing detected",
            "(): invalid pointer",
            "corrupted size vs. prev_size",
            "corrupted double-linked list",
        ),
        vague("aborted", line=r"^\s*aborted\s*$", near="terminate called|assertion"),
        vague("unhandled exception caught in c10/util/aborthandler"),
        vague(" byte(s)", line=r"^\s*0x[0-9a-f]{16}, .*\.(?:dll|pyd)\(0x"),  # a native stack dump
        vague("stack (most recent call first)", unless_near=r"exception: code 0x[48]0|timeout \("),
        follows=(
            "stack-overflow-crash",
            *LOST_GPU,
            *NO_MEMORY,
            "miopen-failure",
            "ptxas-failed",
            *UNFIT_GPU,
            "torch-arch-missing",
            "driver-too-old",
            *UNFIT_KERNELS,
            "sage-abi-mismatch",
            "torch-family-mismatch",
            "torch-dll-load",
            "triton-dll-load",
            "cudagraphs-conflict",
        ),
    ),
    warning(
        "ended-without-trace",
        "ComfyUI ended during a first run and left no trace",
        "What was running may be healthy. To be safe it is left out for a day, and for longer if this "
        "happens again; then it is tried again by itself.",
        "Queue the job again. If RAM ran out, close other programs or enlarge the page file or swap. "
        f"If you ended ComfyUI yourself, or the power failed, nothing is wrong. {RETRY}",
    ),
    note(
        "stopped-during-first-run",
        "ComfyUI was stopped during a first run",
        "This was not a crash, so nothing is left out because of it.",
    ),
)
