"""Plan the install of Triton and SageAttention for this machine. Nothing is installed."""

import argparse
import json
import os
import sys

from ..diagnostics import collect, doctor, report, snapshot_file
from ..diagnostics.rules import overview
from ..diagnostics.setup import plan, script
from . import _console


def configure(parser: argparse.ArgumentParser) -> None:
    _console.add_source(parser, "plan for")
    parser.add_argument("--script", metavar="FILE", help="also write a script that carries the plan out")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.snapshot is not None:
        snapshot = snapshot_file.load(args.snapshot)
    else:
        collect.leave_user_site()
        snapshot = doctor.take(args.python, (), quick=True)
        if overview.cards(snapshot) and snapshot.library("triton"):  # Only a trial shows that it is broken.
            doctor.try_all(snapshot, args.python, progress=_console.progress)
    made = plan.plan_for(snapshot)
    if args.script:
        script.save(made, snapshot, args.script)
    data = made.to_json()
    lines = [f"{n}. {step['title']}:\n    {step['command']}" for n, step in enumerate(data["steps"], 1)]
    if lines:
        lines = ["With ComfyUI closed, run these in order, or let `--script FILE` do it.", *lines]
    text = report.printable("\n\n".join([*lines, *data["notes"]]))
    print(json.dumps(data, indent=2) if args.json else text)
    if args.script:
        print(f"Saved {os.path.abspath(args.script)}. Close ComfyUI, and start that file.", file=sys.stderr)
    return 0
