"""The labelled logs in tests/faults."""

import json
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "faults"
CASES = [
    json.loads(line)
    for name in ("cases.jsonl", "threads.jsonl")
    for line in (FOLDER / name).read_text(encoding="utf-8").splitlines()
]
LOGS = {case["id"]: case["log"] for case in CASES}


def named(report):
    """The ids of a report's errors and warnings, in order."""
    return [found.id for found in report.findings if found.severity != "info"]


def is_right(case, ids):
    return (ids or ["none"])[0] in (case["fault"], *case["also_ok"])
