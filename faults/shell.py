"""Commands for a fix, written for the machine's own shell and Python."""

import re

from .machine import Machine
from .messages import Message, join, say

CONTROL = r"HKLM\SYSTEM\CurrentControlSet\Control"  # in Windows' registry
_NAMES = {"cmd": "shell.cmd", "powershell": "shell.powershell"}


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


def commands(*lines: str) -> str:
    """Each on its own line and indented by four spaces, which is how the page knows a command."""
    return "\n".join(f"    {line}" for line in lines)


def run(machine: Machine, *lines: str, lead: str = "run.closed") -> Message:
    """A sentence that names the shell, and then the commands. `lead` is the sentence's id."""
    return join("\n", [say(lead, shell=say(_NAMES.get(shell_of(machine), "shell.posix"))), commands(*lines)])


def pip(machine: Machine, arguments: str, lead: str = "run.closed") -> Message:
    text = run(machine, f"{python(machine)} -m pip {arguments}", lead=lead)
    return text if machine.python else join("\n", [text, say("run.which-python")])


def export(assignments: str) -> Message:
    return join("\n", [say("run.before-start"), commands(f"export {assignments}")])


def set_variable(machine: Machine, name: str, value: str) -> Message:
    """Set a variable so that it reaches ComfyUI."""
    if machine.system == "windows":
        return run(machine, f"setx {name} {value}", lead="run.window-closed")
    return export(f"{name}={value}")
