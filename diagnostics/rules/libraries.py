"""Is each library there once, does it fit this torch, and does it import?"""

import re
from collections.abc import Iterator

from ...faults import Severity, builds, finding, say, shell
from ..snapshot import Library, Snapshot
from . import overview
from .terms import TRIALS, PlannedTrial, Problem, Question

# The fault of a library that will not import, whose fix also puts a sound copy in place.
_FAULTS = {
    "torch": "torch-broken",
    "torchvision": "torch-family-mismatch",
    "torchaudio": "torch-family-mismatch",
    "triton": "triton-broken",
    "sageattention": "sage-abi-mismatch",
    "sageattn3": "sage3-broken",
    "xformers": "xformers-mismatch",
    "flash_attn": "flash-attn-mismatch",
}


def torch(snapshot: Snapshot) -> Iterator[Question]:
    if snapshot.libraries is None:
        return
    library, other, elsewhere = snapshot.library("torch"), snapshot.python.of_comfyui, ""
    if other:
        path = shell.quote(other, shell.shell_of(overview.machine(snapshot)))
        elsewhere = say("fix.other-python", path=path)
    if not (library and library.origin):
        problem = Problem("torch-missing", f"{snapshot.python.path} finds no torch.", fix=elsewhere)
        yield Question("import torch", say("check.import", module="torch"), problems=[problem])
        return
    if other:
        problem = Problem("other-python", f"This report is about {snapshot.python.path}.", fix=elsewhere)
        yield Question("python", say("check.python"), problems=[problem])
    yield _import(snapshot, "torch", library, [], severity="error")


def companions(snapshot: Snapshot) -> Iterator[Question]:
    for module in list(_FAULTS)[1:]:
        library = snapshot.library(module)
        if library:
            needs = [] if module == "triton" else ["import torch", "torch build"]
            needs += ["import triton"] * module.startswith("sage")
            yield _import(snapshot, module, library, needs)
        elif module == "triton" and snapshot.library("sageattention"):
            evidence = "SageAttention is installed, and imports Triton, which is not."
            problem = Problem("triton-missing", evidence)
            name = say("check.import", module=module)
            yield Question("import triton", name, problems=[problem], needs=["import torch"])
    mismatch, old = triton_mismatch(snapshot), _old_sage(snapshot.version("sageattention"))
    if mismatch:
        yield Question("triton version", say("check.triton-version"), "", [mismatch], needs=["import triton"])
    if old:
        yield Question("sage version", say("check.sage-version"), "", [old], needs=["import sageattention"])


def triton_mismatch(snapshot: Snapshot) -> Problem | None:
    """Only a warning by itself: the trial of Inductor shows whether this pair fails."""
    torch_version, version = snapshot.version("torch"), snapshot.version("triton")
    wanted, series = builds.triton_for(torch_version), builds.numbers(version)[:2]
    own_pair = builds.numbers(torch_version)[:2] == (2, 4) and series == (3, 0)
    if not (wanted and series) or "dev" in torch_version or own_pair or series == builds.numbers(wanted):
        return None
    evidence = f"torch {torch_version} goes with Triton {wanted}, but {version} is installed."
    return Problem("triton-torch-mismatch", evidence, "warning")


def _old_sage(version: str) -> Problem | None:
    release = builds.numbers(version)
    if (1, 0, 4) <= release < (1, 0, 6):
        evidence = (
            f"SageAttention {version} casts v only when q is bf16. A model that mixes types, as CogVideoX "
            "does, ends in a CompilationError about fp16 and bf16."
        )
        return Problem("sage-dtype", evidence, "warning")
    if release and release < (1, 0, 4):
        evidence = f"SageAttention {version} lacks `tensor_layout`, which ComfyUI passes."
        return Problem("sage-api-mismatch", evidence, "warning")
    return None


