"""Does this torch fit each GPU and its driver, and do kernels, attention and convolutions run on it?"""

import re
from collections.abc import Iterator

from ...faults import CATALOGUE, Severity, builds, finding, recognise, say
from ..snapshot import Gpu, Snapshot
from . import overview
from .terms import TRIALS, PlannedTrial, Problem, Question

_ATTENTION_LIBRARIES = ("sageattention", "sageattn3", "comfy_kitchen")


def driver(snapshot: Snapshot) -> Iterator[Question]:
    if not snapshot.library("torch") or snapshot.torch_build is None:
        return
    vendor, version = overview.torch_vendor(snapshot), snapshot.version("torch")
    wrong = _wrong_build(snapshot, vendor)
    yield Question("torch build", say("check.torch-build"), version, [wrong], needs=["import torch"])
    if not vendor:
        return
    old = _old_driver(snapshot)
    listed = [gpu for gpu in snapshot.gpus if gpu.vendor == vendor and not overview.gpus_hidden(snapshot)]
    answer, problems = snapshot.answer("devices"), []
    if answer and listed and not answer.devices:
        evidence = f"The system lists {listed[0].name}, but torch {version} finds no GPU. {answer.reason}"
        named = next((match.fault for match in recognise(answer.reason)), "gpu-not-found")
        # A container that was given no GPU still sees its host's cards.
        severity: Severity = "error" if listed[0].memory else "warning"
        problems = [old or Problem(named, evidence.strip(), severity)]
    detail = ", ".join(gpu.name for gpu in overview.cards(snapshot)) or say("check.no-gpu")
    plan = PlannedTrial(TRIALS + "devices", {}, "gpu-not-found", gpu=True, severity="error")
    yield Question("devices", say("check.devices"), detail, problems, [old], plan, ["torch build"])


def _wrong_build(snapshot: Snapshot, vendor: str) -> Problem | None:
    if overview.gpus_hidden(snapshot) or any(g.vendor == vendor and _is_card(g) for g in snapshot.gpus):
        return None
    gpu = next(filter(_is_card, snapshot.gpus), None)
    if not gpu or (vendor and overview.cards(snapshot) and gpu.vendor != "nvidia"):
        return None
    evidence = f"torch {snapshot.version('torch')} cannot use this machine's {gpu.name}."
    fault = "torch-wrong-vendor" if vendor else "torch-cpu-build"
    fix = finding(fault, "", overview.machine(snapshot, gpu)).fix
    # AMD and Intel cards also run through DirectML and ZLUDA, on builds that look wrong.
    return Problem(fault, evidence, "error" if gpu.vendor == "nvidia" and not vendor else "warning", fix)


def _is_card(gpu: Gpu) -> bool:
    """Worth a GPU build of torch, unlike the graphics inside an office computer's processor."""
    if gpu.vendor == "nvidia":
        return bool(gpu.driver) and not 0 < gpu.capability < 50
    if gpu.vendor == "amd":
        return gpu.memory > 6 * 2**30 or bool(re.search(r"RX ?[679]\d{3}|80[456]0S|Instinct", gpu.name))
    return gpu.vendor == "intel" and bool(re.search(r"Arc\b.* [AB]\d\d", gpu.name))


def _old_driver(snapshot: Snapshot) -> Problem | None:
    """Within one major release of CUDA, an older driver serves a newer build."""
    machine = overview.machine(snapshot)
    cuda = snapshot.torch_build.cuda if snapshot.torch_build else ""
    served = builds.driver_cuda(machine)
    if overview.gpus_hidden(snapshot) or not served or served[:1] >= builds.numbers(cuda)[:1]:
        return None
    needed = f"torch {machine.torch} needs CUDA {cuda}"
    return Problem("driver-too-old", f"Driver {machine.driver} serves CUDA {served[0]}, and {needed}.")


def kernels(snapshot: Snapshot) -> Iterator[Question]:
    for index, gpu in enumerate(overview.cards(snapshot)):
        # ComfyUI works on the first GPU; another may only drive a screen.
        severity: Severity = "warning" if index else "error"
        lacking = _lacking_arch(snapshot, gpu)
        suspects = [Problem("torch-arch-missing", lacking, severity)] if lacking else []
        arguments = {"device": gpu.device}
        plan = PlannedTrial(TRIALS + "kernel", arguments, "gpu-kernel-failed", gpu=True, severity=severity)
        name = say("check.kernel", device=gpu.device)
        yield Question(f"kernel {gpu.device}", name, gpu.name, (), suspects, plan, ["devices"])


def _lacking_arch(snapshot: Snapshot, gpu: Gpu) -> str:
    version, sm = snapshot.version("torch"), gpu.capability
    archs = answer.archs if (answer := snapshot.answer("import torch")) else []
    if archs and gpu.arch:
        if gpu.arch in archs or any(_serves(arch, sm) for arch in archs):
            return ""
        return f"{gpu.name} is {gpu.arch}, and torch {version} has kernels for {' '.join(archs)}."
    cuda = builds.numbers(snapshot.torch_build.cuda) if snapshot.torch_build else ()
    if cuda and sm >= 100 and cuda < (12, 8):
        return f"{gpu.name} is {gpu.arch}, which needs a build for CUDA 12.8 or later; torch is {version}."
    if 0 < sm < (75 if cuda >= (13,) else 50 if cuda >= (12,) else 0):
        return f"{gpu.name} is {gpu.arch}, which torch {version} no longer serves."
    return ""


