"""The compilers and cache folders that Triton and Inductor would choose."""

import contextlib
import getpass
import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from pathlib import Path

from ...compile import cache
from ..snapshot import Folder, Snapshot, Tool
from .system import output

_NEVER_EMPTY = (".so", ".pyd", ".cubin", ".hsaco", ".json", ".best_config")
_SCAN_SECONDS = 0.15
_STILL_WRITING = 60


def tools(snapshot: Snapshot) -> dict[str, Tool]:
    triton = snapshot.library("triton")
    home = Path(triton.origin).parent if triton and triton.origin else None
    if sys.platform == "win32":
        clang = home and home.parent / "_rocm_sdk_core/lib/llvm/bin/clang-cl.exe"
        tcc = home and home / "runtime/tcc/tcc.exe"
        found = {"c": _tool("CC", clang, tcc, "cl", _msvc(), "gcc", "clang"), "c++": _tool("CXX", "cl")}
    else:
        found = {"c": _tool("CC", "gcc", "clang")}
        found["c++"] = _tool("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if home:
        blackwell = any(re.fullmatch(r"sm\d{3}", gpu.arch) for gpu in snapshot.gpus[:1])
        found["ptxas"] = _ptxas(home, blackwell)
    return found


def _tool(variable: str, *candidates: str | Path | None) -> Tool:
    if chosen := os.environ.get(variable):
        return Tool(shutil.which(chosen) or "", chosen_by=variable)
    return Tool(next(filter(None, (shutil.which(str(name)) for name in candidates if name)), ""))


def _msvc() -> Path | None:
    """triton-windows finds Visual Studio's compiler without the PATH; Inductor does not."""
    for variable in ("ProgramFiles", "ProgramFiles(x86)"):
        studio = Path(os.environ.get(variable, "C:/Program Files"), "Microsoft Visual Studio")
        if compiler := max(studio.glob("*/*/VC/Tools/MSVC/*/bin/Hostx64/x64/cl.exe"), default=None):
            return compiler
    return None


def _ptxas(triton: Path, blackwell: bool) -> Tool:
    """Like Triton, and in its order, pass over any that does not tell its version."""
    suffix = ".exe" if sys.platform == "win32" else ""
    bundled, name, variable = triton / "backends/nvidia/bin", "ptxas", "TRITON_PTXAS_PATH"
    if blackwell and (bundled / f"ptxas-blackwell{suffix}").exists():
        name, variable = "ptxas-blackwell", "TRITON_PTXAS_BLACKWELL_PATH"
    if suffix and (triton / "knobs.py").exists():  # Triton 3.4 and later
        variable = variable.replace("_PATH", ".EXE_PATH")
    paths = {variable: os.environ.get(variable), "": str(bundled / f"{name}{suffix}")}
    if suffix and (toolkit := os.environ.get("CUDA_PATH")):
        paths["CUDA_PATH"] = os.path.join(toolkit, "bin", "ptxas.exe")
    for chosen_by, path in paths.items():
        if path and (release := re.search(r"release (\d+\.\d+)", output(path, "--version", timeout=3))):
            return Tool(path, release[1], chosen_by)
    return Tool()


def folders() -> dict[str, Folder]:
    try:
        temporary = tempfile.gettempdir()
    except OSError as error:
        return {"temporary": Folder(refusal=str(error))}
    triton_home = os.environ.get("TRITON_HOME") or os.path.expanduser("~")
    triton = os.environ.get("TRITON_CACHE_DIR") or os.path.join(triton_home, ".triton", "cache")
    inductor = os.environ.get(cache.VARIABLE) or os.path.join(temporary, f"torchinductor_{_user()}")
    return {
        "temporary": _folder(temporary),
        "triton": _folder(triton, holds_code=True),
        "inductor": _folder(inductor, holds_code=True),
        "compiled": _folder(cache.folder(), holds_code=True),
    }


def _user() -> str:
    try:
        return re.sub(r'[\\/:*?"<>|]', "_", getpass.getuser())
    except (ImportError, KeyError, OSError):
        return "unknown_user"


def _folder(path: str, holds_code: bool = False) -> Folder:
    """Nothing is left behind: a folder that does not exist yet is judged by its nearest parent."""
    full = Path(os.path.abspath(path))
    found = Folder(str(full), len(str(full)))
    nearest = next((place for place in (full, *full.parents) if os.path.lexists(place)), full)
    # Not tempfile, which on Windows keeps trying new names in a folder that refuses them all.
    trial = nearest / f"accelguard-{uuid.uuid4().hex[:8]}"
    try:
        found.free = shutil.disk_usage(nearest).free
        trial.mkdir()
        (trial / "trial").write_bytes(b"trial")
    except OSError as error:
        found.refusal = f"{error.strerror or error} (in {nearest})"
    finally:
        shutil.rmtree(trial, ignore_errors=True)
    if holds_code and not found.refusal:
        if sys.platform == "linux" and os.statvfs(nearest).f_flag & os.ST_NOEXEC:
            found.refusal = "its disk is mounted noexec, so compiled code cannot be loaded from it"
        found.empty_files = _empty_files(full)
    return found


def _empty_files(top: Path) -> list[str]:
    """What a crash or a full disk leaves. A large cache is searched only in part."""
    deadline, found = time.monotonic() + _SCAN_SECONDS, []
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names if name.endswith(_NEVER_EMPTY)):
            with contextlib.suppress(OSError):
                status = path.stat()
                if not status.st_size and status.st_mtime < time.time() - _STILL_WRITING:
                    found.append(str(path.relative_to(top)))
        if time.monotonic() > deadline or len(found) >= 3:
            break
    return found[:3]
