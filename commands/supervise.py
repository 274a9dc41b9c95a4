"""Start ComfyUI, and after a crash start it again and resume its jobs."""

import argparse
import os
import sys

from ..faults import InputError
from ..runtime import supervisor


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--restarts", type=int, default=5, metavar="N", help="at most so many (default 5)")
    parser.add_argument("main", metavar="MAIN.PY", help="ComfyUI's main.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="ComfyUI's own arguments")


def run(args: argparse.Namespace) -> int:
    if not os.path.isfile(args.main):
        raise InputError(f"There is no file {args.main}. Give the path of ComfyUI's main.py.")
    if args.restarts < 0:
        raise InputError("--restarts must be 0 or more.")
    command = [sys.executable, *["-s"] * sys.flags.no_user_site, args.main, *args.arguments]
    return supervisor.supervise(command, args.restarts, lambda said: print(f"AccelGuard: {said}", flush=True))
