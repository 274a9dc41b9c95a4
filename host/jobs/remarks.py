"""What the pack tells on a node besides a fast path's status: a rescue, or why the job is slow."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

from ...faults import Verdict, join, say
from ...runtime.guard import Guard
from ...runtime.run import Run
from . import node_status


class _Usage:
    idle = say("job.idle")

    def __init__(self) -> None:
        self.said: dict[str, None] = {}
        self.counts: Counter[str] = Counter()

    @property
    def in_use(self) -> bool:
        return bool(self.said)

    def figures(self) -> dict[str, Any]:
        return dict(self.counts)

    def summary(self) -> str:
        return join("\n", self.said)


class Recovery(Guard):
    name, new_usage = "recovery", _Usage

    def __init__(self) -> None:
        super().__init__(host=replace(node_status.host_of_running_node(), run=Run))  # It has no fast path.

    def tell(self, sentence: str, **counts: int) -> None:
        self.usage.said[sentence] = None
        self.usage.counts.update(counts)
        self.log_once(sentence, sentence, logging.WARNING)
        self.report()

    def rescued(self, sentence: str, label: str, fault: str, evidence: str, impact: str = "") -> None:
        """With `impact` in place of the catalogue's, which is for a job that the fault has ended."""
        found = self.note(label, Verdict(fault, self.host.without_user_text(evidence), severity="warning"))
        if impact:
            self.entry.noted[label, fault] = replace(found, impact=impact)
        self.tell(sentence, rescues=1)


class Watch(Recovery):
    name = "watch"
