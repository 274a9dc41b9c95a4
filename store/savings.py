"""Count what the pack has saved, from the records of jobs."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..faults import CATALOGUE
from . import jobs, state, user_data

_WOULD_HAVE_SPOILT = (
    *("attention-kernel-failed", "attention-wrong-result", "compile-failed", "compile-wrong-result"),
    *("shield-found-late", "sage-private-missing", "sparse-short-of-memory", "vae-failed", "vae-not-finite"),
)
_counted: dict[tuple[Path, str], dict[str, int]] = {}  # A record no longer changes once its job has ended.


def count() -> dict[str, int]:
    total: Counter[str] = Counter(jobs=0, jobs_rescued=0, steps_kept=0, layers_repaired=0)
    for name in state.names(user_data.folder() / user_data.JOBS):
        home = user_data.folder()
        if (counts := _counted.get((home, name))) is None:
            record = jobs.load(home, name)
            counts = _saved_in(record) if record else {}
            if record and record["outcome"] != "running":
                _counted[home, name] = counts
        total.update(counts)
    return dict(total)


def _saved_in(record: dict[str, Any]) -> dict[str, int]:
    def figure(name: str) -> int:
        return sum(value for guard in record["guards"] if type(value := guard["figures"].get(name)) is int)

    # These would have ended the job or spoilt its result.
    fell_back = any(
        CATALOGUE[found["id"]].severity == "error" or found["id"] in _WOULD_HAVE_SPOILT
        for guard in record["guards"]
        for found in guard["findings"]
        if found["id"] in CATALOGUE and found["id"] != "batch-item-not-finite"
    )
    rescued = record["outcome"] == "finished" and bool(fell_back or figure("rescues") or figure("steps_kept"))
    counts = {"steps_kept": figure("steps_kept"), "layers_repaired": figure("repaired_layers")}
    return {"jobs": 1, "jobs_rescued": int(rescued), **counts}
