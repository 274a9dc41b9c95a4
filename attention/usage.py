"""Count how calls were served, and put it into words."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from ..faults import join, say
from . import repairs
from .call import Reason


@dataclass(eq=False)
class Served:
    """How a fast kernel served a call. `served_as` makes equal ones the same, which is quick to hash."""

    kernel: str
    label: str
    repairs: tuple[str, ...]
    interpreted: bool
    suspicion: Reason | None
    speed: tuple[float, float] | None


served_as = functools.lru_cache(1024)(Served)


class Usage:
    idle = say("attention.idle")

    def __init__(self) -> None:
        self.calls: defaultdict[Served | Reason, int] = defaultdict(int)  # quicker than a Counter
        self.error: float | None = None  # the largest that verification accepted
        self.conditioned: list[tuple[float, float]] = []  # each such layer's error before and after
        self.unverified = 0  # calls that there was no memory to compare
        self.redone = 0  # model steps
        self.restarted = False
        self.own_layers = 0  # the host's count of layers that keep the attention their checkpoint chose

    @property
    def in_use(self) -> bool:
        return bool(self.served)

    @property
    def fast_calls(self) -> int:
        return sum(self.served.values())

    @property
    def total(self) -> int:
        return sum(self.calls.values())

    @property
    def served(self) -> dict[Served, int]:
        return {how: count for how, count in self.calls.items() if isinstance(how, Served)}

    @property
    def declined(self) -> list[tuple[Reason, int]]:
        return [(why, count) for why, count in Counter(self.calls).most_common() if isinstance(why, Reason)]

    def figures(self) -> dict[str, Any]:
        kernels: Counter[tuple[str, str]] = Counter()
        repaired: Counter[str] = Counter()
        for how, count in self.served.items():
            kernels[how.kernel, how.label] += count
            repaired.update(dict.fromkeys(how.repairs, count))
        timed = [(how.speed, count) for how, count in self.served.items() if how.speed]
        return {
            "calls": self.total,
            "kernels": [{"name": name, "label": label, "calls": n} for (name, label), n in kernels.items()],
            "exact": [{"code": why.code, "text": why.text, "calls": n} for why, n in self.declined],
            "repairs": [
                {"code": code, "text": repairs.WORDS[code], "calls": n} for code, n in repaired.items()
            ],
            "interpreted": any(how.interpreted for how in self.served),
            "error": self.error,
            "repaired_layers": len(self.conditioned),
            "error_before_repair": max((before for before, _ in self.conditioned), default=None),
            "error_after_repair": max((after for _, after in self.conditioned), default=None),
            "unverified_calls": self.unverified,
            "redone_steps": self.redone,
            "restarted": self.restarted,
            "kernel_seconds": sum(speed[0] * n for speed, n in timed) if timed else None,
            "exact_seconds": sum(speed[1] * n for speed, n in timed) if timed else None,
        }

    def summary(self) -> str:
        figures = self.figures()
        parts = [
            say("attention.served", kernel=row["label"], calls=row["calls"], total=figures["calls"])
            for row in figures["kernels"]
        ]
        for why, calls in self.declined:
            parts.append(
                say("attention.exact" if parts else "attention.all-exact", calls=calls, why=why.text)
            )
        if self.own_layers:
            parts.append(say("attention.own-layers", layers=self.own_layers))
        lines = [join("; ", parts)]
        if figures["interpreted"]:
            lines.append(say("attention.interpreted"))
        if figures["repairs"]:
            lines.append(
                say("attention.repairs", repairs=join(", ", (row["text"] for row in figures["repairs"])))
            )
        if self.conditioned:
            before, after = (f"{figures[f'error_{when}_repair']:.2g}" for when in ("before", "after"))
            lines.append(
                say("attention.conditioned", layers=len(self.conditioned), before=before, after=after)
            )
        for why in sorted({how.suspicion for how in self.served if how.suspicion}):
            lines.append(say("attention.every-step", why=why.text))
        if self.unverified:
            lines.append(say("attention.unverified", calls=self.unverified))
        if self.restarted:
            lines.append(say("attention.restarted"))
        elif self.redone:
            lines.append(say("attention.redone", steps=self.redone))
        return join("\n", lines)
