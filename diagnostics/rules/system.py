"""Folders, memory, earlier crashes, and facts that could not be collected."""

from collections.abc import Iterator

from ...faults import SEVERITIES, say, shell
from ..snapshot import Folder, Snapshot
from . import overview
from .terms import Problem, Question, size

_GB = 2**30
_FOLDERS = {
    "temporary": say("folder.temporary"),
    "triton": say("folder.triton"),
    "inductor": say("folder.inductor"),
    "compiled": say("folder.own"),
}
# Triton adds up to about 170 characters, and Windows allows 260.
_LONGEST = 90


def gaps(snapshot: Snapshot) -> Iterator[Question]:
    for name, error in snapshot.gaps.items():
        question = say("check.collect", name=name)
        yield Question(str(question), question, problems=[Problem("check-failed", f"{question}: {error}")])


def folders(snapshot: Snapshot) -> Iterator[Question]:
    judged = set()
    for key, name in _FOLDERS.items():
        folder = snapshot.folders.get(key)
        if not folder or (key == "triton" and not snapshot.library("triton")):
            continue
        if key == "compiled" and folder.path in judged:  # the user's own choice serves both
            continue
        judged.add(folder.path)
        problems = list(_folder_problems(snapshot, key, f"{folder.path} ({name})", folder))
        detail = folder.path
        if folder.free is not None:
            detail = say("folder.free", path=folder.path, size=size(folder.free))
        yield Question(f"folder {key}", name, detail, problems)


def _folder_problems(snapshot: Snapshot, key: str, name: str, folder: Folder) -> Iterator[Problem]:
    if folder.free is not None and folder.free < _GB:
        yield Problem(
            "disk-low", f"{name} has {size(folder.free)} free.", "error" if folder.refusal else None
        )
    elif folder.refusal:
        fault = "state-not-writable" if key == "compiled" else "cache-not-writable"
        yield Problem(fault, f"{name}: {folder.refusal}")
    if folder.empty_files:
        evidence = f"{name} holds empty files, such as {folder.empty_files[0]}."
        # Prose, not a command: a variable may point the cache at a folder that holds other things too.
        path = shell.quote(folder.path, shell.shell_of(overview.machine(snapshot)))
        yield Problem("compile-cache-corrupt", evidence, "warning", say("fix.delete-cached", path=path))
    if key in ("triton", "inductor") and snapshot.system.long_paths is False and folder.length > _LONGEST:
        evidence = f"{name} is {folder.length} characters long, and long paths are off."
        yield Problem("path-too-long", evidence, "warning")


def memory(snapshot: Snapshot) -> Iterator[Question]:
    found, problems = snapshot.memory, []
    if not found.total:
        return
    detail = say("check.free-memory", available=size(found.available), total=size(found.total))
    if snapshot.system.name == "windows" and found.swap is not None and found.swap < _GB // 4:
        if overview.cards(snapshot):
            problems.append(
                Problem("page-file-missing", f"There is {size(found.total)} of RAM, and no page file.")
            )
    elif found.available + found.swap_free < _GB // 2:
        evidence = f"Only {detail}, with no swap left."
        problems.append(Problem("ram-exhausted", evidence, "warning", title=say("memory.nearly-full")))
    yield Question("memory", say("check.memory"), detail, problems)


def crashes(snapshot: Snapshot) -> Iterator[Question]:
    problems = [
        Problem(seen.fault, seen.evidence, next((s for s in SEVERITIES if s == seen.severity), None))
        for seen in snapshot.crashes
    ]
    if problems:
        yield Question("crashes", say("check.crashes"), problems=problems)
