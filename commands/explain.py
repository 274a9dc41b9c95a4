"""Name the cause of an error in a log or a ComfyUI error report, and give the fix."""

import argparse
import os
import sys

from ..diagnostics import report
from ..diagnostics.explain import MAX_BYTES, decode, explain
from ..faults import InputError
from . import _console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a log of up to 32 MB, or - for standard input")
    form = _console.add_forms(parser)
    form.add_argument("--real-paths", action="store_true", help="keep user names in the fixes; do not share")


def run(args: argparse.Namespace) -> int:
    try:
        found = explain(decode(_read(args.file)))
    except OSError as error:
        reason = "it is a folder" if os.path.isdir(args.file) else error.strerror or error
        advice = "Give a file that holds the log, or - to paste it."
        raise InputError(f"Could not read {args.file[:200]!r}: {reason}. {advice}") from error
    text = report.as_text(found, private=args.real_paths)
    return _console.show(found, args, _console.with_commands(text, args.real_paths))


def _read(name: str) -> bytes:
    """Never more than one byte past the limit, so that an endless pipe is refused too."""
    if name != "-":
        with open(name, "rb") as file:
            return file.read(MAX_BYTES + 1)
    if sys.stdin is None:
        raise OSError("there is no standard input")
    if sys.stdin.isatty():
        keys = "Ctrl+Z and Enter" if os.name == "nt" else "Ctrl+D"
        print(f"Paste the log, then press {keys} on a new line.", file=sys.stderr)
    return sys.stdin.buffer.read(MAX_BYTES + 1)
