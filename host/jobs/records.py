"""Write the record of each job, from its start, so that one which kills ComfyUI is there too."""

import logging
import threading
import time
from dataclasses import asdict
from typing import Any

from ...faults import finding, with_ids
from ...store import jobs
from ...store.desk import desk
from ...store.queue import Death
from .prompts import Prompt

_RECENT = 50


class Recorder:
    def __init__(self) -> None:
        self.changes = 0  # tells the page to read the list again
        self._lock = threading.Lock()
        self._last: Prompt | None = None

    def save(self, job: Prompt) -> dict[str, Any]:
        with self._lock:
            record = _record(job)
            if job.on.get("enabled") and not job.part:
                (jobs.update if job is self._last else jobs.save)(record)
                self._last, self.changes = job, self.changes + 1
            return record

    def close(self, job: Prompt) -> None:
        if (record := self.save(job))["guards"]:
            logging.getLogger("accelguard").info("AccelGuard %s", " ".join(jobs.line(record).split()))

    def note_death(self, name: str, death: Death) -> None:
        from ...diagnostics.report import findings_as_data

        found = finding(death.fault, death.evidence)
        logging.getLogger("accelguard").warning(
            "AccelGuard: job %s was in %s #%s when ComfyUI ended. %s",
            *(name, death.place.node_type, death.place.node, death.evidence),
        )
        for record in jobs.read(1, job=name):
            if record["outcome"] in ("running", "died"):
                news = {
                    "outcome": "died",
                    "place": asdict(death.place),
                    "findings": with_ids(findings_as_data([found])),
                }
                jobs.update(record | news)

    def close_earlier(self) -> None:
        """At a start. What this ComfyUI was running has died."""
        for record in jobs.read(_RECENT):
            if record["outcome"] == "running" and desk.folder and record.get("desk") == desk.folder.name:
                jobs.update(record | {"outcome": "died"})


def _record(job: Prompt) -> dict[str, Any]:
    from ...diagnostics.report import findings_as_data, status_as_data  # late, to keep ComfyUI's start quick

    guards = [
        {"node": node[:100], "node_type": job.type_of(node)[:100], **status_as_data(status)}
        | (
            {"source": source, "source_type": job.type_of(source)}
            if (source := job.source_of(node, guard))
            else {}
        )
        for (node, guard), status in list(job.statuses.items())
        if guard != "diagnostics"
    ]
    made, timeline = list(job.made.items()), job.timeline
    return {
        "job": job.id,
        "time": job.began,
        "seconds": round(time.time() - job.began, 3),
        "state": job.state,
        "outcome": job.outcome,
        "workflow": job.workflow,
        "name": job.name,
        "desk": desk.folder.name if desk.folder else "",
        "switches": job.on,
        "place": asdict(timeline.place) if job.outcome != "finished" else None,
        "guards": with_ids(guards),
        "findings": with_ids(findings_as_data(job.findings)),
        "models": sorted(job.models),
        "samplers": [_part(job, node, one, "accelerated") for node, one in made if "accelerated" in one],
        "outputs": [_part(job, node, one, "files") for node, one in made if one.get("files")],
        "phases": {name: round(seconds, 3) for name, seconds in list(timeline.phases.items())},
        "steps": timeline.plot(),
        **job.summed_up,
    }


def _part(job: Prompt, node: str, made: dict[str, Any], field: str) -> dict[str, Any]:
    cached = None if made["job"] == job.id else made["job"]
    return {
        "node": node[:100],
        "node_type": job.type_of(node)[:100],
        field: made[field][:50],
        "cached_from": cached,
    }


recorder = Recorder()
save, close, note_death = recorder.save, recorder.close, recorder.note_death
