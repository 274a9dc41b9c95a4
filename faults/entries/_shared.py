"""Wordings that several libraries have in common."""

from ..messages import say
from ..records import VAGUE, Sign, certain, likely

NOT_FOUND = r"no such file|not found|c1083|lnk1104|lnk1181|cannot (?:open|find)"
TRITON_BUILD = r"cuda_utils|hip_utils|__triton_launcher|triton/+(?:runtime|backends)|\bmain\.c\b"
FAILED = "returned non-zero exit status"
BUILD_FAILED = rf"{FAILED}|failed to compile\. cc_cmd"
NO_TRITON = "No Triton kernel can be built, so torch.compile and SageAttention's Triton kernels fail."
NO_KERNEL = "no kernel image is available"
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


def outgrown(folder: str) -> tuple[Sign, ...]:
    """The library in `folder` asks torch for something that this version of torch does not have."""
    inside = rf"/(?:{folder})/.*\Z"
    return (
        certain("module 'torch", line=r"module 'torch(?:\.\w+)*' has no attribute", frames=inside),
        certain("from 'torch", line=r"cannot import name .{1,80} from 'torch[.']", frames=inside),
        certain("no module named 'torch.", frames=inside),
        likely("infer_schema(func)", frames=rf"/(?:{folder})/"),
    )


def unloadable(folder: str) -> tuple[Sign, ...]:
    """A compiled file in `folder` that the loader refuses. Windows translates all but the C++ name."""
    file = rf"(?:{folder})/[\w/.-]{{0,120}}\.(?:pyd|dll|so)\b"
    return (
        likely(".pyd", line=file, near=r"\?\w+@[\w@?$]*@@|entry point"),
        certain("could not load this library", line=file),
        certain("could not find module", line=file),
        certain("symbol not found", line=file),
    )
