"""The state folder, and JSON files in it and elsewhere. Trouble here costs time and nothing else."""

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


def chosen_home() -> Path | None:
    chosen = os.environ.get("ACCELGUARD_HOME")
    return Path(os.path.abspath(os.path.expanduser(chosen))) if chosen else None


def home() -> Path:
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return chosen_home() or Path(os.path.expanduser(base), "accelguard")


def text_of(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def replace(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write the file in one step, so that another process never reads half of it. Raises OSError."""
    partial = path.with_suffix(f".{uuid.uuid4().hex[:8]}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(partial, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, record: dict[str, Any], *, durable: bool = False) -> bool:
    try:
        replace(path, json.dumps({"format": FORMAT, **record}).encode(), durable=durable)
    except OSError:
        return False
    return True


def set_aside(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.replace(path.with_suffix(".aside"))


class Files:
    """The records on disk, and over them those that could not be written there."""

    def __init__(self) -> None:
        self._unsaved: dict[Path, dict[str, Any]] = {}

    def keep(self, path: Path, record: dict[str, Any]) -> bool:
        """False if it could not be written, and so holds only as long as this object."""
        if write(path, record):
            self._unsaved.pop(path, None)
            return True
        self._unsaved[path] = record
        return False

    def read(self, path: Path) -> dict[str, Any] | None:
        """The file's record, or None. A damaged or newer file is set aside."""
        if unsaved := self._unsaved.get(path):
            return dict(unsaved)
        try:
            record = json.loads(path.read_bytes())
        except OSError:
            return None
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict) and record.pop("format", None) == FORMAT:
            return record
        set_aside(path)
        return None

    def load(self, path: Path, kind: type[typed.Record]) -> typed.Record | None:
        """The record as this type, or None. One of another shape is set aside."""
        record = self.read(path)
        found = None if record is None else typed.read(kind, record)
        if record is not None and found is None:
            set_aside(path)
        return found

    def listing(self, folder: Path, *suffixes: str) -> list[Path]:
        """Its records, and its files with these suffixes."""
        found = {path for path in list(self._unsaved) if path.parent == folder}
        with contextlib.suppress(OSError):
            found.update(folder.iterdir())
        return sorted(path for path in found if path.suffix in (".json", *suffixes))

    def names(self, folder: Path) -> list[str]:
        """Those of its records, in order. With a thousand, it is ten times as quick as `listing`."""
        found = {path.name for path in list(self._unsaved) if path.parent == folder}
        with contextlib.suppress(OSError):
            found.update(os.listdir(folder))
        return sorted(name for name in found if name.endswith(".json"))

    def discard(self, path: Path) -> None:
        self._unsaved.pop(path, None)
        with contextlib.suppress(OSError):
            path.unlink()

    def clear(self, folder: Path, keeping: Callable[[Path], bool] = lambda path: False) -> int:
        """Delete the folder's state files, and count its records. Raises OSError if one stays."""
        paths = [path for path in self.listing(folder, ".aside", ".partial") if not keeping(path)]
        for path in paths:
            self._unsaved.pop(path, None)
            if os.path.isfile(path):
                path.unlink(missing_ok=True)
        return sum(path.suffix == ".json" for path in paths)


_own = Files()
keep, read, load = _own.keep, _own.read, _own.load
listing, discard, clear = _own.listing, _own.discard, _own.clear
names = _own.names


def oldest(folder: Path, kept: int) -> list[Path]:
    """The records beyond the last `kept`, by name."""
    return [folder / name for name in names(folder)[:-kept]]
