"""The steps from a snapshot to the best that its card can run. torch is never among them."""

import ntpath
import re
from dataclasses import dataclass, field
from typing import Any

from ...faults import Machine, builds, rewritten, say, shell
from ..report import runnable
from ..report.redact import redact
from ..rules import abilities, judge, overview
from ..rules.libraries import mismatch_of, triton_mismatch
from ..rules.toolchain import missing_headers
from ..snapshot import Snapshot

# With no quotes of its own, so that it is the same argument in every shell.
_UNZIP = (
    "import io,sys,urllib.request,zipfile;"
    "zipfile.ZipFile(io.BytesIO(urllib.request.urlopen(sys.argv[1]).read())).extractall(sys.argv[2])"
)
_INSTALL = ("-m", "pip", "install", "--no-deps", "--force-reinstall")
_NEWEST_TORCH = (2, 14)  # whose Triton is known to exist
_LAUNCHER = "build Triton's launcher"


@dataclass(frozen=True)
class Step:
    id: str
    title: str
    arguments: tuple[str, ...] = ()  # for the machine's Python
    by_hand: str = ""  # else a command that needs an administrator, and that no script could undo
    proof: tuple[str, ...] = ()  # how the names of doctor's checks begin that must then pass

    def command(self, machine: Machine) -> str:
        words = (shell.quote(word, shell.shell_of(machine)) for word in self.arguments)
        return self.by_hand or " ".join([shell.python(machine), *words])


@dataclass
class Plan:
    machine: Machine
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what this machine can have, and what is in the way
    afterwards: list[str] = field(default_factory=list)  # what to turn on then, and what this torch cannot do

    def to_json(self) -> dict[str, Any]:
        steps = [{"id": s.id, "title": s.title, "command": s.command(self.machine)} for s in self.steps]
        data: dict[str, Any] = redact({"schema": 1, "steps": steps, "notes": self.notes + self.afterwards})
        for step in data["steps"]:
            step["command"] = runnable(f"    {step['command']}").strip()
        data["notes"] = [rewritten(note, runnable) for note in data["notes"]]
        return data


def plan_for(snapshot: Snapshot) -> Plan:
    plan, judged = Plan(overview.machine(snapshot)), judge.judge(snapshot)
    gpu = overview.first_card(snapshot)
    base = (*abilities.BASE, f"kernel {gpu and gpu.device}")
    obstacles = [found for found in judged.findings if found.id in map(judged.causes.get, base)]
    if obstacles and not (gpu and snapshot.answer(base[-1])):
        plan.notes += [say("setup.mend-first", title=obstacles[0].title), obstacles[0].fix]
    elif snapshot.libraries is None or snapshot.torch_build is None:
        plan.notes.append(say("setup.torch-unknown"))
    elif not gpu:
        plan.notes.append(say("setup.no-gpu"))
    elif reason := abilities.no_triton(snapshot):
        plan.notes += [reason, *[say("setup.leaves-torch")] * (gpu.capability >= 70)]
    elif gpu.vendor == "nvidia":
        _for_nvidia(plan, snapshot, judged.causes)
    elif gpu.vendor == "intel":
        plan.notes.append(say("setup.intel"))
    else:
        on_windows = snapshot.system.name == "windows"
        plan.notes += [say("setup.amd"), say("setup.amd-windows" if on_windows else "setup.amd-linux")]
    if abilities.kitchen_fits(snapshot):
        plan.notes.append(say("ability.kitchen-should-serve"))
    if snapshot.python.has_pip is False and any(step.arguments[:2] == ("-m", "pip") for step in plan.steps):
        plan.steps.insert(0, Step("pip", say("setup.add-pip"), ("-m", "ensurepip")))
    if not (plan.steps or plan.notes):
        plan.notes.append(say("setup.complete"))
    if gpu and gpu.vendor == "nvidia" and any(step.id in ("triton", "sage") for step in plan.steps):
        cuda = re.search(r"\+cu(\d\d)", plan.machine.torch)
        plan.afterwards = [
            say("setup.then-turn-on"),
            *[say("setup.no-kitchen-kernels", torch=plan.machine.torch)] * bool(cuda and int(cuda[1]) < 13),
            *[say("setup.no-fp8-compile")] * (gpu.capability < 89),
        ]
    return plan


