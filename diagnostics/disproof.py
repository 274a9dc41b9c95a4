"""What a check that passes disproves: remembered failures, and findings that are still on show."""

from ..store import state, verdicts
from .snapshot import Snapshot

_TRITON = ("triton-missing", "triton-broken", "triton-dll-load")
_LAUNCHER = ("launcher-failed", "c-compiler-missing", "python-headers-missing", "libcuda-missing")
_PTXAS = ("ptxas-failed", "ptxas-too-old", "cuda-toolkit-unusable")
# By the key of a trial.
_FAULTS = {
    "import torch": ("torch-broken", "torch-dll-load"),
    "import triton": _TRITON,
    "import sageattention": ("sage-missing", "sage-abi-mismatch"),
    "import sageattn3": ("sage3-broken",),
    "import flash_attn": ("flash-attn-missing", "flash-attn-mismatch"),
    "import xformers": ("xformers-mismatch",),
    "launcher": _LAUNCHER,
    "assemble": _PTXAS,
    "inductor": (
        "cxx-compiler-missing",
        "compiler-locale-decode",
        "inductor-failed",
        "python-headers-missing",
    ),
}


def apply(snapshot: Snapshot) -> set[str]:
    """Forget the failed trials that this process's own snapshot has passed. Returns the disproved faults.

    A crash in a real run stays, as does a fault on a real block: no small trial speaks for those.
    """
    passed = {
        key for key, trial in snapshot.trials.items() if trial.status == "ok" and not trial.answer.failures
    }
    subjects = {key.replace("attention ", "attention/") for key in passed}
    subjects |= {"compile/toolchain"} if "inductor" in passed else set()
    stale = verdicts.failures(lambda name: "/".join(name.split("/")[:2]) in subjects)
    stale = {path: fault for path, fault in stale.items() if not fault.startswith("gpu-")}  # met in real runs
    for path in stale:
        state.discard(path)
    faults = {*stale.values(), *(fault for key in passed for fault in _FAULTS.get(key, ()))}
    return faults - set(verdicts.failures().values())
