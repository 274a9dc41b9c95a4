import subprocess
import sys
import textwrap

import pytest

from support.comfy import PACK

PRELUDE = f"""
import ctypes, faulthandler, os, runpy, signal, sys, threading, time
runpy.run_path({str(PACK / "__main__.py")!r})["load_pack"]()
from accelguard.runtime import background
from accelguard.store import journal, state, verdicts
from accelguard.store.verdicts import Subject, Verdict

KERNEL = Subject("test/kernel", "here", "The kernel")
GRAPH = Subject("test/graph", "here", "The graph")

def wait():
    print("ready", flush=True)
    time.sleep(120)
"""


@pytest.fixture
def start(tmp_path):
    """Start a Python that runs `source`, and end it with the test."""
    started = []

    def run(source, *arguments):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source), *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()
