"""The command line. Each command is a module in `commands` with `configure` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence

from . import __version__
from .commands import reset

COMMANDS = {"reset": reset}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows console in a legacy code page cannot print every character of a log or a path.
            stream.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="accelguard", description="Check and explain SageAttention and torch.compile faults."
    )
    parser.add_argument("--version", action="version", version=f"accelguard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    args = parser.parse_args(argv)
    try:
        return int(COMMANDS[args.command].run(args))
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 130
