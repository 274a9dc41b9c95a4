"""The cures that have worked on this machine, and the flags that are in force because of them."""

import contextlib
from collections.abc import Collection
from typing import Any

import comfy.model_management

from ...faults import CATALOGUE, Verdict
from ...runtime.swapping import swapped
from ...store import environment, verdicts
from . import cures
from .cures import CURES

# These come of one job's size, so their cures would only slow other jobs.
_OF_ONE_JOB = ("vram-exhausted", "ram-exhausted")
_flags: dict[str, contextlib.ExitStack] = {}


def recall() -> dict[str, list[str]]:
    """By fault."""
    known = verdicts.facts_of(_subject(), dict[str, list[str]]) or {}
    return {fault: [name for name in known[fault] if name in CURES] for fault in known if fault in CATALOGUE}


def remember(fault: str, names: list[str]) -> None:
    verdicts.remember(_subject(), Verdict(facts=recall() | {fault: names}))


def as_data() -> list[dict[str, Any]]:
    return [
        {"fault": fault, "title": CATALOGUE[fault].title, "done": CURES[name].done, "cost": CURES[name].cost}
        for fault, names in recall().items()
        for name in names
        if name != "unload" or len(names) == 1
    ]


def lasting() -> set[str]:
    known = recall()
    return {name for fault in known if fault not in _OF_ONE_JOB for name in known[fault] if CURES[name].flags}


def in_force() -> set[str]:
    return set(_flags)


def set_flags(names: Collection[str]) -> None:
    """Those of just these cures. No model may be running."""
    for name in _flags.keys() - set(names):
        _flags.pop(name).close()
    if new := [name for name in names if name not in _flags and CURES[name].has_flags_to_set]:
        cures.unload()
    for name in new:
        _flags[name] = contextlib.ExitStack()
        _flags[name].enter_context(swapped(CURES[name].flags))


def _subject() -> verdicts.Subject:
    key = environment.fingerprint(comfy.model_management.get_torch_device(), ["comfy_aimdo"])
    return verdicts.Subject("cures", key, "")
