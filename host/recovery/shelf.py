"""The tapes of one job: when they go to disk, and how much room they may take."""

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ...runtime.run import StartOver
from ...store import steps
from ..jobs.prompts import Prompt
from .tape import Held, Tape
from .writer import writer

CAP = 4 << 30  # on disk, for one job
KEPT_FREE = 2 << 30  # so that the job can still save its result
_IN_RAM = 512 << 20  # of passes that are not written yet


class Shelf:
    def __init__(self, folder: Path | None) -> None:
        self.folder, self.closed, self.trouble = folder, False, ""
        self._from = time.monotonic() + float(os.environ.get("ACCELGUARD_KEEP_AFTER") or 10)
        self._tapes: dict[str, list[Tape]] = {}  # by node
        self._in_ram = 0
        self._lock = threading.Lock()
        stored = folder.glob("*/*") if folder and folder.is_dir() else ()
        self._on_disk = sum(path.stat().st_size for path in stored)

    @contextlib.contextmanager
    def recording(self, job: Prompt, guider: Any, given: Any) -> Iterator[None]:
        """Around one sampler. `given` are the tensors that it starts from."""
        tape, earlier = Tape(self, job, guider, given), self._tapes.setdefault(job.node, [])
        stored = bool(self._on_disk and self.folder and any(self.folder.glob(f"{tape.prefix}*")))
        if stored or any(not one.finished for one in earlier):
            writer.finish()
            tape.rewind([one for one in earlier if not one.finished], is_first=not earlier)
        earlier.append(tape)
        outer, job.tape = job.tape, tape
        try:
            yield
            tape.finish()
        except StartOver:  # Its steps are in doubt.
            tape.erase()
            raise
        finally:
            job.tape = outer

    def keep(self, size: int) -> bool:
        """Whether there is room in RAM for another pass."""
        with self._lock:
            if self.trouble or self._in_ram + size > max(_IN_RAM, 2 * size):
                return False
            self._in_ram += size
        return True

    def flush(self) -> bool:
        """What is held goes to disk once the job has run long enough. It tells whether any is on its way."""
        is_due = self.folder and time.monotonic() >= self._from
        due = [tape for tapes in list(self._tapes.values()) for tape in tapes] if is_due else []
        for tape in due:
            tape.flush()
        return bool(due)

    def write(self, path: Path, held: Held) -> None:
        """In the writer's thread."""
        described, tensors = held
        size = sum(part.size for part in described.parts)
        try:
            if self.closed or self.trouble or not self.folder:
                return
            if self._on_disk + size > CAP:
                self.trouble = f"they would pass the cap of {CAP >> 30} GB"
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self.folder).free - size < KEPT_FREE:
                raise OSError(f"less than {KEPT_FREE >> 30} GB would be free on the disk")
            data = [tensor.view(-1).view(torch.uint8).numpy() for tensor in tensors if tensor is not None]
            steps.write(path, described, data, durable=not writer.is_behind)
            self._on_disk += size
        except OSError as error:
            self.trouble = error.strerror or str(error)
            shutil.rmtree(self.folder or "", ignore_errors=True)
        finally:
            with self._lock:
                self._in_ram -= size
