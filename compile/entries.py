"""The built forms of one graph on disk. Each lists its files, which are checked before it is loaded."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from ..store import state


class Entries:
    def __init__(self, cache: str, key: str) -> None:
        self._cache, self._folder = Path(cache), Path(cache, "graphs", key)

    def add(self, code: bytes, condition: str, libraries: list[str]) -> None:
        """`condition` is on the sizes that the code may serve."""
        file = self._folder / f"{_digest(code)[:12]}.bin"
        state.replace(file, code)
        paths = (file, *map(Path, libraries))
        files = {os.path.relpath(one, self._cache): _digest(one.read_bytes()) for one in paths}
        state.replace(file.with_suffix(".json"), json.dumps([condition, files]).encode())

    def find(self, holds: Callable[[str], bool]) -> tuple[bytes, str] | None:
        """Whole code whose condition holds, and that condition. What is damaged is deleted."""
        for note in sorted(self._folder.glob("*.json")):
            try:
                condition, files = json.loads(note.read_bytes())
                if not holds(condition):
                    continue
                if all([self._is_whole(self._cache / name, digest) for name, digest in files.items()]):  # noqa: C419
                    return note.with_suffix(".bin").read_bytes(), condition
            except Exception:  # The note itself is damaged, in any of many ways.
                pass
            with contextlib.suppress(OSError):
                note.unlink()
        return None

    @staticmethod
    def _is_whole(file: Path, digest: str) -> bool:
        whole = file.exists() and _digest(file.read_bytes()) == digest
        with contextlib.suppress(OSError):
            os.utime(file) if whole else file.unlink()  # What was used last is trimmed last.
        return whole


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
