"""Every fault by id, and findings made from them."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterator, Mapping

from . import entries
from .advice import advice
from .machine import Machine
from .records import Fault, Finding, Severity


@functools.cache
def _collect() -> dict[str, Fault]:
    names = (module.name for module in pkgutil.iter_modules(entries.__path__) if module.name[0] != "_")
    modules = (importlib.import_module(f"{entries.__name__}.{name}") for name in names)
    return {fault.id: fault for module in modules for fault in module.FAULTS}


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
