"""The jobs that an ended ComfyUI has left: offer them, queue them again, or throw them away."""

import asyncio
import threading
import time
from dataclasses import asdict, dataclass
from typing import Any

import execution
from server import PromptServer

from ...faults import InputError, say
from ...store import queue
from ...store.desk import KEPT_DAYS, desk
from ...store.queue import Event, KeptJob, Progress, Queued
from ...store.verdicts import DAY
from ..jobs import graph as graphs
from ..jobs import node_status, prompts, records
from . import suspects
from .keeper import keeper


@dataclass
class Offer:
    kept: KeptJob
    queued: Queued
    progress: Progress

    @property
    def obstacle(self) -> str:
        """Why it is set aside."""
        if self.progress.paid or self.queued.lacks_keys:
            return say("resume.paid" if self.progress.paid else "resume.lacks-keys")
        if self.progress.refused:
            return say("resume.refused", why=self.progress.refused)
        return say("resume.died-twice") if suspects.died_twice(self.progress) else ""

    @property
    def may_be_forced(self) -> bool:
        return not (self.progress.paid or self.queued.lacks_keys)

    def as_data(self) -> dict[str, Any]:
        deaths, name = self.progress.deaths, self.queued.extra.get(prompts.NAME)
        return {
            "job": self.queued.job,
            "time": self.queued.time,
            "name": name[:100] if isinstance(name, str) else "",
            "place": asdict(deaths[-1].place) if deaths else None,
            "set_aside": self.obstacle,
            "may_be_forced": self.may_be_forced,
        }


class Offers:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._offers: list[Offer] = []

    def collect(self) -> None:
        """At a start, and after the GPU was lost."""
        with self._lock, keeper.folders:
            offers, live = [], {kept.folder for kept in list(keeper.live.values())}
            for kept in queue.all_in(desk.folder) if desk.folder else ():
                if kept.folder in live:
                    continue
                queued, death = kept.read(), suspects.close_attempt(kept)
                if queued and death:
                    records.note_death(queued.job, death)
                if queued and queued.time > time.time() - KEPT_DAYS * DAY:
                    offers.append(Offer(kept, queued, kept.progress()))
                elif queued or kept.is_withdrawn:  # else another program holds its file for now
                    kept.remove()
            self._offers = sorted(offers, key=lambda one: (not one.progress.deaths, one.queued.order))

    def as_data(self) -> dict[str, Any]:
        return {"jobs": [one.as_data() for one in self._waiting()], "needs_restart": keeper.gpu_is_lost}

    def resume(self, job: str | None = None) -> dict[str, Any]:
        """All that are not set aside, or this one even if it has died twice."""
        if keeper.gpu_is_lost:
            raise InputError(say("resume.restart-first"))
        resumed = []
        with self._lock:
            for offer in self._chosen(job):
                is_wanted = offer.may_be_forced if job else not offer.obstacle or offer.progress.refused
                if is_wanted and self._queue(offer):
                    resumed.append(offer.queued.job)
        node_status.announce()
        return {"resumed": resumed, "set_aside": [one.queued.job for one in self._waiting() if one.obstacle]}

    def discard(self, job: str | None = None) -> dict[str, Any]:
        with self._lock:
            for offer in (chosen := self._chosen(job)):
                keeper.drop(offer.queued.job, offer.kept)
                self._offers.remove(offer)
        node_status.announce()
        return {"discarded": [offer.queued.job for offer in chosen]}

    def _waiting(self) -> list[Offer]:
        """A client may have queued one again by itself."""
        return [one for one in self._offers if one.queued.job not in keeper.live and one.kept.folder.is_dir()]

    def _chosen(self, job: str | None) -> list[Offer]:
        return [offer for offer in self._waiting() if job in (None, offer.queued.job)]

    def _queue(self, offer: Offer) -> bool:
        server, queued = PromptServer.instance, offer.queued
        if why := _refusal(queued):
            offer.kept.log(Event(refused=why))
            offer.kept.close()
            offer.progress.refused = why
            return False
        outputs = [node for node in queued.outputs if node not in offer.progress.done]
        with server.prompt_queue.mutex:
            number, server.number = server.number, server.number + 1
            keeper.live[queued.job] = offer.kept
            item: Any = (number, queued.job, queued.prompt, queued.extra, outputs, {})
            server.prompt_queue.put(item)
        self._offers.remove(offer)
        return True


def _refusal(queued: Queued) -> str:
    """A node that is gone would end the thread that runs every job."""
    checking = execution.validate_prompt(queued.job, queued.prompt, queued.outputs)
    try:
        valid, error, outputs, by_node = asyncio.run_coroutine_threadsafe(
            checking, PromptServer.instance.loop
        ).result()
    except Exception as failure:  # The file may have been edited.
        return type(failure).__name__
    if valid and set(outputs) == set(queued.outputs):
        return ""
    return (graphs.refusal(queued.prompt, by_node) or graphs.inside(error).get("message", "invalid"))[:300]


offers = Offers()
