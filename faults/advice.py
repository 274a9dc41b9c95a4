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
