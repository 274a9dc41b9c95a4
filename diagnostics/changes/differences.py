"""List what differs between two set-ups, the likeliest cause first, each with the way to put it back."""

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...faults import Finding, Machine, finding, join, say, shell
from ...store.setups import Setup, Source
from ...store.state import text_of
from . import survey

_SHOWN = 8
# These decide the speed, and break the most.
_CORE = re.compile(r"(?:py)?torch.*|triton.*|sageatt.*|xformers|flash-attn.*|comfy-.*|numpy|transformers")
_IN_THE_ERROR, _IN_THE_FRAMES, _NEEDED, _CENTRAL, _OTHER = range(5)


class Difference(NamedTuple):
    rank: int  # the lower, the likelier
    said: str
    undo: str


def between(
    old: Setup, new: Setup, machine: Machine, trace: str = "", packs: Collection[str] = ()
) -> list[Difference]:
    """`trace` is the failure's traceback, and `packs` are those that the workflow uses."""
    trace = trace.replace("\\", "/")
    error = "\n".join(line for line in trace.splitlines() if re.search(r"Error|Exception", line))
    needed = " ".join(
        text_of(Path(new.packs[name].folder, "requirements.txt")) for name in packs if name in new.packs
    )

    def rank(pattern: str, otherwise: int) -> int:
        seen = (_IN_THE_ERROR, error), (_IN_THE_FRAMES, trace)
        return next((place for place, text in seen if re.search(pattern, text)), otherwise)

    found = []
    for name in sorted(old.packages.keys() | new.packages.keys()):
        if (before := old.packages.get(name, "")) != (now := new.packages.get(name, "")):
            modules = "|".join(map(re.escape, survey.modules_of(name, new.package_folders))) if trace else ""
            usual = (
                _NEEDED if name in survey.canonical(needed) else _CENTRAL if _CORE.fullmatch(name) else _OTHER
            )
            place = rank(rf"[/'](?:{modules})[/.']", usual)
            found.append(Difference(place, _changed(name, before, now), _reinstall(machine, name, before)))
    for name in sorted(old.packs.keys() | new.packs.keys()):
        place = max(_IN_THE_FRAMES, rank(f"/{re.escape(name)}/", _NEEDED if name in packs else _OTHER))
        found += _of_source(name, old.packs.get(name), new.packs.get(name), place, machine)
    found += _of_source("ComfyUI", old.comfyui, new.comfyui, rank(r"'comfy[.']", _CENTRAL), machine)
    return sorted([*found, *_of_machine(old, new)], key=lambda one: one.rank)


def of_models(old: dict[str, list[int]], new: dict[str, list[int]]) -> list[Difference]:
    replaced = [
        Difference(_NEEDED, say("changes.file", name=name), "")
        for name in old
        if new.get(name, old[name]) != old[name]
    ]
    before, now = (", ".join(sorted(a.keys() - b.keys())) for a, b in ((old, new), (new, old)))
    return replaced + [Difference(_NEEDED, _changed(say("changes.models"), before, now), "")] * bool(
        before or now
    )


def as_finding(fault: str, since: float, differences: list[Difference], evidence: str = "") -> Finding:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(since))
    ordered = sorted(differences, key=lambda one: one.rank)
    lines = [part for one in ordered[:_SHOWN] for part in (one.said, one.undo)]
    lines += [say("changes.more", count=len(ordered) - _SHOWN)] * (len(ordered) > _SHOWN)
    lead = say("changes.since", when=when) if ordered else say("changes.none", when=when)
    return replace(finding(fault, evidence), fix=join("\n", [lead, *lines]))


def explains(differences: list[Difference]) -> bool:
    """Whether the error itself names something that has changed."""
    return any(one.rank == _IN_THE_ERROR for one in differences)


def _changed(name: str, before: str, now: str) -> str:
    if before and now:
        return say("changes.changed", name=name, before=before, now=now)
    return say("changes.gone", name=name, before=before) if before else say("changes.new", name=name, now=now)


def _reinstall(machine: Machine, name: str, version: str) -> str:
    if not re.fullmatch(r"[a-z0-9][\w.+!-]*", f"{name}{version}"):  # It goes into a command.
        return ""
    build = re.search(r"\+((?:cu|rocm|xpu|cpu)[\d.]*)$", version)
    index = f" --index-url https://download.pytorch.org/whl/{build[1]}" if build else ""
    if "+" in version and not build:
        return say("changes.own-wheel")
    return shell.pip(
        machine, f"install --no-deps {name}=={version}{index}" if version else f"uninstall -y {name}"
    )


def _of_source(
    name: str, old: Source | None, new: Source | None, rank: int, machine: Machine
) -> list[Difference]:
    before, now = (f"{one.version} {one.commit[:8]}".strip() or "?" if one else "" for one in (old, new))
    if before == now:
        return []
    if old and new and re.fullmatch(r"[0-9a-f]+", old.commit):
        undo = shell.run(
            machine, f"git -C {shell.quote(new.folder, shell.shell_of(machine))} checkout {old.commit}"
        )
    else:
        undo = (
            say("changes.in-manager", name=name, version=before) if old else say("changes.disable", name=name)
        )
    return [Difference(rank, _changed(name, before, now), undo)]


def _of_machine(old: Setup, new: Setup) -> Iterator[Difference]:
    if old.flags != new.flags:
        before, now = (" ".join(one.flags) for one in (old, new))
        yield Difference(_NEEDED, _changed(say("changes.flags"), before, now), "")
    if old.driver != new.driver and old.driver and new.driver:
        yield Difference(_CENTRAL, _changed(say("changes.driver"), old.driver, new.driver), "")
    if old.python_version != new.python_version:
        yield Difference(_CENTRAL, _changed("Python", old.python_version, new.python_version), "")
