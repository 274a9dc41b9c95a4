"""Run ComfyUI, and start it again when it has crashed or lost its GPU."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ..faults import decode_exit

SUPERVISED, RESUME = "ACCELGUARD_SUPERVISED", "ACCELGUARD_RESUME_AT_START"
RESTART = 75  # the exit status with which the pack asks for a restart
_ABORTED = 3  # on Windows


def supervise(command: Sequence[str], restarts: int, tell: Callable[[str], object]) -> int:
    """The last exit status. An ordinary end, an error at start-up and Ctrl+C are not restarted."""
    env = {**os.environ, SUPERVISED: "1"}
    while True:
        status = subprocess.call(command, env=env)
        crash = decode_exit(status)
        if not (crash or status == RESTART or (os.name == "nt" and status == _ABORTED)):
            return status
        said = crash.evidence if crash else f"ComfyUI has ended with {status}."
        if not restarts:
            tell(f"{said} The limit of restarts is reached. Its jobs are kept for the next start.")
            return 1
        restarts, env[RESUME] = restarts - 1, "1"
        tell(f"{said} It is started again, and resumes its jobs. Restarts left: {restarts}.")


def start_again() -> NoReturn:
    """This process, through whoever started it if that one can."""
    sys.stdout.flush()
    if session := os.environ.get("__COMFY_CLI_SESSION__"):  # comfy-cli and Desktop
        Path(f"{session}.reboot").touch()
        os._exit(0)
    if os.environ.get(SUPERVISED):
        os._exit(RESTART)
    command = [sys.executable, *sys.orig_argv[1:]]  # with Python's own flags, such as the portable build's -s
    os.execv(
        sys.executable, [subprocess.list2cmdline([one]) for one in command] if os.name == "nt" else command
    )
