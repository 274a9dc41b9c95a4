"""Tell what was done to save a node that had failed."""

from typing import Any

from ...faults import Verdict, join, say
from ...runtime.guard import Guard
from . import node_status


class _Usage:
    idle = say("job.idle")

    def __init__(self) -> None:
        self.done: dict[str, None] = {}  # sentences

    @property
    def in_use(self) -> bool:
        return bool(self.done)

    def figures(self) -> dict[str, Any]:
        return {"rescues": len(self.done)}

    def summary(self) -> str:
        return join("\n", self.done)


class _Recovery(Guard):
    name, new_usage = "recovery", _Usage


def tell(sentence: str, label: str, fault: str, evidence: str) -> None:
    guard = _Recovery(host=node_status.host_of_running_node())
    guard.usage.done[sentence] = None
    guard.note(label, Verdict(fault, guard.host.without_user_text(evidence), severity="warning"))
    guard.report()
