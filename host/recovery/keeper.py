"""Keep ComfyUI's queue on disk, and a log of how far the running job has got."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from server import PromptServer

from ...faults import Verdict
from ...store import exit_evidence, queue
from ...store.desk import desk
from ...store.queue import Death, Event, KeptJob, Progress, Queued, Save
from ..jobs import files, nodes, prompts
from ..jobs.prompts import Prompt
from . import keys, saves
from .shelf import Shelf
from .writer import writer

_STARTED = time.time()


class Keeper:
    def __init__(self) -> None:
        self.live: dict[str, KeptJob] = {}  # the jobs that are queued or running
        # Held from a folder's making until its job is live, and by whoever deletes those that are not.
        self.folders = threading.RLock()
        self.earlier = Progress()  # of the running job, before it was resumed
        self.shelf: Shelf | None = None
        self.gpu_is_lost = False
        self._running: KeptJob | None = None
        self._unsaved: set[str] = set()
        self._evidence = contextlib.ExitStack()
        self._using: set[str] = set()

    # ComfyUI's queue.

    def put(self, stock: Callable[..., Any], owner: Any, item: Any, /) -> Any:
        name = str(item[1])
        if desk.folder and name not in self.live and name not in prompts.parts:
            kept, (prompt, extra, lacks) = (
                KeptJob.named(desk.folder, name),
                keys.without_keys(item[2], item[3]),
            )
            # Another pack's job may be no JSON.
            with self.folders, contextlib.suppress(TypeError, ValueError, RecursionError):
                self._unsaved.add(name)
                if kept.write(
                    Queued(name, time.time(), [_STARTED, item[0]], prompt, extra, [*item[4]], lacks)
                ):
                    self.live[name] = kept
                    self._unsaved.remove(name)
                    writer.put(kept.make_durable)
        return stock(owner, item)

    def deleting(self, stock: Callable[..., Any], owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with owner.mutex:
            before = {str(item[1]) for item in owner.queue}
            result = stock(owner, *args, **kwargs)
            for name in before - {str(item[1]) for item in owner.queue}:
                if kept := self.live.pop(name, None):
                    kept.remove()
        return result

    def interrupting(self, stock: Callable[..., Any], value: bool = True) -> Any:
        """At once, since someone whose job is stuck cancels it and then closes the window."""
        with PromptServer.instance.prompt_queue.mutex:
            if value and (kept := self.live.get(prompts.running().id)):
                kept.withdraw()
        return stock(value)

    def drop_all(self) -> None:
        with self.folders:
            self.live.clear()
            for kept in queue.all_in(desk.folder) if desk.folder else ():
                kept.remove()

    def drop(self, name: str, kept: KeptJob) -> None:
        """Unless a client has queued a job under the same name since."""
        with self.folders:
            if name not in self.live:
                kept.remove()

    # The running job.

    def begin(self, job: Prompt) -> None:
        kept = self._running = self.live.get(job.id)
        self.earlier = kept.progress() if kept else Progress()
        self.shelf = (
            Shelf(kept.folder / "steps" if kept else None) if job.on["resume"] or job.on["shield"] else None
        )
        if self.shelf and job.id in self._unsaved:
            self.shelf.trouble = "the job could not be written to ComfyUI's user folder"
        self._unsaved.discard(job.id)
        if kept:
            kept.log(Event(began=asdict(exit_evidence.boot_now())))
            with contextlib.suppress(OSError):
                self._evidence.enter_context(exit_evidence.recorded(kept.folder))

    def enter(self, job: Prompt, obj: Any) -> None:
        self._using = set()
        if self.shelf and self.shelf.flush():
            writer.finish()  # A decode can end the process at once, before the last step is written.
        if kept := self._running:
            kept.log(Event(place=job.timeline.place, paid=nodes.is_paid(obj)))
            saves.remove(self.earlier.files.pop(job.timeline.place.node, {}))
            if nodes.is_paid(obj):
                kept.make_durable()

    def stepped(self, job: Prompt) -> None:
        if kept := self._running:
            kept.log(Event(place=job.timeline.place))
            for guard in {one.name for one in job.run.guards} - self._using if job.run else ():
                self._using.add(guard)
                kept.log(Event(using=guard))

    def naming_a_file(self, stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        folder, name, counter, *_ = result = stock(*args, **kwargs)
        if kept := self._running:
            kept.log(Event(save=Save(str(folder), str(name), counter, time.time())))
            writer.meanwhile = kept.touch  # so that its time tells until when files can be this node's
            writer.put(kept.make_durable)
        return result

    def leave(self, obj: Any, inputs: Any, shown: dict[str, Any]) -> None:
        writer.meanwhile = None
        # ComfyUI empties its temporary folder at each start, so a preview has to be made again.
        is_preview = any(one["type"] == "temp" for one in files.listed(shown))
        if self._running and nodes.saves(obj, inputs) and not is_preview:
            self._running.log(Event(shown=shown, files=saves.of_finished(shown)))

    def end(self, job: Prompt, lost: Verdict | None) -> None:
        """With the GPU lost, this job and all that wait would only fail, so they stay for the next start."""
        kept, shelf = self._running, self.shelf
        self._running = self.shelf = writer.meanwhile = None
        self._evidence.close()
        self.live.pop(job.id, None)
        stays = job.outcome == "failed" and bool(lost or self.gpu_is_lost)
        if shelf and stays:
            shelf.flush()
            writer.finish()
        elif shelf:
            shelf.closed = True
        if kept and stays:
            first = lost if not self.gpu_is_lost else None
            cause = first or Verdict(exit_evidence.STOPPED, "The GPU had been lost in an earlier job.")
            kept.log(Event(death=Death(job.timeline.place, cause.fault, cause.evidence, sorted(self._using))))
            kept.close()
        elif kept:
            kept.close()
            kept.withdraw()
            writer.put(lambda: self.drop(job.id, kept))  # after any step on its way
        self.gpu_is_lost |= bool(lost)


keeper = Keeper()
