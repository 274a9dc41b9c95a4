"""Ask the system: one of its programs, or Windows' registry."""

import contextlib
import subprocess
import sys


def output(*command: str, timeout: float = 5) -> str:
    """What it printed; empty if it is missing, fails or takes too long."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return "" if done.returncode else done.stdout.decode("utf-8", errors="replace")


def registry_values(key: str) -> dict[str, object]:
    """Those of a key under HKEY_LOCAL_MACHINE. Empty if there is no such key."""
    if sys.platform == "win32":
        import winreg

        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            return dict(winreg.EnumValue(opened, n)[:2] for n in range(winreg.QueryInfoKey(opened)[1]))
    return {}
