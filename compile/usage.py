"""Put a job's compiling into figures and words."""

from typing import Any

from ..faults import join, say
from ..runtime import background
from .path import BlockPath

_TIMINGS = 3  # of a graph each way, at the least, before a difference is believed


class Usage:
    idle = say("compile.is-off")

    def __init__(self) -> None:
        self.paths: list[BlockPath] = []  # of every run
        self.steps = self.step = 0  # calls of the model, and the sampler's step
        self.step_seconds = 0.0  # without compiling and verifying

    @property
    def in_use(self) -> bool:
        return any(path.state == "in use" for path in self.paths)

    @property
    def fast_calls(self) -> int:
        return sum(place.runs for path in self.paths for place in path.places.values())

    def figures(self) -> dict[str, Any]:
        paths = self.paths
        working = {path.kind: path for path in paths if path.state == "in use"}.values()
        seconds = max(0.0, self.step_seconds) if working and self.steps else None
        places = [place for path in paths for place in path.places.values() if place.runs]
        gains = [_gain(place.timings, place.runs) for place in places]
        gain = None if None in gains else sum(filter(None, gains))
        return {
            "blocks": sum({path.kind: path.blocks for path in paths}.values()),
            "compiled_blocks": sum(path.blocks for path in working),
            "outside_layers": sum(path.blocks * path.opaque_layers for path in working),
            "graphs_built": sum(path.built for path in paths),
            "compile_seconds": sum(path.compile_seconds for path in paths),
            "verify_seconds": sum(path.verify_seconds for path in paths),
            "unverified_blocks": sum({path.kind: path.blocks for path, _ in self._unverified()}.values()),
            "steps": self.steps,
            "from_step": self._takeover(),
            "pending_blocks": sum({path.kind: path.blocks for path in self._pending()}.values()),
            "compiled_seconds": seconds,
            "eager_seconds": None if seconds is None or gain is None else max(0.0, seconds + gain),
            "error": max((path.error for path in paths if path.error is not None), default=None),
        }

    def summary(self) -> str:
        short = any(task.state == "short of memory" for task in background.unfinished())
        pending = [
            say("compile.awaits-memory", block=name) if short else say("compile.in-background", block=name)
            for name in (path.subject.label for path in self._pending())
        ]
        if not self.in_use:
            return join("\n", dict.fromkeys(pending))
        made = self.figures()
        counts = {"compiled": made["compiled_blocks"], "blocks": made["blocks"]}
        built = say("compile.compiled", **counts, seconds=f"{made['compile_seconds']:.1f}")
        lines = [built if made["graphs_built"] else say("compile.reused", **counts)]
        if (made["from_step"] or 1) > 1:
            lines.append(say("compile.took-over", step=made["from_step"]))
        if (fast := made["compiled_seconds"]) is not None and (slow := made["eager_seconds"]) is not None:
            lines.append(say("compile.step-against", time=self._a_step(fast), other=self._a_step(slow)))
        elif fast is not None:
            lines.append(say("compile.step", time=self._a_step(fast)))
        lines += (say("compile.gave-up", block=p.subject.label) for p in self.paths if p.state == "given up")
        lines += (
            say("compile.unverified", block=p.subject.label, reason=why) for p, why in self._unverified()
        )
        return join("\n", dict.fromkeys([*lines, *pending]))

    @property
    def overhead(self) -> float:
        return sum(path.compile_seconds + path.verify_seconds for path in self.paths)

    def _a_step(self, seconds: float) -> str:
        each = seconds / self.steps
        return f"{each:.2f} s" if each >= 1 else f"{1000 * each:.3g} ms"

    def _unverified(self) -> list[tuple[BlockPath, str]]:
        places = ((path, place) for path in self.paths for place in path.places.values())
        return [(path, place.not_verified) for path, place in places if place.not_verified and place.runs]

    def _pending(self) -> list[BlockPath]:
        return [path for path in {path.kind: path for path in self.paths}.values() if path.awaits_code]

    def _takeover(self) -> int | None:
        """The step from which every kind that ran compiled did so."""
        firsts = {
            path.kind: path.from_step
            for path in reversed(self.paths)
            if path.from_step and path.state != "pending"
        }
        return max(firsts.values(), default=None)


def _gain(timings: list[tuple[float, float]], runs: int) -> float | None:
    """The seconds that these runs saved or lost at the least. None unless the two ranges lie apart."""
    if len(timings) <= _TIMINGS:
        return None
    compiled, eager = zip(*timings[1:], strict=True)  # the first pays for one-off work
    if min(eager) > max(compiled):
        return runs * (min(eager) - max(compiled))
    return runs * (max(eager) - min(compiled)) if max(eager) < min(compiled) else None
