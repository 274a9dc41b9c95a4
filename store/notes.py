"""The living side of the crash journal: a note of what this process is about to run."""

import contextlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import exit_evidence, locks, state
from .verdicts import Subject

NOTE = "note.json"
LOCK = "lock"

_guard = threading.Lock()
_running: list[tuple[int, dict[str, Any]]] = []  # with the thread's id, outermost first
_undo = contextlib.ExitStack()
_folder: Path | None = None


def root() -> Path:
    return state.home() / "journal"


@contextlib.contextmanager
def noted(subject: Subject, facts: Any = None) -> Iterator[None]:
    """Blocks may nest and may run in several threads. The note names each thread's innermost."""
    entry = threading.get_ident(), {**vars(subject), "facts": facts}
    with _guard:
        _running.append(entry)
    try:
        with _guard:
            _update()
        yield
    finally:
        with _guard:
            _running[:] = [other for other in _running if other is not entry]
            _update()


def _update() -> None:
    if not _running:
        _close()
        return
    if _folder is None:
        _open()
    if _folder is not None:
        note = {
            "time": time.time(),
            "machine": exit_evidence.machine_now(),
            "running": list(dict(_running).values()),
        }
        # A driver can take the whole machine down, so the note has to reach the disk.
        if not state.write(_folder / NOTE, note, durable=True):
            _close()


def _open() -> None:
    global _folder
    _folder = root() / uuid.uuid4().hex[:16]
    try:
        _folder.mkdir(parents=True)
        _undo.callback(os.close, locks.hold(_folder / LOCK))
        _undo.enter_context(exit_evidence.recorded(_folder))
    except OSError:
        _close()


def _close() -> None:
    global _folder
    folder, _folder = _folder, None
    if folder is None:
        return
    # The note goes before the lock does: a note with no lock is a death.
    try:
        (folder / NOTE).unlink(missing_ok=True)
    except OSError:  # On Windows a virus scanner's open handle forbids deleting, and allows writing.
        with contextlib.suppress(OSError):
            (folder / NOTE).write_bytes(b"")
    _undo.close()
    shutil.rmtree(folder, ignore_errors=True)


def _leave_to_parent() -> None:
    """A forked worker must not keep the lock alive, nor record its own end as its parent's."""
    global _folder, _guard
    _folder, _guard = None, threading.Lock()
    _running.clear()
    _undo.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
