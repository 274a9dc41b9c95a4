"""Sample a small built-in transformer through both guards. Needs no ComfyUI and no download."""

import argparse
import json
import os
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings and figures as JSON")


def run(args: argparse.Namespace) -> int:
    try:
        import torch
    except (ImportError, OSError) as error:
        print(f"The demo needs torch, which could not be imported: {error}", file=sys.stderr)
        print("Run `python scripts/run.py demo` in the pack's folder, which sets it up.", file=sys.stderr)
        return 1
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported
    from ..demo import sampling

    result = sampling.compare(lambda text: print(text, file=sys.stderr, flush=True))
    print(json.dumps(result.to_json(), indent=2) if args.json else result.to_text())
    return 0 if result.right else 1
