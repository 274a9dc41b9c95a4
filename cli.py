"""The command line. Each command is a module in `commands` with `configure` and `run`."""

import argparse
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

from . import __version__, commands
from .diagnostics.report import printable
from .faults import InputError


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows console in a legacy code page cannot print every character of a log or a path.
            stream.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="accelguard", description="Check and explain SageAttention and torch.compile faults."
    )
    parser.add_argument("--version", action="version", version=f"accelguard {__version__}")
    choices = parser.add_subparsers(dest="command", required=True)
    for found in (one for one in pkgutil.iter_modules(commands.__path__) if not one.name.startswith("_")):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        command = choices.add_parser(found.name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.configure(command)
    args = parser.parse_args(argv)
    try:
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # A reader such as `head` has seen enough. Python flushes again as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except InputError as error:
        print(printable(str(error)), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 130
