"""A snapshot in brief: the machine that fixes are written for, and the facts that a report shows."""

from dataclasses import replace

from ...faults import Machine, Message, join, say
from ..collect.libraries import PROJECTS
from ..snapshot import Gpu, Snapshot
from .terms import size

OLD_AMD = ("gfx8", "gfx900", "gfx906", "gfx10")  # RDNA 2 and older
_VENDORS = ("nvidia", "amd", "apple", "intel")
_KINDS = {"portable": say("fact.portable"), "desktop": "ComfyUI Desktop"}


def torch_vendor(snapshot: Snapshot) -> str:
    """Whose GPUs this torch was built for; empty for a CPU-only or unknown build."""
    build = snapshot.torch_build
    if build is None:
        return ""
    if snapshot.system.name == "macos":
        return "apple"
    return "amd" if build.hip else "nvidia" if build.cuda else "intel" if build.xpu else ""


def cards(snapshot: Snapshot) -> list[Gpu]:
    """The GPUs that torch uses: by its own word if it was asked, else those that it should find."""
    vendor = torch_vendor(snapshot)
    listed = [gpu for gpu in snapshot.gpus if gpu.vendor == vendor and (gpu.driver or vendor == "apple")]
    if answer := snapshot.answer("devices"):
        return [replace(gpu, driver=listed[0].driver) if listed else gpu for gpu in answer.devices]
    if gpus_hidden(snapshot):
        return []
    kind = "xpu" if vendor == "intel" else "cuda"
    return [replace(g, device="mps" if vendor == "apple" else f"{kind}:{n}") for n, g in enumerate(listed)]


def first_card(snapshot: Snapshot) -> Gpu | None:
    """The one that ComfyUI works on."""
    return next(iter(cards(snapshot)), None)


def working_kernels(snapshot: Snapshot) -> dict[str, str]:
    """The label of each attention kernel that passed its trial, by name."""
    listed = snapshot.answer("attention")
    answers = {name: snapshot.answer(f"attention {name}") for name in (listed.kernels if listed else ())}
    return {name: answer.label for name, answer in answers.items() if answer and answer.errors}


def interpreted(snapshot: Snapshot) -> bool:
    return snapshot.system.variables.get("TRITON_INTERPRET") == "1"


def swap_name(snapshot: Snapshot) -> Message:
    return say("memory.page-file") if snapshot.system.name == "windows" else say("memory.swap")


def gpus_hidden(snapshot: Snapshot) -> bool:
    names = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
    return any(snapshot.system.variables.get(name) in ("", "-1") for name in names)


def main_gpu(snapshot: Snapshot) -> Gpu:
    known = [gpu for gpu in snapshot.gpus if gpu.vendor in _VENDORS]
    listed = sorted(known, key=lambda gpu: (gpu.vendor != "nvidia", -gpu.memory, _VENDORS.index(gpu.vendor)))
    return next(iter(cards(snapshot) or listed), Gpu())


def machine(snapshot: Snapshot, gpu: Gpu | None = None) -> Machine:
    gpu = gpu or main_gpu(snapshot)
    return Machine(
        system=snapshot.system.name,
        python=snapshot.python.path,
        python_kind=snapshot.python.kind,
        python_version=snapshot.python.version,
        shell=snapshot.system.shell,
        wsl=snapshot.system.wsl,
        torch=snapshot.version("torch"),
        triton=snapshot.version("triton"),
        sage=snapshot.version("sageattention"),
        gpu_vendor=gpu.vendor,
        gpu_name=gpu.name,
        gpu_arch=gpu.arch,
        driver=gpu.driver if gpu.vendor == "nvidia" else "",
    )


def facts(snapshot: Snapshot) -> dict[str, str]:
    system, python = snapshot.system, snapshot.python
    used = cards(snapshot)
    unused = [gpu for gpu in snapshot.gpus if gpu.vendor not in {card.vendor for card in used}]
    libraries = {module: library for module in PROJECTS if (library := snapshot.library(module))}
    absent = [module for module in PROJECTS if module not in libraries and snapshot.libraries is not None]
    shown = {
        say("fact.system"): f"{system.name} {system.release}{' (WSL)' * system.wsl}".strip(),
        say("fact.python"): join(", ", [python.version, _KINDS.get(python.kind, python.kind), python.path]),
        say("fact.gpu"): "; ".join(map(_gpu, used + unused)) or say("fact.none"),
        say("fact.libraries"): ", ".join(
            f"{lib.project or m} {lib.version}".strip() for m, lib in libraries.items()
        ),
        say("fact.not-installed"): ", ".join(absent),
        say("fact.ram"): _ram(snapshot) if snapshot.memory.total else "",
        say("fact.variables"): " ".join(f"{name}={value}" for name, value in system.variables.items()),
        say("fact.comment"): snapshot.comment,
    }
    return {name: value for name, value in shown.items() if value}


def _ram(snapshot: Snapshot) -> Message:
    memory = snapshot.memory
    ram = say("fact.free", available=size(memory.available), total=size(memory.total))
    if memory.swap is None:
        return ram
    amount = size(memory.swap) if memory.swap >= 2**20 else say("fact.none")
    return say("fact.with-swap", ram=ram, swap=swap_name(snapshot), size=amount)


def _gpu(gpu: Gpu) -> str:
    parts = (gpu.arch, gpu.memory and size(gpu.memory), gpu.driver and f"driver {gpu.driver}")
    details = ", ".join(part for part in parts if part)
    return f"{gpu.name} ({details})" if details else gpu.name
