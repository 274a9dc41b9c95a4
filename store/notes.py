"""The living side of the crash journal: a note of what this process is about to run."""

import contextlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import exit_evidence, locks, state, typed
from .verdicts import Subject

NOTE = "note.json"
LOCK = "lock"


@dataclass(frozen=True)
class Running(Subject):
    facts: Any


@dataclass
class Note:
    time: typed.Time
    machine: exit_evidence.Boot
    running: list[Running]  # each thread's innermost


def root() -> Path:
    return state.home() / "journal"


class Notebook:
    """It has a locked folder in the journal for as long as any of its blocks runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[object, tuple[int, Running]] = {}  # with the thread's id, outermost first
        self._undo = contextlib.ExitStack()
        self._folder: Path | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)

    @contextlib.contextmanager
    def noted(self, subject: Subject, facts: Any = None) -> Iterator[None]:
        """Blocks may nest and may run in several threads."""
        block = object()
        try:
            with self._lock:
                self._running[block] = threading.get_ident(), Running(**vars(subject), facts=facts)
                self._update()
            yield
        finally:
            with self._lock:
                self._running.pop(block, None)
                self._update()

    def _update(self) -> None:
        if self._running:
            with contextlib.suppress(OSError):
                note = Note(time.time(), exit_evidence.boot_now(), [*dict(self._running.values()).values()])
                # A driver can take the whole machine down, so the note has to reach the disk.
                if state.write((self._folder or self._open()) / NOTE, asdict(note), durable=True):
                    return
        self._close()

    def _open(self) -> Path:
        folder = self._folder = root() / uuid.uuid4().hex[:16]
        folder.mkdir(parents=True)
        self._undo.enter_context(locks.held(folder / LOCK))
        self._undo.enter_context(exit_evidence.recorded(folder))
        return folder

    def _close(self) -> None:
        folder, self._folder = self._folder, None
        if folder is None:
            return
        # The note goes before the lock does: a note with no lock is a death.
        try:
            (folder / NOTE).unlink(missing_ok=True)
        except OSError:  # On Windows a virus scanner's open handle forbids deleting, and allows writing.
            with contextlib.suppress(OSError):
                (folder / NOTE).write_bytes(b"")
        self._undo.close()
        shutil.rmtree(folder, ignore_errors=True)

    def _leave_to_parent(self) -> None:
        """A forked worker must not keep the lock alive, nor record its own end as its parent's."""
        self._folder, self._lock = None, threading.Lock()
        self._running.clear()
        self._undo.close()


noted = Notebook().noted
