"""Wordings that several libraries have in common."""

from ..messages import say
from ..records import VAGUE, Sign, certain, likely

NOT_FOUND = r"no such file|not found|c1083|lnk1104|lnk1181|cannot (?:open|find)"
TRITON_BUILD = r"cuda_utils|hip_utils|__triton_launcher|triton/+(?:runtime|backends)|\bmain\.c\b"
FAILED = "returned non-zero exit status"
BUILD_FAILED = rf"{FAILED}|failed to compile\. cc_cmd"
NO_TRITON = "No Triton kernel can be built, so torch.compile and SageAttention's Triton kernels fail."
NO_KERNEL = "no kernel image is available"
NO_KERNELS = (NO_KERNEL, "invalid device function", "cudaerrornokernelimagefordevice")
OLD_GPU = r"rtx 20[6-8]0|gtx |titan [xvr]|tesla [kmptv]|\bv100|\bp40\b|\bp10[0-6]|quadro (?:rtx|[kmpt]\d)"
SHIELD = say("advice.shield")
CHECK = say("advice.check")
RETRY = say("advice.retry")
# ComfyUI has started, so its torch works on whatever device it has.
IN_A_JOB = r"execution\.py|node type|when executing|during processing|custom_nodes/[^\n]*, line"
OTHER_GPU = (
    r"\bmps\b|darwin|\"/users/|/opt/homebrew|/applications/|\bxpu\b|intel\(r\) arc|directml|privateuseone"
)
BUILT_WITHOUT_CUDA = (
    "pytorch is not linked with support for cuda devices",
    "cannot initialize cuda without aten_cuda library",
    "module 'torch._c' has no attribute '_cuda_",
    "pytorch was compiled without cuda support",
)
NO_CUDA = ("cuda is not available", "cuda not available", "no cuda gpus", "is_available() is false")
SAFER_VAE = say("advice.safer-vae")
DOES_NOT_LOAD = (
    "undefined symbol",
    "' not found (required by",
    "cannot open shared object file",
    "dll load failed",
    "could not be located in the dynamic link library",
    "symbol not found:",
    "symbol not found in",
    "conflicts with this version of python",
)
# Node packs print the same sentences as notices, so only a line that an exception starts will do.
RAISED = r"(?:\w(?:error|exception):|^exception:|!!!|exception message)"
_PINS = ("requires torch==", "has requirement torch==")

# Faults that explain the same others away.
NO_MEMORY = ("vram-exhausted", "ram-exhausted")
LOST_GPU = ("gpu-context-lost", "gpu-watchdog-timeout")
UNFIT_GPU = ("gpu-too-old", "fp8-unsupported-arch", "ptxas-too-old")
UNFIT_KERNELS = ("xformers-mismatch", "flash-attn-mismatch")
BAD_TRITON = ("triton-dll-load", "triton-torch-mismatch")
BAD_BUILD = ("c-compiler-missing", "cuda-toolkit-unusable", "libcuda-missing", "cache-not-writable")


def absent(name: str, strength: int = VAGUE) -> tuple[Sign, ...]:
    """An exception that says, in a node pack's own words, that the library `name` is not there."""
    start = rf"{RAISED}.{{0,120}}?"
    subject = rf"\b(?:{name})\W{{0,2}}(?: ?v?\d[\d.+]{{0,6}})? (?:package |module |library |backend )?"
    states = (
        *("not installed", "not available", "not found", "not importable", "unavailable", "is required"),
        *("is missing", "must be installed", "could not be imported", "isn't installed"),
    )
    asked = r"(?:(?:was |is )?(?:requested|selected|enabled),? but (?:it |the package )?)?"
    wanted = (
        *("please install", "requires", "need to install", "in your environment:", "packagenotfounderror:"),
        *("failed to import", "could not import", "cannot import", "unable to import"),
    )
    # A version or a reason after the name says that the library is there, and unfit.
    alone = rf"(?:the )?\W?(?:{name})(?![\w=<>~.-]\S| ?[<>=]|: \S|, error| because| v?\d| version)"
    return (
        *(Sign((words,), strength, line=rf"{start}{subject}{asked}(?:is )?{words}") for words in states),
        *(Sign((words,), strength, line=rf"{words} {alone}", unless=rf"^(?!.*{RAISED})") for words in wanted),
    )


def not_listed(package: str) -> tuple[str, ...]:
    """What Python and the installers say of a package that they cannot find."""
    said = (
        "no package metadata was found for",
        "no matching distribution found for",
        "satisfies the requirement",
    )
    return tuple(f"{words} {package}" for words in (*said, "unable to find installation candidates for"))


def status(*names: str) -> tuple[str, ...]:
    """An error of CUDA or HIP, as in `cudaErrorLaunchTimeout` and in `CUDA_ERROR_LAUNCH_TIMEOUT`."""
    return (*(f"error{name.replace('_', '')}" for name in names), *(f"_error_{name}" for name in names))


def unfit(library: str) -> tuple[Sign, ...]:
    """How any compiled library shows that it was built for another torch, Python or system."""
    inside, file = rf"/(?:{library})/.*\Z", rf"(?:{library})/[\w/.-]{{0,120}}\.(?:pyd|dll|so)\b"
    return (
        certain("module 'torch", line=r"module 'torch(?:\.\w+)*' has no attribute", frames=inside),
        certain("from 'torch", line=r"cannot import name .{1,80} from 'torch[.']", frames=inside),
        certain("no module named 'torch.", frames=inside),
        likely("infer_schema(func)", frames=rf"/(?:{library})/"),
        # Windows translates all but the C++ name.
        likely(".pyd", line=file, near=r"\?\w+@[\w@?$]*@@|entry point"),
        certain("could not load this library", "could not find module", "symbol not found", line=file),
        certain("dynamic link library", near=rf"link library\s+\S.{{0,300}}(?:{library})"),
        certain("is not a supported wheel on this platform", line=library),
        certain("depends on torch==", line=rf"(?:{library}) \S+ depends", near="conflict"),
        certain(*_PINS, line=rf"(?:{library}) \S+ (?:has )?require\w+ torch==", severity="warning"),
    )
