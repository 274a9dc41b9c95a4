"""Write a plan as one file to double-click: a few lines of shell, and then `runner.py` with its data."""

import ntpath
import re
from pathlib import Path

from ...faults import InputError, say, shell, users_file
from ...runtime import child
from ..snapshot import Snapshot
from .plan import Plan

MARK = "AccelGuard set-up script"
# Each head is also a string to Python, which runs the rest of the same file. `-x` skips the first line.
_WINDOWS = '''\
@echo off & goto start & rem {mark}. Close ComfyUI, and double-click this file.
r"""
:start
setlocal DisableDelayedExpansion
chcp 65001 >nul
set "PYTHON={python}"
if not exist "%PYTHON%" set "PYTHON=%~dp0python_embeded\\python.exe"
if not exist "%PYTHON%" set "PYTHON=%~dp0.venv\\Scripts\\python.exe"
if not exist "%PYTHON%" set "PYTHON=%~dp0venv\\Scripts\\python.exe"
if not exist "%PYTHON%" goto lost
"%PYTHON%"{flags} -x "%~f0" %*
set "STATUS=%ERRORLEVEL%"
pause
exit /b %STATUS%
:lost
echo ComfyUI's Python was not found. Move this file beside python_embeded, .venv or venv, and start it again.
pause
exit /b 2
"""
'''
_POSIX = '''\
#!/bin/sh
# {mark}. Close ComfyUI, and run this file with sh.
""":"
{python}{flags} "$0" "$@"
exit
"""
'''


def file_name(plan: Plan) -> str:
    return "accelguard-setup.bat" if plan.machine.system == "windows" else "accelguard-setup.sh"


def script_for(plan: Plan, snapshot: Snapshot) -> str:
    machine, windows = plan.machine, plan.machine.system == "windows"
    if not machine.python or re.search(r'[\x00-\x1f"\ud800-\udfff]', machine.python):
        raise InputError(say("setup.no-python-path"))
    head = (_WINDOWS if windows else _POSIX).format(
        mark=MARK,
        python=(_for_cmd if windows else _for_sh)(machine.python),
        flags=" -s" * (machine.python_kind == "portable"),
    )
    home = next((step.arguments[-1] for step in plan.steps if step.id == "python-headers" and windows), "")
    data = {
        "steps": [vars(step) for step in plan.steps],
        "notes": plan.notes,
        "afterwards": plan.afterwards,
        "torch": machine.torch,
        "pack": snapshot.pack or str(child.ROOT),
        "folders": [ntpath.join(home, name) for name in ("include", "libs") if home],
    }
    runner = Path(__file__).with_name("runner.py").read_text(encoding="utf-8")
    text = f"{head}# Python\n{runner}"
    return f"{text}\n\nsys.exit(main({data!a}))\n".replace("\n", "\r\n" if windows else "\n")


def save(plan: Plan, snapshot: Snapshot, name: str) -> None:
    file, text = Path(name), script_for(plan, snapshot)
    if plan.machine.system == "windows" and file.suffix.lower() not in (".bat", ".cmd"):
        raise InputError("A script for Windows needs a name that ends in .bat.")
    with users_file("write", name):
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as old:
                if MARK.encode() not in old.read(200):
                    raise InputError(f"{name} exists and is not a set-up script. Give --script another name.")
        file.write_bytes(text.encode())
        file.chmod(0o755)


def _for_cmd(path: str) -> str:
    """Between quotes, only the percent sign acts. A redacted snapshot has variables that are meant to."""
    path = path.replace("%", "%%").replace("<user>", "%USERNAME%")
    return re.sub("^%%USERPROFILE%%", "%USERPROFILE%", path)


def _for_sh(path: str) -> str:
    parts = re.split(r"(^\$HOME|<user>)", path)
    variables = {"$HOME": '"$HOME"', "<user>": '"${HOME##*/}"'}
    return "".join(variables.get(part) or shell.quote(part, "posix") for part in parts if part)
