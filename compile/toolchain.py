"""Check the compiler before the model is touched, and repair what can be repaired from inside the pack."""

import contextlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..faults import CATALOGUE
from ..faults.builds import PTXAS_VARIABLES
from ..runtime import trials
from ..runtime.guard import Guard
from ..runtime.path import FastPath, TrialPlan
from ..runtime.swapping import ABSENT, swapped
from ..store import environment, verdicts
from ..store.verdicts import Subject, Verdict
from . import cache, internals, ptxas

FAULT = "compile-failed"
_TRIAL_SECONDS = 300
_REMEDIES = {
    **dict.fromkeys(
        ("compile-cache-corrupt", "cache-not-writable", "path-too-long", "triton-dll-load"), "cache"
    ),
    **dict.fromkeys(("ptxas-failed", "ptxas-too-old", "cuda-toolkit-unusable"), "ptxas"),
}
_TRITON_CACHE = "TRITON_CACHE_DIR"


class Toolchain:
    """Lives for one run, so that `accelguard reset` and a changed environment reach the next."""

    def __init__(self, device: torch.device, guard: Guard, waits: bool = True, own: bool = True) -> None:
        """Unless it is the pack's `own`, it is another pack's: with no trial, and with torch's own cache."""
        self.device, self.guard, self.waits, self.own = device, guard, waits, own
        self._loaded = False
        self._wanted = cache.folder() if own else os.environ.get(cache.VARIABLE) or internals.cache_folder()
        self.machine = environment.fingerprint(device, ("triton",), toolchain=True)
        self._key = f"{self.machine} {self._wanted} {os.environ.get(_TRITON_CACHE)}"
        self._record = Subject("compile/repairs", self._key, "")
        self._tried: set[str] = set()
        # "cache" or "ptxas" -> the fault that was met, and the folder or program used instead.
        known = verdicts.facts_of(self._record, dict[str, list[str]]) or {}
        self._repairs = {
            name: made for name, made in known.items() if len(made) == 2 and made[0] in _REMEDIES
        }

    @property
    def folder(self) -> str:
        return self._repairs["cache"][1] if "cache" in self._repairs else self._wanted

    @property
    def env(self) -> dict[str, str]:
        env = {cache.VARIABLE: cache.alias(self.folder)}
        if "cache" in self._repairs:
            env[_TRITON_CACHE] = os.path.join(self.folder, "t")
        if "ptxas" in self._repairs:
            env |= dict.fromkeys(PTXAS_VARIABLES, self._repairs["ptxas"][1])
        return env

    def subject(self, name: str, label: str) -> Subject:
        # Not which fresh folder: a failure that outlives one is remembered, and no more are made for it.
        return Subject(name, f"{self._key} {'cache' in self._repairs} {self._repairs.get('ptxas')}", label)

    def check(self) -> Verdict:
        """No fault if code can be compiled here. Where no job waits, a child's build is trial enough."""
        if missing := self._missing():
            return missing
        if fault := cache.problem(self.folder):
            self.repair(fault)
        return self.tried(self.waits, self.device) if self.own else Verdict()

    def tried(self, hold: bool = True, room_on: torch.device | None = None) -> Verdict:
        """The verdict of the trial, or without `hold` what is remembered of it."""

        def trial() -> TrialPlan | None:
            plan = self.plan("compile.trial:build", {"device": str(self.device)}, _TRIAL_SECONDS)
            return plan._replace(meanwhile=self.load, awaited=True, room_on=room_on) if hold else None

        verdict = self.admit(FastPath(self.subject("compile/toolchain", "torch.compile"), FAULT), trial)
        # A child may get no context on the card, where this process has one.
        return Verdict() if trials.says_nothing(verdict) else verdict

    def admit(self, path: FastPath, trial: Callable[[], TrialPlan | None] = lambda: None) -> Verdict:
        """As the guard does, and again after each repair that has not been made yet."""
        verdict = self.guard.admit(path, trial())
        if _REMEDIES.get(verdict.fault) not in self._repairs and self.repair(verdict.fault, path):
            return self.admit(path, trial)
        if not verdict.fault:
            self._tell()
        return verdict

    def explained(self, failure: Verdict) -> Verdict:
        """Triton's compiler writes its message only to standard error, which a trial keeps."""
        if self.own or "CalledProcessError" not in failure.evidence:
            return failure
        found = self._try_triton("launcher", self.env, on_gpu=self.device.type != "cpu")
        return found if found.fault else failure

    def load(self) -> None:
        """Import Inductor, which takes seconds. A failure is met again where it can be reported."""
        if not self._loaded:
            self._loaded = True
            with contextlib.suppress(Exception), self.applied():
                internals.load_inductor()

    def plan(self, target: str, arguments: dict[str, Any], timeout: float) -> TrialPlan:
        """The trial and the builds share one child."""
        plan = TrialPlan(target, arguments, timeout, self.env, room_on=self.device, lane="compile")
        return plan._replace(awaited=self.waits, shares=f"{self._key} {self.env}")

    def repair(self, fault: str, path: FastPath | None = None) -> bool:
        """Try each remedy once a job. True if `path` is worth another go."""
        remedy = _REMEDIES.get(fault)
        if remedy is None or remedy in self._tried:
            return False
        self._tried.add(remedy)
        if not (other := cache.fresh() if remedy == "cache" else self._other_ptxas()):
            return False
        self._repairs[remedy] = [fault, other]
        verdicts.remember(self._record, Verdict(facts=self._repairs))
        internals.forget_paths()
        if path:
            path.subject = self.subject(path.subject.name, path.subject.label)
        return True

    def applied(self) -> contextlib.AbstractContextManager[None]:
        """For building and loading: torch reads these from the environment only.

        Inductor adds Triton's folder, which is undone too.
        """
        if not self.own and self.env == {cache.VARIABLE: self._wanted}:
            return contextlib.nullcontext()
        present = {name: os.environ.get(name, ABSENT) for name in (_TRITON_CACHE, *PTXAS_VARIABLES)}
        return swapped((os.environ, name, value) for name, value in (present | self.env).items())

    def repaired(self, first: bool = True) -> contextlib.AbstractContextManager[None]:
        """For tracing, and for a graph's first launch, in which Triton may build more kernels."""
        return self.applied() if first and self._repairs else contextlib.nullcontext()

    def _tell(self) -> None:
        for fault, path in self._repairs.values():
            label = f"{CATALOGUE[fault].title} [{fault}]"
            self.guard.note(label, Verdict("compile-repaired", f"using {path}"))

    def _missing(self) -> Verdict | None:
        """What can be ruled out with no child process."""
        if self.device.type in ("cuda", "xpu") and importlib.util.find_spec("triton") is None:
            return Verdict("triton-missing", "Triton is not installed in this Python")
        usual = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
        compilers = internals.cxx_compilers() or (os.environ.get("CXX", usual),)
        if self.device.type == "cpu" and not any(map(shutil.which, compilers)):
            return Verdict(
                "cxx-compiler-missing", f"no C++ compiler was found (tried {', '.join(compilers)})"
            )
        return None

    def _other_ptxas(self) -> str | None:
        """One that passes a trial, and is not the one that the user's setting names."""
        named = {os.path.realpath(os.environ[name]) for name in PTXAS_VARIABLES if name in os.environ}
        major, minor = torch.cuda.get_device_capability(self.device) if self.device.type == "cuda" else (8, 9)
        capability = 10 * major + minor
        for path in ptxas.programs():
            env = self.env | dict.fromkeys(PTXAS_VARIABLES, path)
            if not (path in named or self._try_triton("assemble", env, capability=capability).fault):
                return path
        return None

    def _try_triton(self, trial: str, env: dict[str, str], **arguments: Any) -> Verdict:
        subject = self.subject(f"compile/{trial}/{env.get(PTXAS_VARIABLES[0])}", "Triton")
        plan = TrialPlan(f"compile.triton_trials:{trial}", arguments, 60, env)
        return self.guard.admit(FastPath(subject, FAULT), plan)
