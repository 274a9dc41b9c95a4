"""The records of jobs: one small file each, so that processes share the folder with no lock."""

import hashlib
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..faults import Finding
from . import desk, state, typed, user_data

KEPT = 1000
FILTERS = ("outcome", "state", "workflow")
OUTCOMES = ("finished", "failed", "died", "cancelled", "running")
STATES = ("working", "degraded", "off", "busy")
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
    node_type: str = ""


@dataclass
class _Place:
    node: str = ""
    node_type: str = ""
    step: int = 0
    steps: int = 0


@dataclass
class _Record:
    """What the pack itself reads of one. docs/jobs.md has every field."""

    job: str
    time: typed.Time
    state: str
    outcome: str
    guards: list[_Guard]
    findings: list[Finding] = field(default_factory=list)
    place: _Place | None = None
    error: str = ""
    workflow: str = ""
    name: str = ""
    desk: str = ""


def save(*records: dict[str, Any]) -> bool:
    """Write or replace each job's record. False if one lasts only as long as this process."""
    saved = [state.keep(_path(record["job"], record["time"]), _cut_to_size(record)) for record in records]
    for path in state.oldest(user_data.folder() / user_data.JOBS, KEPT):
        state.discard(path)
    return all(saved)


def update(record: dict[str, Any]) -> None:
    """Of a job that has been saved."""
    state.keep(_path(record["job"], record["time"]), _cut_to_size(record))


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
        for name in ("outputs", "models", "samplers", "steps"):
            record |= {name: record[name][:20]} if name in record else {}
        guards.sort(key=lambda guard: not guard["findings"])
        while len(json.dumps(record)) > LARGEST and guards:
            guards.pop()
    return record


def read(
    last: int | None = None, folders: Iterable[Path] = (), job: str | None = None, **equal: str
) -> list[dict[str, Any]]:
    """Oldest first. `equal` names fields and their values; an outcome of "failed" takes in "died"."""
    homes = list(folders) or [user_data.folder()]
    ending = ".json" if job is None else f"-{_name(job)}.json"
    # One that was copied to another folder counts once.
    paths = {
        name: home for home in homes for name in state.names(home / user_data.JOBS) if name.endswith(ending)
    }
    records = (load(paths[name], name) for name in sorted(paths, reverse=True))
    found = (one for one in records if one and all(_is(one, name, value) for name, value in equal.items()))
    return [*itertools.islice(found, last)][::-1]


def has_failed(record: dict[str, Any]) -> bool:
    return record["outcome"] in ("failed", "died", "unfinished")  # The last is from release 0.2.


def findings(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        *record.get("findings", ()),
        *(found for guard in record["guards"] for found in guard["findings"]),
    ]


def line(record: dict[str, Any]) -> str:
    """The job in one line."""
    parts = []
    if has_failed(record):
        where = record.get("place") or {}
        place = f"in {where.get('node_type', '')} #{where['node']}" if where.get("node") else ""
        if where.get("step"):
            place += f", after step {where['step']}"
        parts.append(" ".join(filter(None, [place, record.get("error"), *_problems(record)])))
    for guard in record["guards"]:
        said = (guard["summary"].splitlines() or [""])[0].rstrip(".")
        parts.append(
            " ".join([f"{guard['guard']} #{guard['node']} {guard['state']}: {said}", *_problems(guard)])
        )
    return f"job {record['job']} {record['outcome']}, {record['state']}. {' | '.join(parts)}".strip()


def _problems(part: dict[str, Any]) -> list[str]:
    found = part.get("findings", ())
    return [*dict.fromkeys(f"[{one['id']}]" for one in found if one["severity"] != "info")]


def _is(record: dict[str, Any], name: str, value: str) -> bool:
    return has_failed(record) if (name, value) == ("outcome", "failed") else record.get(name) == value


def load(home: Path, name: str) -> dict[str, Any] | None:
    if (record := state.read(path := home / user_data.JOBS / name)) is None:
        return None
    if not typed.read(_Record, record):
        state.set_aside(path)
        return None
    if not record.pop(_CUT, False):
        record["guards"] = [*map(_unquoted, record["guards"])]
    if record["outcome"] == "running" and record.get("desk") and not desk.is_taken(home, record["desk"]):
        record["outcome"] = "died"
    return record


def _unquoted(guard: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 let errors quote prompts. The job's texts are gone, so no message of it can be trusted."""
    if not guard["findings"]:
        return guard
    titles = dict.fromkeys(f"{found['title']}." for found in guard["findings"])
    findings = [found | {"evidence": ""} for found in guard["findings"]]
    return guard | {"summary": " ".join(titles), "findings": findings}


def _name(job: str) -> str:
    return hashlib.sha256(job.encode(errors="replace")).hexdigest()[:12]  # a client chooses the id


def _path(job: str, time: float) -> Path:
    return user_data.folder() / user_data.JOBS / f"{int(1000 * time):015}-{_name(job)}.json"
