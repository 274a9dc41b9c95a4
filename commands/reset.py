"""Forget remembered failures and measurements, so that everything is tried again."""

import argparse
import sys

from ..isolation import forget_all, state


def configure(parser: argparse.ArgumentParser) -> None:
    """`reset` takes no options."""


def run(args: argparse.Namespace) -> int:
    try:
        count = forget_all()
    except OSError as error:
        print(f"Could not clear {state.home()}: {error}. Delete that folder by hand.", file=sys.stderr)
        return 1
    print(f"Forgot {count} remembered results in {state.home()}. The next job tries everything again.")
    return 0
