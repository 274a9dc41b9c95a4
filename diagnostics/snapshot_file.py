"""Write a snapshot that is safe to share, and read one that came from anywhere."""

import dataclasses
import json
import os
from pathlib import Path

from ..faults import InputError, users_file
from ..store.typed import decode
from .report.redact import redact
from .snapshot import Snapshot

FORMAT = 1
_MARK = "accelguard_snapshot"
_LARGEST = 8 * 2**20


def check_target(path: str) -> None:
    """Refuse before the trials run. A slip between --save and --model must not cost anyone a model."""
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))) or os.path.isdir(path):
        raise InputError(f"Cannot write {path}: give --save a file name in a folder that exists.")
    if os.path.isfile(path) and os.path.getsize(path):
        try:
            load(path)
        except InputError:
            raise InputError(f"{path} exists and is not a snapshot. Give --save another name.") from None


def save(snapshot: Snapshot, path: str) -> None:
    # Plain ASCII survives being opened and saved again in any code page.
    text = json.dumps({_MARK: FORMAT, **redact(dataclasses.asdict(snapshot))}, indent=1)
    with users_file("write", path):
        Path(path).write_text(text + "\n", encoding="ascii")


def load(path: str) -> Snapshot:
    with users_file("read", path), open(path, "rb") as file:
        raw = file.read(_LARGEST + 1)

    def refused(what: str) -> InputError:
        return InputError(
            f"{path} is {what}. Make one with doctor's `--save FILE`, and send the file itself."
        )

    if len(raw) > _LARGEST:
        raise refused("too large to be a snapshot")
    try:
        # No rule reads what is not ASCII.
        data = json.loads(_unfenced(raw.decode(json.detect_encoding(raw), "replace")))
    except (ValueError, RecursionError) as error:
        raise refused(f"not a whole snapshot: it is not valid JSON ({error})") from error
    if not isinstance(data, dict) or _MARK not in data:
        is_report = isinstance(data, dict) and "findings" in data
        raise refused("a report, not a snapshot" if is_report else "not a snapshot")
    if data[_MARK] != FORMAT:
        given = json.dumps(data[_MARK])[:20]
        raise InputError(f"{path} is in snapshot format {given}. This AccelGuard reads {FORMAT}: update it.")
    try:
        snapshot = decode(Snapshot, data)
    except ValueError as error:
        raise refused(f"a damaged snapshot: {error}") from error
    if not (snapshot.system.name or snapshot.gaps):
        raise refused("a damaged snapshot: system.name is missing")
    return snapshot


def _unfenced(text: str) -> str:
    """A snapshot that was pasted into a bug report comes back inside a Markdown fence."""
    return text.strip().partition("\n")[2].rstrip("`") if text.lstrip().startswith("```") else text
