"""Every fault by id, and findings made from them."""

from .entries import guards
from .machine import Machine
from .records import Fault, Finding, Severity

CATALOGUE: dict[str, Fault] = {fault.id: fault for fault in guards.FAULTS}


def finding(
    fault_id: str, evidence: str, machine: Machine | None = None, *, severity: Severity | None = None
) -> Finding:
    """A finding whose fix suits `machine`, or this process if none is given."""
    fault = CATALOGUE[fault_id]
    fix = fault.fix if isinstance(fault.fix, str) else fault.fix(machine or Machine.here())
    return Finding(fault.id, severity or fault.severity, fault.title, evidence, fault.impact, fix)
