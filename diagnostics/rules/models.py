"""Is a model file whole, can this machine serve its number types, and will it fit in memory?"""

import ntpath
import re
from collections.abc import Iterator

from ...faults import Severity, builds, join, say
from ..collect.model_header import BITS
from ..snapshot import Gpu, Model, Snapshot
from . import overview
from .terms import ASSEMBLE, PlannedTrial, Problem, Question, size

_FIRST_TORCH = {"F8_E4M3": (2, 1), "F8_E5M2": (2, 1), "F8_E8M0": (2, 7), "F4": (2, 8)}


def models(snapshot: Snapshot) -> Iterator[Question]:
    gpu = overview.first_card(snapshot) or Gpu()
    fp8 = []
    for index, model in enumerate(snapshot.models):
        key, name = f"model {index}", ntpath.basename(model.path)
        shares = (say("model.share", size=size(n), dtype=dtype) for dtype, n in sorted(model.dtypes.items()))
        detail = model.other_format or say("model.tensors", tensors=model.tensors, types=join(", ", shares))
        if model.damage:
            misnamed = "rename it" in model.damage
            fix = say("fix.file-ending") if misnamed else say("fix.download-again", name=name)
            problems = [Problem("model-file-corrupt", f"{model.path}: {model.damage}.", fix=fix)]
        elif model.other_format:
            problems = [Problem("model-not-checked", f"{model.path} is {model.other_format}.")]
        else:
            reasons = _types(snapshot, gpu, model)
            problems = [Problem("model-dtype-unsupported", f"{name} {reason}") for reason in reasons]
        yield Question(key, say("check.read-model", name=name), detail, problems)
        if snapshot.memory.total:
            yield _memory(snapshot, gpu, model, name, key)
        if model.dtypes.get("F8_E4M3"):
            fp8.append(name)
    if fp8 and snapshot.library("triton") and 0 < gpu.capability < 89:
        yield _fp8(snapshot, gpu, ", ".join(fp8))


def _types(snapshot: Snapshot, gpu: Gpu, model: Model) -> Iterator[str]:
    torch = builds.numbers(snapshot.version("torch"))
    for dtype in model.dtypes:
        if dtype not in BITS or dtype.startswith("F6"):
            yield f"holds {dtype}, which is not a type that torch is known to load."
        elif torch and torch < _FIRST_TORCH.get(dtype, ()):
            yield f"holds {dtype}, which torch {snapshot.version('torch')} lacks."
        elif gpu.vendor == "apple" and dtype.startswith(("F8", "F4", "F64")):
            yield f"holds {dtype}, which Apple GPUs cannot hold."
    if 0 < gpu.capability < 80 and model.dtypes.get("BF16", 0) > model.size / 2:
        yield f"is in bf16, which {gpu.name} ({gpu.arch}) lacks. It runs cast to fp16 or fp32."


def _fp8(snapshot: Snapshot, gpu: Gpu, names: str) -> Question:
    library, suspects = snapshot.library("triton"), []
    version = snapshot.version("triton")
    post = re.search(r"post(\d{1,6})", version)
    release = (*builds.numbers(version), int(post[1]) if post else 0)
    if not (library and library.project == "triton-windows" and release >= (3, 5, 0, 21)):
        evidence = f"{names}: fp8 e4m3 weights, on {gpu.name} ({gpu.arch}) with Triton {version}."
        suspects = [Problem("fp8-unsupported-arch", evidence, "warning")]
    arguments = {"capability": gpu.capability, "dtype": "fp8e4nv"}
    plan = PlannedTrial(ASSEMBLE, arguments, "fp8-unsupported-arch", severity="warning")
    return Question("assemble fp8", say("check.fp8", names=names), gpu.arch, (), suspects, plan, ["assemble"])


def _memory(snapshot: Snapshot, gpu: Gpu, model: Model, name: str, key: str) -> Question:
    """Loading maps the file and copies its weights. Windows counts the mapping too; Linux can drop it."""
    memory, windows = snapshot.memory, snapshot.system.name == "windows"
    peak = model.size * (2 if windows else 1)
    swap = overview.swap_name(snapshot)
    detail = say(
        "model.loading",
        name=name,
        size=size(model.size),
        peak=size(peak),
        ram=size(memory.available),
        swap_free=size(memory.swap_free),
        swap=swap,
    )
    if gpu.memory and model.size > gpu.memory:
        detail = join(" ", [detail, say("model.larger-than-gpu", size=size(gpu.memory))])
    problems = []
    if peak > memory.available:
        # What is in use now may be other models, which ComfyUI would unload.
        hopeless = peak > memory.total + (memory.swap or 0)
        impact = say("model.will-fail") if hopeless else say("model.may-spill", swap=swap)
        severity: Severity = "error" if hopeless else "warning"
        problems = [Problem("ram-exhausted", str(detail), severity, "", impact, say("model.too-large"))]
    return Question(f"{key} memory", say("check.model-memory", name=name), detail, problems, needs=[key])
