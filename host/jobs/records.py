"""Write each job that a guard took part in to the store, and to the console."""

import itertools
import logging
from typing import Any

from ...store import jobs
from .prompts import Prompt

# Shorter inputs are names of choices, such as "whole model", which the guards' own words contain.
_SHORTEST_TEXT = 16

saved = 0  # tells the page that the list has changed


def save(job: Prompt) -> dict[str, Any] | None:
    """Also while it runs, so that a job which kills ComfyUI is on record."""
    from ...diagnostics.report import status_as_data  # late, to keep ComfyUI's start quick

    global saved
    guards = [
        {"node": node[:100], "node_type": job.type_of(node)[:100], **status_as_data(status)}
        for (node, guard), status in job.statuses.items()
        if guard != "diagnostics"
    ]
    if not guards:
        return None
    # An error's message may quote what its node was given.
    starts = [" ".join(text.split())[:_SHORTEST_TEXT] for text in job.texts() if " " in text.strip()]
    for guard, start in itertools.product(
        guards, (start for start in starts if len(start) == _SHORTEST_TEXT)
    ):
        guard["summary"] = _without(start, guard["summary"])
        for found in guard["findings"]:
            found["evidence"] = _without(start, found["evidence"])
    record = {"job": job.id, "time": job.began, "state": job.state, "outcome": job.outcome, "guards": guards}
    jobs.save(record)
    saved += 1
    return record


def close(job: Prompt) -> None:
    global saved
    if job.entries and not job.statuses:  # Its guards were made ready, and none was run.
        jobs.discard(job.id, job.began)
        saved += 1
    elif job.statuses and (record := save(job)):
        logging.getLogger("accelguard").info("AccelGuard %s", " ".join(jobs.line(record).split()))


def _without(start: str, said: str) -> str:
    """From where the text begins to the end of that line, since a message may have cut it short."""
    lines = (line.partition(start) for line in said.split("\n"))
    return "\n".join(before + ("<text>" if found else "") for before, found, _ in lines)