def _import(
    snapshot: Snapshot, module: str, library: Library, needs: list[str], severity: Severity | None = None
) -> Question:
    fault, name = _FAULTS[module], say("check.import", module=module)
    install = _install(snapshot, module, library)
    mismatch = "" if module in ("torch", "triton") else mismatch_of(snapshot, module, library)
    plan = PlannedTrial(TRIALS + "import_library", {"module": module}, fault, severity=severity)
    suspects = [Problem(fault, mismatch)] if mismatch and not install else []
    return Question(str(name), name, library.version, [install], suspects, plan, needs)


def _install(snapshot: Snapshot, module: str, library: Library) -> Problem | None:
    machine = overview.machine(snapshot)
    beside = [copy for copy in library.copies if copy.folder == library.folder]
    hidden = [copy for copy in library.copies if copy.folder != library.folder and copy.has_files]
    again = finding(_FAULTS[module], "", machine).fix
    folder = library.folder + ("\\" if snapshot.system.name == "windows" else "/") + module
    if not library.origin:
        if not library.copies:
            fix = say("fix.delete-folder", folder=folder)
            return Problem("install-incomplete", f"{folder} is a leftover folder, not a library.", fix=fix)
        copy = library.copies[0]
        evidence = f"pip lists {copy.project} {copy.version} in {copy.folder}, but its files are gone."
        return Problem("install-incomplete", evidence, fix=again)
    if len(beside) > 1:
        names = " and ".join(f"{copy.project} {copy.version}" for copy in beside)
        projects = " ".join(dict.fromkeys(copy.project for copy in beside))
        remove = shell.pip(machine, f"uninstall -y {projects}")
        fix = say("fix.remove-all-copies", remove=remove, again=again)
        return Problem(
            "install-doubled", f"{names} are installed over each other in {library.folder}.", fix=fix
        )
    if other := next((copy for copy in hidden if copy.version != library.version or not beside), None):
        path = library.origin if library.origin.endswith(f"{module}.py") else folder
        evidence = (
            f"`import {module}` finds {path} ({library.version or 'not installed by pip'}), "
            f"which hides {other.project} {other.version} in {other.folder}."
        )
        fix = say("fix.rename-copy", path=path)
        if beside:
            fix = shell.pip(machine, f"uninstall -y {library.project}", "run.use-hidden")
        return Problem("install-shadowed", evidence, fix=fix)
    return None


def mismatch_of(snapshot: Snapshot, module: str, library: Library) -> str:
    """Why a compiled library should not load with this torch, by its version and its record."""
    torch_version, build = snapshot.version("torch"), snapshot.torch_build
    release = builds.numbers(torch_version)
    if not (release and build):
        return ""
    both = f"{library.project or module} {library.version} {{}}, but torch is {torch_version}."
    if library.requires_torch and not _allows(library.requires_torch, torch_version):
        return both.format(f"needs torch{library.requires_torch}")
    tag = library.version.partition("+")[2]
    if made_for := re.search(r"torch(\d+\.\d+)[\d.]*(andhigher)?", tag):
        series = builds.numbers(made_for[1])
        if release[:2] < series or (release[:2] > series and not made_for[2]):
            return both.format(f"was built for torch {made_for[1]}")
    if cuda := re.match(r"cu(1\d)", tag):
        if builds.numbers(build.cuda)[:1] != (int(cuda[1]),):
            return both.format(f"was built for CUDA {cuda[1]}")
    elif tag == "cpu" and module == "torchvision" and build.cuda:
        return both.format("is a CPU-only build")
    return ""


def _allows(specifier: str, version: str) -> bool:
    try:
        from packaging.specifiers import SpecifierSet
    except ImportError:
        pin = re.fullmatch(r"==\s*([\d.]+)(\+\S+)?", specifier)
        return not pin or builds.numbers(pin[1]) == builds.numbers(version)
    try:
        return SpecifierSet(specifier).contains(version, prereleases=True)
    except ValueError:
        return True
