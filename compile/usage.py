"""Put a job's compiling into figures and words."""

from typing import Any

from ..runtime import background
from .path import BlockPath

_TIMINGS = 3  # of a graph each way, at the least, before a difference is believed


class Usage:
    idle = "Compile is off: the job runs uncompiled."

    def __init__(self) -> None:
        self.paths: list[BlockPath] = []  # of every run
        self.left_out = 0
        self.steps = self.step = 0  # calls of the model, and the sampler's step
        self.step_seconds = 0.0

    @property
    def in_use(self) -> bool:
        return any(path.state == "in use" for path in self.paths)

    def figures(self) -> dict[str, Any]:
        paths = self.paths
        working = {path.kind: path for path in paths if path.state == "in use"}.values()
        compiling, verifying = sum(p.compile_seconds for p in paths), sum(p.verify_seconds for p in paths)
        seconds = max(0.0, self.step_seconds - compiling - verifying) if working and self.steps else None
        gains = [
            _gain(path.timings.get(graph, []), runs) for path in paths for graph, runs in path.runs.items()
        ]
        gain = None if None in gains else sum(filter(None, gains))
        return {
            "blocks": sum({path.kind: path.blocks for path in paths}.values()) + self.left_out,
            "compiled_blocks": sum(path.blocks for path in working),
            "outside_layers": sum(path.blocks * path.outside for path in working),
            "graphs_built": sum(path.built for path in paths),
            "compile_seconds": compiling,
            "verify_seconds": verifying,
            "steps": self.steps,
            "from_step": self._takeover(),
            "pending_blocks": sum({path.kind: path.blocks for path in self._pending()}.values()),
            "compiled_seconds": seconds,
            "eager_seconds": None if seconds is None or gain is None else max(0.0, seconds + gain),
            "error": max((path.error for path in paths if path.error is not None), default=None),
        }

    def summary(self) -> str:
        pending = [_still_to_come(path) for path in self._pending()]
        if not self.in_use:
            return "\n".join(dict.fromkeys(pending))
        made = self.figures()
        spent = (
            f"{made['compile_seconds']:.1f} s spent compiling"
            if made["graphs_built"]
            else "no compiling needed"
        )
        lines = [f"Compiled {made['compiled_blocks']} of {made['blocks']} blocks; {spent}."]
        if (made["from_step"] or 1) > 1:
            lines.append(f"Compiled code took over at step {made['from_step']}.")
        if (fast := made["compiled_seconds"]) is not None:
            slow = made["eager_seconds"]
            against = (
                "; no difference from uncompiled code was measured"
                if slow is None
                else f", against about {_time(slow / self.steps)} uncompiled"
            )
            lines.append(f"The model took {_time(fast / self.steps)} a step{against}.")
        lines += dict.fromkeys(
            f"{p.subject.label} ran uncompiled." for p in self.paths if p.state == "given up"
        )
        lines += dict.fromkeys(pending)
        lines += [f"{self.left_out} blocks were left uncompiled, as the caller asked."] * bool(self.left_out)
        return "\n".join(lines)

    def _pending(self) -> list[BlockPath]:
        latest = {path.kind: path for path in self.paths}.values()
        return [path for path in latest if path.state != "given up" and path.step in path.asked.values()]

    def _takeover(self) -> int | None:
        """The step from which every kind that ran compiled did so."""
        firsts = {path.kind: path.from_step for path in reversed(self.paths) if path.from_step}
        return max(firsts.values(), default=None)


def _still_to_come(path: BlockPath) -> str:
    short = any(task.state == "short of memory" for task in background.unfinished())
    how = "will be compiled once there is memory to spare" if short else "is being compiled in the background"
    return f"{path.subject.label} {how}. Until then it runs uncompiled."


def _gain(timings: list[tuple[float, float]], runs: int) -> float | None:
    """The seconds that these runs saved or lost at the least. None unless the two ranges lie apart."""
    if len(timings) <= _TIMINGS:
        return None
    compiled, eager = zip(*timings[1:], strict=True)  # the first pays for one-off work
    if min(eager) > max(compiled):
        return runs * (min(eager) - max(compiled))
    return runs * (max(eager) - min(compiled)) if max(eager) < min(compiled) else None


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
