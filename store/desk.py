"""The folder of one ComfyUI among those that share their user data. It is locked while that one runs."""

import contextlib
import hashlib
import shutil
import time
from pathlib import Path

from . import locks, state, user_data
from .verdicts import DAY

KEPT_DAYS = 7

_LOCK, _ROOT = "lock", "queue"


class Desk:
    def __init__(self) -> None:
        self.folder: Path | None = None
        self._lock = contextlib.ExitStack()

    def take(self, install: str, port: int) -> None:
        """`install` tells ComfyUIs apart. One on a port that is new to it takes over from an ended one."""
        name, root = (
            hashlib.sha256(install.encode(errors="replace")).hexdigest()[:8],
            user_data.folder() / _ROOT,
        )
        folder = root / f"{name}-{port}"
        if self.folder:
            return
        with contextlib.suppress(OSError):
            ended = [one for one in state.listing(root, "") if not locks.is_held(one / _LOCK)]
            for one in ended:
                if one.stat().st_mtime < time.time() - KEPT_DAYS * DAY:
                    shutil.rmtree(one, ignore_errors=True)
            earlier = [one for one in ended if one.name.startswith(name) and one.exists()]
            if earlier and not folder.exists():
                max(earlier, key=lambda one: one.stat().st_mtime).rename(folder)
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if not locks.is_held(folder / _LOCK):
                self._lock.enter_context(locks.held(folder / _LOCK))
                self.folder = folder


def is_taken(user_folder: Path, name: str) -> bool:
    return locks.is_held(user_folder / _ROOT / Path(name).name / _LOCK)


desk = Desk()
