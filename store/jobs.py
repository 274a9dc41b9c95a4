"""The records of jobs: one small file each, so that processes share the folder with no lock."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..faults import Finding
from . import state, typed, user_data

KEPT = 1000
LARGEST = 32 * 1024  # bytes in one record
_CUT = "text_cut"  # marks a file whose messages no longer hold the user's text


@dataclass
class _Guard:
    guard: str
    node: str
    state: str
    summary: str
    findings: list[Finding]
    figures: dict


@dataclass
class _Record:
    job: str
    time: typed.Time
    state: str
    outcome: str
    guards: list[_Guard]


def save(*records: dict[str, Any]) -> bool:
    """Write or replace each job's record. False if one lasts only as long as this process."""
    saved = [state.keep(_path(record["job"], record["time"]), _cut_to_size(record)) for record in records]
    for path in state.listing(user_data.folder() / user_data.JOBS)[:-KEPT]:
        state.discard(path)
    return all(saved)


def _cut_to_size(record: dict[str, Any]) -> dict[str, Any]:
    """One that is too large loses evidence first, and then guards."""
    guards = [dict(guard) for guard in record["guards"]]
    record = {**record, "guards": guards, _CUT: True}
    if len(json.dumps(record)) > LARGEST:
        for guard in guards:
            causes = {
                found["id"]: {**found, "evidence": found["evidence"][:300]} for found in guard["findings"]
            }
            if len(guard["summary"]) > 1000:
                guard.pop("messages", None)  # They hold the whole summary again.
            guard.update(summary=guard["summary"][:1000], findings=list(causes.values()))
        guards.sort(key=lambda guard: not guard["findings"])
        while len(json.dumps(record)) > LARGEST and guards:
            guards.pop()
    return record


def discard(job: str, time: float) -> None:
    state.discard(_path(job, time))


def read(last: int | None = None, folders: Iterable[Path] = ()) -> list[dict[str, Any]]:
    """Oldest first. A job whose process died has the outcome "unfinished", as has one that still runs."""
    listings = (state.listing(folder / user_data.JOBS) for folder in folders or [user_data.folder()])
    paths = {path.name: path for listing in listings for path in listing}  # A copied one counts once.
    records = []
    for _, path in sorted(paths.items())[-(last or 0) :]:
        if (record := state.read(path)) and typed.read(_Record, record):
            guards = record["guards"] if record.pop(_CUT, False) else [*map(_unquoted, record["guards"])]
            records.append(record | {"guards": guards})
        elif record is not None:
            state.set_aside(path)
    return records


def line(record: dict[str, Any]) -> str:
    """The job in one line."""
    parts = []
    for guard in record["guards"]:
        problems = dict.fromkeys(
            f"[{found['id']}]" for found in guard["findings"] if found["severity"] != "info"
        )
        said = (guard["summary"].splitlines() or [""])[0].rstrip(".")
        parts.append(" ".join([f"{guard['guard']} #{guard['node']} {guard['state']}: {said}", *problems]))
    return f"job {record['job']} {record['outcome']}, {record['state']}. {' | '.join(parts)}"


def _unquoted(guard: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 let errors quote prompts. The job's texts are gone, so no message of it can be trusted."""
    if not guard["findings"]:
        return guard
    titles = dict.fromkeys(f"{found['title']}." for found in guard["findings"])
    findings = [found | {"evidence": ""} for found in guard["findings"]]
    return guard | {"summary": " ".join(titles), "findings": findings}


def _path(job: str, time: float) -> Path:
    name = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:12]  # a client chooses the id
    return user_data.folder() / user_data.JOBS / f"{int(1000 * time):015}-{name}.json"
