"""What several commands print."""

import sys

from ..faults import Machine, shell
from ..runtime import child

_BUTTONS = {
    "Check again": "doctor",
    "Forget remembered failures": "reset",
    "Save the set-up script": "setup --script accelguard-setup"
    + (".bat" if sys.platform == "win32" else ".sh"),
    "Copy bug report": "doctor --markdown",
}


def progress(done: int, total: int, name: str) -> None:
    slow = " (the first time can take a minute or two)" if "Inductor" in name else ""
    print(f"[{done + 1}/{total}] {name}{slow}", file=sys.stderr, flush=True)


def with_commands(text: str, private: bool) -> str:
    """Advice names the page's buttons. Add the same as commands, in the form that this install can run."""
    from ..diagnostics.report import runnable
    from ..diagnostics.report.redact import redact

    here, said = Machine.here(), " ".join(text.split())
    start = f"{shell.python(here)} {shell.quote(str(child.ROOT), here.shell)}"
    for button, arguments in _BUTTONS.items():
        if f'"{button}"' in said:
            command = f"    {start} {arguments}"
            shown = command if private else runnable(redact(command, to_run=True))
            text += f'\n\nIn place of "{button}", you can run:\n{shown}'
    return text
