"""Check this machine: try torch, Triton, the compilers and the attention kernels, and say what to fix."""

import argparse
import os
import sys

from ..diagnostics import collect, doctor, report, snapshot_file
from ..diagnostics.collect import model_header
from ..diagnostics.rules import judge
from . import _console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="judge versions and files only; try nothing")
    _console.add_source(parser, "check")
    parser.add_argument("--save", metavar="FILE", help="also save a snapshot, without user names or tokens")
    parser.add_argument(
        "--model", metavar="FILE", action="append", default=[], help="check a safetensors file; repeatable"
    )
    _console.add_forms(parser)
    parser.add_argument("--verbose", action="store_true", help="also list the checks that passed")


def run(args: argparse.Namespace) -> int:
    if args.save:
        snapshot_file.check_target(args.save)
    if here := args.snapshot is None:
        collect.leave_user_site()
        snapshot = doctor.take(args.python, args.model, args.quick)
        if not args.quick:
            doctor.try_all(snapshot, args.python, progress=_console.progress)
    else:
        snapshot = snapshot_file.load(args.snapshot)
        snapshot.models += map(model_header.read, args.model)
    found = judge.report(snapshot)
    text = report.as_text(found, args.verbose, private=here)
    status = _console.show(found, args, _console.with_commands(text, private=True) if here else text)
    if args.save:
        snapshot_file.save(snapshot, args.save)
        print(f"Saved the snapshot as {os.path.abspath(args.save)}.", file=sys.stderr)
    return status
