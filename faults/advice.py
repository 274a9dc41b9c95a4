"""A fix is written for the machine that has the fault."""

from collections.abc import Callable

from . import shell
from .machine import Machine
from .messages import Message, join, say

# Words, advice that depends on the machine, or several of these in a row, of which one may be plain words.
Advice = str | Callable[[Machine], str]
Fix = Advice | tuple[Advice, ...]


def advice(fix: Fix, machine: Machine | None) -> Message:
    parts = fix if isinstance(fix, tuple) else (fix,)
    return join(" ", (one if isinstance(one, str) else one(machine or Machine.here()) for one in parts))


def by_machine(otherwise: Fix, **cases: Fix) -> Advice:
    """The first of the cases that is named after the machine's system, its GPU's maker or `wsl`."""

    def chosen(machine: Machine) -> Message:
        traits = (machine.system or "unknown", machine.gpu_vendor, "wsl" * machine.wsl)
        return advice(next((fix for trait, fix in cases.items() if trait in traits), otherwise), machine)

    return chosen


def saying(message_id: str, **arguments: Advice) -> Callable[[Machine], str]:
    """`say`, with arguments that depend on the machine."""
    return lambda machine: say(message_id, **{name: advice(one, machine) for name, one in arguments.items()})


def run_pip(arguments: str, lead: str = "run.closed") -> Advice:
    return lambda machine: shell.pip(machine, arguments, lead)


def start_with(*flags: str) -> Advice:
    """The first of these that ComfyUI was not started with. Nothing, if it had them all."""

    def chosen(machine: Machine) -> str:
        left = [flag for flag in flags if flag.split()[0] not in (machine.flags or ())]
        return say("advice.start-with", flag=left[0]) if left else ""

    return chosen


def start_without(*flags: str) -> Advice:
    """Those that it was started with, or all where its flags are not known."""

    def chosen(machine: Machine) -> str:
        given = [flag for flag in flags if machine.flags is None or flag in machine.flags]
        return say("advice.start-without", flags=join(", ", (f"`{flag}`" for flag in given))) if given else ""

    return chosen


def install_requirements(machine: Machine) -> str:
    folder = machine.comfyui or "ComfyUI"
    file = folder + ("\\" if machine.system == "windows" else "/") + "requirements.txt"
    return shell.pip(machine, f"install -r {shell.quote(file, shell.shell_of(machine))}")
