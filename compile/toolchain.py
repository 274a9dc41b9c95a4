"""Check the compiler before the model is touched, and repair what can be repaired from inside the pack."""

import contextlib
import glob
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace

import torch

from ..faults import CATALOGUE
from ..isolation import environment, verdicts
from ..isolation.lifecycle import Lifecycle
from ..isolation.verdicts import Subject, Verdict
from . import cache, internals

FAULT = "compile-failed"
_PROBE_SECONDS = 300
_CACHE_FAULTS = ("compile-cache-corrupt", "cache-not-writable", "path-too-long", "triton-dll-load")
_PTXAS_FAULTS = ("ptxas-failed", "ptxas-too-old", "cuda-toolkit-unusable")
_PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_TRITON_CACHE = "TRITON_CACHE_DIR"


class Toolchain:
    """Lives for one job, so that `accelguard reset` and a changed environment reach the next."""

    def __init__(self, device: torch.device, life: Lifecycle) -> None:
        self.device, self.life = device, life
        self._wanted = cache.folder()
        machine = environment.fingerprint(device, ("triton",), toolchain=True)
        self._key = f"{machine} {self._wanted} {os.environ.get(_TRITON_CACHE)}"
        self._record = Subject("compile/repairs", self._key, "")
        self._tried: set[str] = set()
        # For each repair: the variables that it sets, and what to tell the user.
        known = getattr(verdicts.recall(self._record), "facts", None)
        self._repairs: dict[str, dict[str, str]] = known if _well_formed(known) else {}

    @property
    def env(self) -> dict[str, str]:
        env = {cache.VARIABLE: self._wanted}
        for repair in self._repairs.values():
            env |= {name: value for name, value in repair.items() if name != "said"}
        return env

    def subject(self, name: str, label: str) -> Subject:
        # Not the cache folder: a temporary one differs at each start, and its verdicts would pile up.
        return Subject(name, f"{self._key} {sorted(self._repairs)} {self._repairs.get('ptxas')}", label)

    def check(self) -> Verdict:
        """A verdict with no fault if code can be compiled here, with repairs where they were needed."""
        if missing := self._missing():
            return missing
        cache.trim(self.env[cache.VARIABLE])
        if fault := cache.problem(self.env[cache.VARIABLE]):
            self.repair(Verdict(fault, self.env[cache.VARIABLE]))
        while True:
            subject = self.subject("compile/toolchain", "torch.compile")
            arguments = {"device": str(self.device)}
            verdict = self.life.probe(
                subject, "compile.probe:build", arguments, fault=FAULT, timeout=_PROBE_SECONDS, env=self.env
            )
            if not (verdict.fault and self.repair(verdict)):
                break
        if not verdict.fault:
            self.tell()
        return verdict

    def repair(self, verdict: Verdict) -> bool:
        """Try each remedy once a job. True if compiling is worth another go."""
        kind = (
            "cache" if verdict.fault in _CACHE_FAULTS else "ptxas" if verdict.fault in _PTXAS_FAULTS else ""
        )
        if not kind or kind in self._tried:
            return False
        self._tried.add(kind)
        # A failure that outlived a fresh folder is not the folder's, and a new one each job would pile up.
        stale = self.life.recall(self.subject("compile/toolchain", ""))
        if kind in self._repairs and stale and stale.fault == verdict.fault:
            return False
        repair = self._fresh_cache() if kind == "cache" else self._other_ptxas()
        if repair is None:
            return False
        repair["said"] += f" {CATALOGUE[verdict.fault].title} [{verdict.fault}]."
        self._repairs[kind] = repair
        verdicts.remember(self._record, Verdict(facts=self._repairs))
        return True

    def tell(self) -> None:
        for kind, repair in self._repairs.items():
            self.life.note(f"The {kind}", Verdict("compile-repaired", repair["said"]))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """torch reads these from the environment only. Inductor adds Triton's folder, which is undone too."""
        before = {name: os.environ.get(name) for name in (cache.VARIABLE, _TRITON_CACHE, *_PTXAS_VARIABLES)}
        os.environ.update(self.env)
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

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

    def _fresh_cache(self) -> dict[str, str] | None:
        try:
            folder = cache.fresh()
        except OSError:
            return None
        said = f"using the fresh folder {folder} instead of {self.env[cache.VARIABLE]}."
        return {cache.VARIABLE: folder, _TRITON_CACHE: os.path.join(folder, "t"), "said": said}

    def _other_ptxas(self) -> dict[str, str] | None:
        for path in _ptxas_programs():
            env = dict.fromkeys(_PTXAS_VARIABLES, path)
            subject = replace(self._record, name=f"compile/ptxas/{path}", label=path)
            target = "compile.toolchain_probes:assemble"
            if not self.life.probe(subject, target, {}, fault=FAULT, timeout=60, env=self.env | env).fault:
                return {**env, "said": f"using {path}."}
        return None


def _well_formed(repairs: object) -> bool:
    allowed = {cache.VARIABLE, _TRITON_CACHE, *_PTXAS_VARIABLES, "said"}
    return isinstance(repairs, dict) and all(
        isinstance(repair, dict)
        and "said" in repair
        and all(name in allowed and isinstance(value, str) for name, value in repair.items())
        for repair in repairs.values()
    )


def _ptxas_programs() -> list[str]:
    """Those already on this machine, less the one that the user's setting names."""
    folders = [
        *(os.path.join(glob.escape(entry), "triton/backends/nvidia/bin") for entry in sys.path),
        *(os.path.join(glob.escape(entry), "nvidia/*/bin") for entry in sys.path),
        *(
            os.path.join(glob.escape(os.environ[name]), "bin")
            for name in ("CUDA_PATH", "CUDA_HOME")
            if name in os.environ
        ),
        "/usr/local/cuda*/bin",
        "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/*/bin",
    ]
    found = [path for folder in folders for path in sorted(glob.glob(os.path.join(folder, "ptxas*")))]
    programs = dict.fromkeys(map(os.path.realpath, filter(None, [*found, shutil.which("ptxas")])))
    named = {os.path.realpath(os.environ[name]) for name in _PTXAS_VARIABLES if name in os.environ}
    return [path for path in programs if path not in named]