def _for_nvidia(plan: Plan, snapshot: Snapshot, causes: dict[str, str]) -> None:
    machine, windows = plan.machine, snapshot.system.name == "windows"
    series = builds.triton_for(machine.torch)
    project, triton = "triton-windows" if windows else "triton", snapshot.library("triton")
    copies = [copy.project for copy in triton.copies] if triton else []
    if not triton or triton_mismatch(snapshot) or "import triton" in causes or len(copies) > 1:
        if not (2, 5) <= builds.numbers(machine.torch)[:2] <= _NEWEST_TORCH:
            plan.notes.append(say("setup.no-triton", torch=machine.torch))
            return
        if others := tuple(dict.fromkeys(name for name in copies if name != project)):
            remove = ("-m", "pip", "uninstall", "-y", *others)
            plan.steps.append(Step("remove-triton", say("setup.remove-triton"), remove))
        proof = ("import triton", _LAUNCHER, "assemble", "compile with Inductor on cuda")
        title = say("setup.install-triton", series=series)
        plan.steps.append(Step("triton", title, (*_INSTALL, f"{project}=={series}.*"), proof=proof))
    (_windows_tools if windows else _linux_tools)(plan, snapshot)
    _sage(plan, snapshot, causes)


def _windows_tools(plan: Plan, snapshot: Snapshot) -> None:
    if not missing_headers(snapshot) or snapshot.answer("launcher"):
        return
    python = snapshot.python
    # A virtual environment, such as StabilityMatrix's, takes them from the Python that it was made from.
    home = ntpath.dirname(python.include or python.path)
    if address := builds.headers_zip(python.version):
        title = say("setup.add-headers")
        plan.steps.append(Step("python-headers", title, ("-c", _UNZIP, address, home), proof=(_LAUNCHER,)))
    else:
        plan.notes.append(say("setup.no-headers", version=python.version, home=home))


def _linux_tools(plan: Plan, snapshot: Snapshot) -> None:
    compiler, version = snapshot.tools.get("c"), ".".join(snapshot.python.version.split(".")[:2])
    if missing_headers(snapshot) and not snapshot.answer("launcher") and builds.numbers(version):
        command = "sudo apt install python{}.{}-dev".format(*builds.numbers(version), 0)
        plan.steps.insert(0, Step("python-headers", say("setup.headers"), by_hand=command))
    if compiler and not (compiler.path or compiler.chosen_by):
        command = "sudo apt install build-essential"
        plan.steps.insert(0, Step("c-compiler", say("setup.c-compiler"), by_hand=command))


def _sage(plan: Plan, snapshot: Snapshot, causes: dict[str, str]) -> None:
    machine, release = plan.machine, builds.numbers(snapshot.version("sageattention"))
    own = ("sage-abi-mismatch", "sage-arch-unsupported", "install-incomplete", "install-doubled")
    broken = any(causes.get(key) in own for key in ("import sageattention", "attention"))
    # A build for another torch is not looked at while Triton is missing.
    sage = snapshot.library("sageattention")
    if sage and not snapshot.answer("import sageattention"):
        broken = broken or bool(mismatch_of(snapshot, "sageattention", sage))
    wheel = builds.sage_wheel(machine)
    if release >= ((2, 2) if wheel else (2,)) and not broken:
        return
    if wheel:
        plan.steps.append(_sage_step("2.2", wheel))
        return
    plan.notes.append(say("setup.no-sage-wheel", gpu=machine.gpu_name, torch=machine.torch))
    if builds.sm(machine) >= 80 and machine.system == "linux":
        plan.notes.append(builds.install_sage(machine))
        if release < (1, 0, 6) or broken:
            plan.steps.append(_sage_step("1.0.6", "sageattention==1.0.6"))


def _sage_step(version: str, package: str) -> Step:
    proof = ("import sageattention", "run the attention kernel sage")
    return Step("sage", say("setup.install-sage", version=version), (*_INSTALL, package), proof=proof)
