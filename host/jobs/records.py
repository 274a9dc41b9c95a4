"""Write each job that a guard took part in to the store, and to the console."""

import logging
from typing import Any

from ...faults import with_ids
from ...store import jobs
from .prompts import Prompt


class Recorder:
    def __init__(self) -> None:
        self.changes = 0  # tells the page to read the list again

    def save(self, job: Prompt) -> dict[str, Any] | None:
        """Also while it runs, so that a job which kills ComfyUI is on record."""
        from ...diagnostics.report import status_as_data  # late, to keep ComfyUI's start quick

        guards = [
            {"node": node[:100], "node_type": job.type_of(node)[:100], **status_as_data(status)}
            for (node, guard), status in job.statuses.items()
            if guard != "diagnostics"
        ]
        if not guards:
            return None
        record = {
            "job": job.id,
            "time": job.began,
            "state": job.state,
            "outcome": job.outcome,
            "guards": with_ids(guards),
        }
        jobs.save(record)
        self.changes += 1
        return record

    def close(self, job: Prompt) -> None:
        if job.entries and not job.statuses:  # Its guards were made ready, and none was run.
            jobs.discard(job.id, job.began)
            self.changes += 1
        elif job.statuses and (record := self.save(job)):
            logging.getLogger("accelguard").info("AccelGuard %s", " ".join(jobs.line(record).split()))


recorder = Recorder()
save, close = recorder.save, recorder.close
