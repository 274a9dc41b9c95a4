"""Commands for a fix, written for the machine's own shell and Python."""

import re

from .machine import Machine

_NAMES = {"cmd": "Command Prompt", "powershell": "PowerShell", "posix": "a terminal"}


def shell_of(machine: Machine) -> str:
    return machine.shell or ("cmd" if machine.system == "windows" else "posix")


def quote(path: str, shell: str) -> str:
    if re.fullmatch(r"[\w./:+-]+" if shell == "posix" else r"[\w./:\\+-]+", path):
        return path
    if shell == "cmd":
        return f'"{path}"'
    if shell == "powershell":
        # PowerShell takes the typographic single quotes for its own.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", path) + "'"
    return "'" + path.replace("'", "'\\''") + "'"


def python(machine: Machine) -> str:
    """The start of a command that runs the machine's Python."""
    shell = shell_of(machine)
    program = quote(machine.python or "python", shell)
    # Without -s, a portable Python also sees, and pip changes, the packages of the user's other Python.
    return f"{'& ' * (shell == 'powershell')}{program}{' -s' * (machine.python_kind == 'portable')}"


def run(machine: Machine, *commands: str, lead: str = "Close ComfyUI and run") -> str:
    """A sentence, then each command on its own line, indented by four spaces."""
    lines = "".join(f"\n    {command}" for command in commands)
    return f"{lead} this in {_NAMES.get(shell_of(machine), 'a terminal')}:{lines}"


def pip(machine: Machine, arguments: str, lead: str = "Close ComfyUI and run") -> str:
    text = run(machine, f"{python(machine)} -m pip {arguments}", lead=lead)
    if machine.python:
        return text
    return (
        f"{text}\nIn place of `python`, put the one that starts ComfyUI "
        "(`python_embeded\\python.exe` in the portable build)."
    )


def set_variable(machine: Machine, name: str, value: str) -> str:
    """Set a variable so that it reaches ComfyUI."""
    if machine.system == "windows":
        return run(machine, f"setx {name} {value}", lead="Close ComfyUI and its window, and run")
    return f"Start ComfyUI from a terminal in which you first ran:\n    export {name}={value}"
