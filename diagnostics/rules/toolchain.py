"""Can Triton build its launcher and assemble a kernel, and can Inductor compile?"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...faults import Severity, builds, say
from ..snapshot import Gpu, Snapshot, Tool
from . import overview
from .libraries import triton_mismatch
from .terms import ASSEMBLE, LAUNCHER, PlannedTrial, Problem, Question


def triton(snapshot: Snapshot) -> Iterator[Question]:
    if not snapshot.library("triton"):
        return
    gpu = overview.first_card(snapshot) or Gpu()
    base, on_gpu = ["import triton", "folder temporary"], bool(gpu.device)
    headers, compiler = missing_headers(snapshot), _compiler(snapshot, "c", "c-compiler-missing")
    innocent = () if headers else ("python-headers-missing",)
    plan = PlannedTrial(LAUNCHER, {"on_gpu": on_gpu}, "launcher-failed", gpu=on_gpu, ruled_out=innocent)
    # Without a GPU the launcher is never cached, and only its compiler can be tried.
    needs, detail = base + ["folder triton"] * on_gpu, snapshot.tools.get("c", Tool()).path
    yield Question("launcher", say("check.launcher"), detail, (), [compiler, headers], plan, needs)
    needs = base + [f"kernel {gpu.device}"] * on_gpu
    if overview.torch_vendor(snapshot) in ("amd", "intel"):
        if on_gpu:
            plan = PlannedTrial(ASSEMBLE, {"capability": None}, "triton-broken", gpu=True)
            needs.append("launcher")
            yield Question("assemble", say("check.triton-kernel"), gpu.name, plan=plan, needs=needs)
        return
    ptxas, answer = snapshot.tools.get("ptxas"), snapshot.answer("assemble")
    detail = say("check.ptxas-for", version=ptxas.version, target=answer.target) if ptxas and answer else ""
    suspect = _ptxas(snapshot, ptxas, gpu) if ptxas else None
    plan = PlannedTrial(ASSEMBLE, {"capability": gpu.capability} if gpu.capability else {}, "triton-broken")
    yield Question("assemble", say("check.ptxas"), detail, (), [suspect], plan, needs)


def inductor(snapshot: Snapshot) -> Iterator[Question]:
    gpu = next((card for card in overview.cards(snapshot) if card.vendor != "apple"), None)
    has_triton = bool(snapshot.library("triton"))
    if snapshot.libraries is None or (gpu and not has_triton):
        return
    needs = ["import torch", "folder temporary"]
    severity: Severity | None = None
    if gpu:
        needs += [f"kernel {gpu.device}", "launcher", "assemble"]
        suspects = [triton_mismatch(snapshot)]
    else:
        suspects = [_compiler(snapshot, "c++", "cxx-compiler-missing"), missing_headers(snapshot)]
        if any(suspects) and not snapshot.tools.get("c++", Tool()).chosen_by:
            # Few people compile on the CPU, so a machine that was never set up for it is not unwell.
            if not has_triton:
                return
            severity = "warning"
            suspects = [problem and replace(problem, severity=severity) for problem in suspects]
        needs += ["launcher"] * any(suspects)
    # The compile guard's own folder, so that each warms the cache for the other.
    own = snapshot.folders.get("compiled")
    env = {"TORCHINDUCTOR_CACHE_DIR": own.path} if own and not own.refusal else {}
    needs += [] if env else ["folder inductor"]
    device = gpu.device if gpu else "cpu"
    plan = PlannedTrial(
        "compile.trial:build", {"device": device}, "inductor-failed", 400, bool(gpu), env, severity
    )
    yield Question("inductor", say("check.inductor-on", device=device), "", (), suspects, plan, needs)


def missing_headers(snapshot: Snapshot) -> Problem | None:
    python = snapshot.python
    series = builds.numbers(python.version)[:2]
    wanted = "python" + "".join(map(str, series))
    lacks = []
    if python.headers == "":
        lacks.append(f"There is no Python.h in {python.include}.")
    elif python.headers and builds.numbers(python.headers)[:2] != series:
        lacks.append(
            f"The headers in {python.include} are those of Python {python.headers}, not {python.version}."
        )
    libraries = python.import_libraries
    if libraries is not None and not any(name.startswith(wanted) for name in libraries):
        lacks.append(f"There is no libs\\{wanted}.lib beside this Python.")
    return Problem("python-headers-missing", " ".join(lacks)) if lacks else None


def _compiler(snapshot: Snapshot, language: str, fault: str) -> Problem | None:
    tool = snapshot.tools.get(language)
    if tool is None or tool.path:
        return None
    if tool.chosen_by:
        value = snapshot.system.variables.get(tool.chosen_by, "")
        return Problem(fault, f"The variable {tool.chosen_by} names {value}, which is not a program here.")
    return Problem(fault, f"No {language.upper()} compiler is on the PATH.")


def _ptxas(snapshot: Snapshot, ptxas: Tool, gpu: Gpu) -> Problem | None:
    sm, version = gpu.capability, builds.numbers(ptxas.version)
    triton_version = snapshot.version("triton")
    if not ptxas.path:
        return Problem("cuda-toolkit-unusable", f"Triton {triton_version} has no ptxas that answers.")
    which = f"{ptxas.path} is from CUDA {ptxas.version}"
    if 0 < sm < 70:
        return Problem("gpu-too-old", f"{gpu.name} is {gpu.arch}.", "warning")
    if sm >= 100 and version < ((12, 8) if sm in (100, 101, 120) else (12, 9)):
        return Problem("ptxas-too-old", f"{which}, which does not know {gpu.name} ({gpu.arch}).")
    # Before 3.2, Triton takes CUDA 12.n to mean PTX 8.n, which has been one too many since 12.6.
    if re.fullmatch(r"3\.[01]\.0", triton_version) and (12, 6) <= version < (13,):
        taken = f"takes PTX 8.{version[1] - 1}, but Triton {triton_version} writes 8.{version[1]}"
        return Problem("ptxas-too-old", f"{which} and {taken}.")
    return None
