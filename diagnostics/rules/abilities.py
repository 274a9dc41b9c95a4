"""Whether fast attention, compile and the VAE work on a machine, and which checks were left out."""

from collections.abc import Iterable, Mapping

from ...faults import CATALOGUE, Message, builds, join, say
from ..report import Ability
from ..snapshot import Snapshot
from . import overview

ABILITIES = (say("ability.attention"), say("ability.compile"), say("ability.vae"))
_KITCHEN = (0, 2, 31)  # ComfyUI 0.33's, the first that is known to have attention
# The questions that all else builds on.
BASE = ("import torch", "torch build", "devices")
_TRITON = ("import triton", "launcher", "assemble")


def abilities(snapshot: Snapshot, causes: Mapping[str, str]) -> list[Ability]:
    """`causes` has the fault behind each question that failed or was skipped."""
    if snapshot.libraries is None:
        return [Ability(name, "not tried", say("ability.libraries-unknown")) for name in ABILITIES]
    first = [f"kernel {gpu.device}" for gpu in overview.cards(snapshot)[:1]]
    if (why := _why(causes, (*BASE, *first))) and not any(map(snapshot.answer, first)):
        return [Ability(name, "not ready", why) for name in ABILITIES]
    judged = (_attention(snapshot, causes), _compile(snapshot, causes), _vae(snapshot, causes))
    return [Ability(name, *verdict) for name, verdict in zip(ABILITIES, judged, strict=True)]


def no_triton(snapshot: Snapshot) -> str:
    """Why this machine's GPU cannot have Triton with its present torch. Empty if it can."""
    gpu, torch = overview.main_gpu(snapshot), snapshot.version("torch")
    if gpu.vendor == "apple":
        return say("ability.not-on-apple")
    if 0 < gpu.capability < 70:
        return say("ability.gpu-too-old", gpu=gpu.name)
    if 0 < gpu.capability < 80 and builds.numbers(torch) >= (2, 7):
        return say("ability.needs-old-triton", gpu=gpu.name, torch=torch)
    return ""


def kitchen_fits(snapshot: Snapshot) -> bool:
    gpu = overview.main_gpu(snapshot)
    card = gpu.capability >= 75 or gpu.arch.startswith(("gfx11", "gfx12"))
    return card and builds.numbers(snapshot.version("comfy_kitchen")) >= _KITCHEN


def left_out(snapshot: Snapshot, asked: Iterable[str]) -> dict[str, str]:
    """The checks that no rule asked for, with the reason."""
    gpu = bool(overview.cards(snapshot))
    no_library, no_gpu = say("ability.no-triton"), say("ability.no-gpu")
    reasons = {
        "launcher": (say("check.launcher"), no_library),
        "assemble": (say("check.triton-kernel"), no_gpu if snapshot.library("triton") else no_library),
        "inductor": (say("check.inductor"), no_library if gpu else say("ability.no-cxx")),
        "attention": (say("check.attention-kernels"), say("ability.none-installed") if gpu else no_gpu),
    }
    return dict(reasons[key] for key in reasons if key not in set(asked) and snapshot.libraries is not None)


def _not_installed(snapshot: Snapshot, library: Message) -> tuple[str, str]:
    script = say("ability.save-script") if overview.main_gpu(snapshot).vendor == "nvidia" else ""
    return "not ready", join(" ", [library, no_triton(snapshot) or script])


def _why(causes: Mapping[str, str], keys: Iterable[str]) -> str:
    return next((say("sentence", words=CATALOGUE[causes[key]].title) for key in keys if key in causes), "")


def _attention(snapshot: Snapshot, causes: Mapping[str, str]) -> tuple[str, str]:
    gpu, sage = overview.first_card(snapshot), snapshot.version("sageattention")
    is_old = (0,) < builds.numbers(sage) < (2,) and gpu and gpu.capability >= 80
    better = say("ability.sage-2-is-faster") if is_old else ""
    if working := overview.working_kernels(snapshot):
        runs = say("ability.runs-on", kernels=", ".join(working.values()))
        return "ready", join(
            " ", [runs, say("ability.kitchen-serves") if "kitchen_int8" in working else "", better]
        )
    if not gpu:
        if not overview.interpreted(snapshot):
            return "not possible", say("ability.needs-gpu")
    elif gpu.vendor in ("apple", "intel") or 0 < gpu.capability < 75 or gpu.arch.startswith(overview.OLD_AMD):
        return "not possible", say("ability.no-kernel", gpu=gpu.name)
    of_sage = [*_TRITON, "import sageattention"] if sage else []
    listed = snapshot.answer("attention")
    kernels = [f"attention {name}" for name in listed.kernels] if listed else []
    why = _why(causes, [*of_sage, "attention", *kernels])
    untried = not listed or not {*snapshot.trials, *causes}.issuperset(kernels)
    if untried and kitchen_fits(snapshot):
        return "not tried", join(" ", [say("ability.kitchen-should-serve"), better])
    if why:
        return "not ready", join(" ", [why, better])
    if untried and sage:
        return "not tried", join(" ", [say("ability.sage-installed", version=sage), better])
    return _not_installed(snapshot, say("ability.no-sage"))


def _compile(snapshot: Snapshot, causes: Mapping[str, str]) -> tuple[str, str]:
    gpu, triton = overview.first_card(snapshot), snapshot.version("triton")
    if gpu and gpu.vendor == "apple":
        return "not possible", no_triton(snapshot)
    if snapshot.answer("inductor"):
        return "ready", say("ability.on-triton", triton=triton) if gpu else say("ability.on-cpu")
    if gpu and 0 < gpu.capability < 70:
        return "not possible", no_triton(snapshot)
    if why := _why(causes, ["inductor"]):
        return "not ready", why
    if gpu and not snapshot.library("triton"):
        return _not_installed(snapshot, say("ability.no-triton"))
    compiler = snapshot.tools.get("c++")
    if not gpu and compiler and not compiler.path:
        return "not ready", say("ability.no-cxx")
    return "not tried", ""


def _vae(snapshot: Snapshot, causes: Mapping[str, str]) -> tuple[str, str]:
    device = next((gpu.device for gpu in overview.cards(snapshot)), "cpu")
    if snapshot.answer(f"convolution {device}"):
        return "ready", say("ability.convolutions", device=device)
    why = _why(causes, [f"convolution {device}"])
    return ("not ready", why) if why else ("not tried", "")
