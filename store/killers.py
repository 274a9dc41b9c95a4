"""What the system has recorded of a process that it ended, or whose GPU it reset."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from .state import text_of

CGROUP = Path("/sys/fs/cgroup")
_RESETS = (
    "*[System[((Provider[@Name='Display'] and EventID=4101) or (Provider[@Name='nvlddmkm'] and "
    "(EventID=153 or EventID=13))) and TimeCreated[@SystemTime>='{}' and @SystemTime<='{}']]]"
)


def memory_kills() -> int:
    return _kills(Path("/proc/vmstat"))


def container_kills() -> int:
    """Those for passing the limit of this process's control group, in version 2 or 1."""
    own = re.search(r"^0::/(.*)", text_of(Path("/proc/self/cgroup")), re.MULTILINE)
    groups = (CGROUP / own[1] if own else CGROUP, CGROUP)
    limited = [group for group in groups if text_of(group / "memory.max").strip().isdigit()]
    return _kills(limited[0] / "memory.events" if limited else CGROUP / "memory/memory.oom_control")


def driver_reset(since: float, until: float) -> str:
    """The event's source and id. Its description is often missing, and is translated."""
    events = _system_log(_RESETS.format(_utc(since), _utc(until)))
    found = re.search(r"Provider Name=['\"](\w+).*?<EventID[^>]*>(\d+)", events, re.DOTALL)
    return f"{found[1]}, event {found[2]}" if found else ""


def _system_log(query: str) -> str:
    if sys.platform == "win32":
        program = os.path.expandvars(r"%SystemRoot%\System32\wevtutil.exe")
        command = [program, "qe", "System", f"/q:{query}", "/c:1", "/rd:true", "/f:xml"]
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=5).stdout
    return ""


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def _kills(path: Path) -> int:
    found = re.search(r"^oom_kill (\d+)", text_of(path), re.MULTILINE)
    return int(found[1]) if found else 0
