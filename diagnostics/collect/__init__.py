"""Collect the facts of this machine and this Python, without importing torch."""

import contextlib
import dataclasses
import importlib.machinery
import json
import os
import platform
import re
import site
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import __version__
from ...faults import Machine, Verdict, errors
from ...faults.builds import PTXAS_VARIABLES
from ...runtime import child, memory
from ...store.journal import earlier_crashes
from ...store.state import text_of
from ...store.typed import decode
from ..snapshot import Python, Snapshot, System
from . import gpus, libraries, tools
from .system import registry_values

_VARIABLES = (
    *("CC", "CXX", *PTXAS_VARIABLES, "TRITON_INTERPRET"),
    *("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "MIOPEN_FIND_MODE"),
)


def facts(quick: bool = False) -> Snapshot:
    """`quick` leaves out the search of Windows' event log."""
    snapshot = Snapshot(__version__, time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()), pack=str(child.ROOT))
    here = Machine.here()
    collectors: dict[str, Callable[[], object]] = {
        "system": lambda: _system(here),
        "python": lambda: _python(here),
        "libraries": libraries.libraries,
        "torch_build": lambda: libraries.torch_build(snapshot.library("torch")),
        "gpus": gpus.gpus,
        "watchdog": lambda: gpus.watchdog(snapshot, events=not quick),
        "tools": lambda: tools.tools(snapshot),
        "folders": tools.folders,
        "memory": memory.memory,
        "crashes": lambda: [Verdict(f.id, f.evidence, severity=f.severity) for f in earlier_crashes()],
    }
    for name, collector in collectors.items():
        try:
            setattr(snapshot, name, collector())
        except Exception as error:
            snapshot.gaps[name] = errors.headline(error)
    return snapshot


def facts_as_json(quick: bool) -> dict[str, Any]:
    """For a child process that runs another Python."""
    leave_user_site()
    return dataclasses.asdict(facts(quick))


def leave_user_site() -> None:
    """See what the portable build sees: its .bat files start Python with -s."""
    if Machine.here().python_kind == "portable" and site.USER_SITE:
        sys.path[:] = [entry for entry in sys.path if not entry.startswith(site.USER_SITE)]


def _system(here: Machine) -> System:
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    system = decode(System, {**vars(here), "name": here.system, "variables": variables})
    if sys.platform == "win32":
        # `platform` would ask WMI, which can take seconds or hang.
        system.release = "{}.{}.{}".format(*sys.getwindowsversion()[:3])
        files = registry_values(r"SYSTEM\CurrentControlSet\Control\FileSystem")
        system.long_paths = bool(files.get("LongPathsEnabled"))
    else:
        system.release = platform.mac_ver()[0] or platform.release()
    return system


def _python(here: Machine) -> Python:
    # Debian's own scheme points into /usr/local, where there are no headers. Triton makes the same swap.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    include = Path(sysconfig.get_path("include", scheme))
    kind = "desktop" if _is_desktop_venv() else here.python_kind
    python = Python(here.python, here.python_version, kind, str(include), of_comfyui=_other_python())
    # Not through `sys.meta_path`: asked for pip, setuptools turns off its distutils, and Inductor then fails.
    python.has_pip = importlib.machinery.PathFinder.find_spec("pip") is not None
    version = re.search(r'#define PY_VERSION\s+"([\d.]+)', text_of(include / "patchlevel.h"))
    python.headers = version[1] if version and os.path.isfile(include / "Python.h") else ""
    if sys.platform == "win32":
        homes = {sys.exec_prefix, sys.base_exec_prefix, os.path.dirname(sys.executable)}
        files = (file for home in homes for file in Path(home, "libs").glob("python*.lib"))
        python.import_libraries = sorted({file.name.lower() for file in files})
    return python


def _other_python() -> str:
    """People who type `python` often get one that ComfyUI never uses."""
    if child.ROOT.parent.name != "custom_nodes" or "comfy" in sys.modules:
        return ""
    comfyui = child.ROOT.parent.parent
    homes = (comfyui.parent / "python_embeded", comfyui / ".venv", comfyui / "venv")
    if any(os.path.realpath(home) == os.path.realpath(sys.prefix) for home in homes):
        return ""
    programs = (home / name for home in homes for name in ("python.exe", "Scripts/python.exe", "bin/python"))
    return next((str(program) for program in programs if os.path.isfile(program)), "")


def _is_desktop_venv() -> bool:
    """ComfyUI Desktop's settings name the folder that holds its virtual environment."""
    for base in (os.environ.get("APPDATA"), os.path.expanduser("~/Library/Application Support")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            settings = json.loads(Path(base, "ComfyUI", "config.json").read_bytes())  # type: ignore[arg-type]
            return os.path.samefile(Path(settings["basePath"], ".venv"), sys.prefix)
    return False
