"""Every fault by id, and findings made from them."""

import functools
import importlib
import os
import re
from collections.abc import Iterator, Mapping

from . import entries
from .machine import Machine
from .messages import Message, join
from .records import Fault, Finding, Fix, Severity


@functools.cache
def _collect() -> dict[str, Fault]:
    faults: dict[str, Fault] = {}
    for name in sorted(os.listdir(entries.__path__[0])):
        stem, suffix = os.path.splitext(name)
        if suffix == ".py" and stem.isidentifier() and not stem.startswith("_"):
            for fault in importlib.import_module(f"{entries.__name__}.{stem}").FAULTS:
                if faults.setdefault(fault.id, fault) is not fault:
                    raise ValueError(f"The fault {fault.id} is in the catalogue twice; see {name}.")
    return faults


class _Catalogue(Mapping[str, Fault]):
    """Read on first use, so that ComfyUI's start does not pay for the entries."""

    def __getitem__(self, fault_id: str) -> Fault:
        return _collect()[fault_id]

    def __iter__(self) -> Iterator[str]:
        return iter(_collect())

    def __len__(self) -> int:
        return len(_collect())


CATALOGUE = _Catalogue()


def finding(
    fault_id: str, evidence: str, machine: Machine | None = None, *, severity: Severity | None = None
) -> Finding:
    """A finding whose fix suits `machine`, or this process if none is given."""
    fault = CATALOGUE[fault_id]
    chosen = next((fix for pattern, fix in fault.special if re.search(pattern, evidence)), fault.fix)
    fix = advice(chosen, machine)
    return Finding(fault.id, severity or fault.severity, fault.title, evidence, fault.impact, fix)


def advice(fix: Fix, machine: Machine | None) -> Message:
    parts = fix if isinstance(fix, tuple) else (fix,)
    return join(" ", (part if isinstance(part, str) else part(machine or Machine.here()) for part in parts))
