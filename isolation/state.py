"""The state folder and its JSON files. Trouble here costs time and nothing else."""

import contextlib
import json
import os
import sys
import uuid
from pathlib import Path
from typing import Any

FORMAT = 1


def home() -> Path:
    if chosen := os.environ.get("ACCELGUARD_HOME"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "accelguard")


def read(path: Path) -> dict[str, Any] | None:
    """The file's record, or None. A damaged or newer file is set aside."""
    try:
        record = json.loads(path.read_bytes())
    except OSError:
        return None
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict) and record.get("format") == FORMAT:
        return record
    set_aside(path)
    return None


def set_aside(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.replace(path.with_suffix(".aside"))


def write(path: Path, record: dict[str, Any]) -> bool:
    """Replace the file in one step, so that another process never reads half of it."""
    partial = path.with_suffix(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps({"format": FORMAT, **record}), encoding="utf-8")
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        return False
    return True
