"""A queued job on disk: what was asked for, and a log of how far each attempt has got."""

import contextlib
import hashlib
import json
import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from . import state, typed

_JOB, _LOG = "job.json", "progress.log"


@dataclass
class Queued:
    job: str
    time: typed.Time
    order: list[float]  # when its ComfyUI started, and its number there
    prompt: dict
    extra: dict
    outputs: list[str]
    lacks_keys: bool = False  # It needs a key that was not stored.


@dataclass
class Place:
    node: str = ""
    node_type: str = ""
    step: int = 0  # the last that was finished
    steps: int = 0


@dataclass
class Death:
    place: Place
    fault: str
    evidence: str
    using: list[str]  # the guards whose fast paths were at work in that node


@dataclass
class Save:
    """Where a node is about to write, as `folder_paths.get_save_image_path` has told it."""

    folder: str
    name: str
    counter: int
    time: float


@dataclass
class Event:
    """A line of the log. Each sets only some of these."""

    began: dict | None = None  # an attempt, with the machine's `Boot`
    place: Place | None = None
    using: str = ""
    paid: bool = False
    save: Save | None = None
    shown: dict | None = None  # an output node has finished, with this for the page
    files: dict[str, int] | None = None  # that the node has written, each with its time in nanoseconds
    death: Death | None = None
    refused: str = ""  # why ComfyUI no longer takes the job


@dataclass
class Progress:
    running: dict | None = None  # the `began` of an attempt that has no end
    place: Place = field(default_factory=Place)
    using: list[str] = field(default_factory=list)
    saves: list[Save] = field(default_factory=list)  # of that node
    paid: bool = False
    done: dict[str, dict] = field(default_factory=dict)  # by output node
    files: dict[str, dict[str, int]] = field(default_factory=dict)  # by node
    deaths: list[Death] = field(default_factory=list)
    refused: str = ""

    def add(self, event: Event) -> None:
        if event.began is not None:
            self.running, self.place, self.using, self.saves, self.refused = event.began, Place(), [], [], ""
        if event.place:
            if event.place.node != self.place.node:
                self.using, self.saves = [], []
            self.place = event.place
        if event.shown is not None:
            self.done[self.place.node], self.saves = event.shown, []
        if event.files:
            self.files[self.place.node] = event.files
        if event.death:
            self.running = None
            self.deaths.append(event.death)
        self.using += filter(None, [event.using])
        self.saves += filter(None, [event.save])
        self.paid, self.refused = self.paid or event.paid, event.refused or self.refused


class KeptJob:
    """No method raises for trouble with the disk."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._log = folder, folder / _LOG
        self._open: int | None = None

    @classmethod
    def named(cls, desk: Path, job: str) -> "KeptJob":
        return cls(desk / hashlib.sha256(job.encode(errors="replace")).hexdigest()[:16])

    def write(self, queued: Queued) -> bool:
        self.remove()
        return state.write(self.folder / _JOB, vars(queued))

    def make_durable(self) -> None:
        for path in (self.folder / _JOB, self._log):
            with contextlib.suppress(OSError), open(path, "r+b") as file:
                os.fsync(file.fileno())

    def read(self) -> Queued | None:
        return state.load(self.folder / _JOB, Queued)

    def log(self, event: Event) -> None:
        """One write, which outlives the process. Its first newline closes a line that was torn."""
        said = {name: value for name, value in asdict(event).items() if value or value == {}}
        with contextlib.suppress(OSError):
            if self._open is None:
                self._open = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.write(self._open, f"\n{json.dumps(said, default=str)}\n".encode())

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._log)

    def last_alive(self) -> float:
        with contextlib.suppress(OSError):
            return self._log.stat().st_mtime
        return 0.0

    def progress(self) -> Progress:
        found = Progress()
        for line in state.text_of(self._log).split("\n"):
            with contextlib.suppress(TypeError, ValueError, RecursionError):
                data: Any = json.loads(line)
                found.add(typed.decode(Event, data))
        return found

    def close(self) -> None:
        if self._open is not None:
            os.close(self._open)
            self._open = None

    def withdraw(self) -> None:
        """It will not come back, though it may still be running."""
        state.discard(self.folder / _JOB)

    @property
    def is_withdrawn(self) -> bool:
        return not os.path.lexists(self.folder / _JOB)

    def remove(self) -> None:
        self.close()
        self.withdraw()
        shutil.rmtree(self.folder, ignore_errors=True)


def all_in(desk: Path) -> list[KeptJob]:
    return [KeptJob(folder) for folder in state.listing(desk, "") if folder.is_dir()]
