"""The state folder and its JSON files. Trouble here costs time and nothing else."""

import contextlib
import json
import os
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import typed

FORMAT = 1

_unsaved: dict[Path, dict[str, Any]] = {}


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
    if unsaved := _unsaved.get(path):
        return unsaved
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


def load(path: Path, kind: type[typed.Record]) -> typed.Record | None:
    """The record of a JSON file as this type, or None. One of another shape is set aside."""
    if path.suffix != ".json" or (record := read(path)) is None:
        return None
    if (found := typed.read(kind, record)) is None:
        set_aside(path)
    return found


def set_aside(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.replace(path.with_suffix(".aside"))


def is_time(value: object) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < 2**34


def write(path: Path, record: dict[str, Any], *, durable: bool = False) -> bool:
    """Replace the file in one step, so that another process never reads half of it."""
    partial = path.with_suffix(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "w", encoding="utf-8") as file:
            file.write(json.dumps({"format": FORMAT, **record}))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        return False
    return True


def keep(path: Path, record: dict[str, Any]) -> bool:
    """Write the record. If that fails, it still holds for this process."""
    if write(path, record):
        _unsaved.pop(path, None)
        return True
    _unsaved[path] = record
    return False


def listing(folder: Path) -> list[Path]:
    found = {path for path in list(_unsaved) if path.parent == folder}
    with contextlib.suppress(OSError):
        found.update(folder.iterdir())
    return sorted(found)


def discard(path: Path) -> None:
    """Raises OSError if the file stays."""
    _unsaved.pop(path, None)
    if os.path.isfile(path):
        path.unlink(missing_ok=True)


def clear(folder: Path, keeping: Callable[[Path], bool] = lambda path: False) -> int:
    """Discard the folder's state files, and return how many records there were."""
    paths = [path for path in listing(folder) if path.suffix in (".json", ".aside", ".partial")]
    paths = [path for path in paths if not keeping(path)]
    for path in paths:
        discard(path)
    return sum(path.suffix == ".json" for path in paths)