def _serves(arch: str, sm: int) -> bool:
    """Machine code runs on later GPUs of its generation, and PTX on every later one."""
    found = re.fullmatch(r"(sm|compute)_(\d{2,3})[af]?", arch)
    return bool(found and int(found[2]) <= sm and (found[1] == "compute" or int(found[2]) // 10 == sm // 10))


def attention(snapshot: Snapshot) -> Iterator[Question]:
    """On the first GPU, or on the CPU under Triton's interpreter."""
    gpu = overview.first_card(snapshot)
    if not (any(map(snapshot.library, _ATTENTION_LIBRARIES)) and (gpu or overview.interpreted(snapshot))):
        return
    device, fault = gpu.device if gpu else "cpu", "attention-kernel-failed"
    answer, sage = snapshot.answer("attention"), snapshot.version("sageattention")
    names, problems = answer.kernels if answer else [], []
    if answer and gpu and sage and not any(name.startswith("sage") for name in names):
        evidence = f"SageAttention {sage} has no kernel for {gpu.name} ({gpu.arch})."
        problems = [Problem("sage-arch-unsupported", evidence, "warning")]
    plan = PlannedTrial(TRIALS + "attention_kernels", {"device": device}, fault, gpu=bool(gpu))
    needs = ["import torch", "devices", f"kernel {device}"]
    detail = ", ".join(names) or say("fact.none")
    yield Question("attention", say("check.list-kernels"), detail, problems, (), plan, needs)
    working = overview.working_kernels(snapshot).keys()
    for name in names:
        # Whatever stops one kernel is only a note while another works.
        yield _kernel(snapshot, name, gpu, is_note=bool(working - {name}))


def _kernel(snapshot: Snapshot, name: str, gpu: Gpu | None, is_note: bool) -> Question:
    key, needs, detail, problems = f"attention {name}", ["attention"], "", []
    fault = "attention-candidate-failed" if is_note else "attention-kernel-failed"
    if name.startswith("sage"):
        needs += ["import sageattn3" if name == "sage3" else "import sageattention"]
        needs += ["folder triton", "launcher", "assemble"] * bool(gpu)
    if result := snapshot.answer(key):
        worst = max(result.errors.values(), default=None)
        detail = say("check.not-offered") if worst is None else say("check.off-by", error=f"{worst:.3f}")
        for variant, seen in result.failures.items():
            evidence = f"{result.label}, {variant}: {seen.evidence}"
            problems += [
                Problem(fault, evidence, "info") if is_note else Problem(seen.fault, evidence, "warning")
            ]
    arguments, others = {"name": name, "device": gpu.device if gpu else "cpu"}, tuple(CATALOGUE) * is_note
    plan = PlannedTrial("attention.trial:try_kernel", arguments, fault, 240, bool(gpu), ruled_out=others)
    return Question(key, say("check.attention-kernel", name=name), detail, problems, (), plan, needs)


def convolutions(snapshot: Snapshot) -> Iterator[Question]:
    """As ComfyUI runs a VAE: in bf16 where that is fast, and with MIOpen only on older AMD cards."""
    if snapshot.libraries is None:
        return
    for gpu in overview.cards(snapshot) or [Gpu(device="cpu")]:
        new_amd = gpu.vendor == "amd" and not gpu.arch.startswith(overview.OLD_AMD)
        dtype = "bfloat16" if new_amd or gpu.capability >= 80 or gpu.vendor == "intel" else "float32"
        arguments = {"device": gpu.device, "dtype": dtype, "vendor_library": not new_amd}
        plan = PlannedTrial(TRIALS + "convolution", arguments, "convolution-failed", 180, bool(gpu.vendor))
        name, needs = say("check.convolution", device=gpu.device), ["import torch", f"kernel {gpu.device}"]
        yield Question(f"convolution {gpu.device}", name, dtype, plan=plan, needs=needs)


def watchdog(snapshot: Snapshot) -> Iterator[Question]:
    """Every Windows machine has one, so it is a finding only once it has struck."""
    seconds, resets = snapshot.watchdog.seconds, snapshot.watchdog.resets
    if seconds is None or not overview.cards(snapshot):
        return
    detail = say("check.watchdog-after", seconds=seconds) if seconds else say("check.watchdog-off")
    problems = []
    if resets and 0 < seconds < 60:
        evidence = f"{detail}. Its event log shows {resets} such reset(s) in the last seven days."
        problems = [Problem("gpu-watchdog-timeout", evidence, "warning")]
    yield Question("watchdog", say("check.watchdog"), detail, problems)
