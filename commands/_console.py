"""The options that several commands share, and what they print."""

import argparse
import sys
from typing import Any

from ..diagnostics import report
from ..diagnostics.report.redact import redact
from ..faults import Machine, shell
from ..runtime import child

_BUTTONS = {
    "Check this machine": "doctor",
    "Forget remembered failures": "reset",
    "Save the set-up script": "setup --script accelguard-setup"
    + (".bat" if sys.platform == "win32" else ".sh"),
    "Copy bug report": "doctor --markdown",
}


def add_source(parser: argparse.ArgumentParser, verb: str) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--python", metavar="PATH", help=f"{verb} this Python, not the one that runs this")
    source.add_argument("--snapshot", metavar="FILE", help=f"{verb} a saved snapshot, not this machine")


def add_forms(parser: argparse.ArgumentParser) -> Any:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown for a bug report")
    return form


def show(found: report.Report, args: argparse.Namespace, text: str) -> int:
    """Print the form that was asked for, or else `text`, and give the exit status."""
    print(report.as_json(found) if args.json else report.as_markdown(found) if args.markdown else text)
    return report.exit_status(found)


def progress(done: int, total: int, name: str) -> None:
    slow = " (the first time can take a minute or two)" if "Inductor" in name else ""
    print(f"[{done + 1}/{total}] {name}{slow}", file=sys.stderr, flush=True)


def with_commands(text: str, private: bool) -> str:
    """Advice names the page's buttons. Add the same as commands, in the form that this install can run."""
    here, said = Machine.here(), " ".join(text.split())
    start = f"{shell.python(here)} {shell.quote(str(child.ROOT), here.shell)}"
    for button, arguments in _BUTTONS.items():
        if f'"{button}"' in said:
            command = f"    {start} {arguments}"
            shown = command if private else report.runnable(redact(command, to_run=True))
            text += f'\n\nIn place of "{button}", you can run:\n{shown}'
    return text
