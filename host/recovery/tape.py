"""Record what the model gives in each pass, and hand that back when the same sampler runs again.

A sampler keeps its state in local variables. Given the same outputs it builds the same state, whatever it is.
"""

import contextlib
import functools
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...faults import Verdict, say
from ...store import steps
from ..jobs import files, prompts
from ..jobs import graph as graphs
from ..jobs.prompts import Prompt
from ..jobs.remarks import Recovery
from ..jobs.tensors import tensors_in
from .writer import writer

if TYPE_CHECKING:
    from .shelf import Shelf

_FINISHED = "finished"
# Step caches keep what they saw of earlier passes, and would miss the replayed ones.
_STEP_CACHES = ("cache", "rel_l1")

Make = Callable[[], list[Tensor]]
Held = tuple[steps.Pass, list[Tensor | None]]


class Tape:
    def __init__(self, shelf: "Shelf", job: Prompt, guider: Any, given: Any) -> None:
        self.finished = False
        self.prefix = graphs.digest(job.node)[:8]
        self._shelf, self._job, self._node = shelf, job, prompts.shown_as(job.node)
        self._patches, options = guider.model_patcher.patches, guider.model_options
        self._sums = [_checksum(tensor) for tensor in tensors_in([given, guider.original_conds])]
        inner = options.get("transformer_options", {})
        self._has_cache = any(word in str(name) for name in inner for word in _STEP_CACHES)
        # Self-attention guidance reads what its patch saw inside the model.
        self._looks_inside = bool(options.get("sampler_post_cfg_function") and inner.get("patches_replace"))
        self._held: dict[int, Held] = {}  # not yet given to the writer
        self._passes = self._steps_kept = 0
        self._replays, self._records = False, not self._looks_inside

    @functools.cached_property
    def _name(self) -> str:
        """It changes with anything that feeds the sampler."""
        job = self._job
        named = graphs.texts(job.graph, graphs.ancestors(job.graph, [self._node]))
        # A node may have picked a LoRA at random, so the patches themselves count, each by its start.
        patches = [
            (key, [one[0] for one in some], [_checksum(x[(0,) * (x.ndim - 1)]) for x in tensors_in(some)])
            for key, some in sorted(self._patches.items())
        ]
        feeds = job.signature(self._node), files.marks(named), patches, self._sums
        return f"{self.prefix}-{graphs.digest(feeds)}"

    def rewind(self, failed: "list[Tape]", is_first: bool) -> None:
        """Go on from the stored passes, and from those that an attempt in this job has left in RAM."""
        for tape in (one for one in failed if one._name == self._name):
            self._held, tape._held, tape.finished = tape._held, {}, True
        self._replays = bool(self._held) or bool((folder := self._folder()) and folder.is_dir())
        if (
            self._replays
            and self._has_cache
            and not ((folder := self._folder()) and (folder / _FINISHED).exists())
        ):
            self.erase()
            self._records = True
            Recovery().tell(say("resume.step-cache"))
        elif is_first and not self._replays:
            Recovery().tell(say("resume.changed"))

    def model_pass(
        self, make: Make, checked: Callable[[Make], list[Tensor]], conds: Any, x: Tensor, timestep: Tensor
    ) -> list[Tensor]:
        """`checked` ends with the step's one wait. What is read here is queued before it and read after."""
        if not (self._replays or self._records):
            return checked(make)
        total, counts = _bits(x).sum(dtype=torch.int32), list[Tensor | None]()

        def given() -> list[int]:
            where = repr((timestep.tolist(), [cond is None for cond in conds]))
            return [*x.shape, int(total), zlib.crc32(where.encode())]

        def counted() -> list[Tensor]:
            """For a side that is not used, ComfyUI gives zeros."""
            sides = zip(conds, results := make(), strict=False)
            counts[:] = [one.count_nonzero() if cond is None else None for cond, one in sides]
            return results

        number, self._passes, run = self._passes, self._passes + 1, self._job.run
        if self._replays and (held := self._load(number)) and held[0].given == given():
            self._steps_kept = self._job.timeline.place.step + 1
            self._job.timeline.skip()
            if run:
                run.replayed, run.inherits = True, held[0].clean
            return [
                x.new_zeros(part.shape, dtype=getattr(torch, part.dtype))
                if one is None
                else one.to(x.device, copy=True)
                for part, one in zip(held[0].parts, held[1], strict=True)
            ]
        self._replays = False
        results = checked(counted)
        if run:
            run.inherits = False
        self._records &= len(results) == len(conds)
        self._record(number, given(), [count is None or bool(count) for count in counts], results)
        return results

    def flush(self) -> None:
        while self._held:
            number = min(self._held)
            writer.put(functools.partial(self._write, number, self._held.pop(number)))

    def finish(self) -> None:
        self.finished = True
        self._shelf.flush()
        if self._records and not self._held:
            writer.put(self._mark_finished)
        if self._steps_kept:
            Recovery().tell(say("resume.went-on", steps=self._steps_kept), steps_kept=self._steps_kept)

    def erase(self) -> None:
        self._held, self._replays, self._records, self._steps_kept, self.finished = {}, False, False, 0, True
        writer.finish()
        if folder := self._folder():
            shutil.rmtree(folder, ignore_errors=True)

    def _mark_finished(self) -> None:
        with contextlib.suppress(OSError):
            if not self._shelf.closed and (folder := self._folder()):
                (folder / _FINISHED).touch()

    def _record(self, number: int, given: list[int], filled: list[bool], results: list[Tensor]) -> None:
        kept = [one if is_filled else None for is_filled, one in zip(filled, results, strict=False)]
        parts = [
            steps.Part([*one.shape], str(one.dtype).removeprefix("torch."), 0 if held is None else one.nbytes)
            for one, held in zip(results, kept, strict=False)
        ]
        shelf, run = self._shelf, self._job.run
        self._records = self._records and shelf.keep(sum(part.size for part in parts))
        if self._records:
            options: Any = {"copy": True, "memory_format": torch.contiguous_format}
            copies = [None if one is None else one.to("cpu", **options) for one in kept]
            self._held[number] = steps.Pass(given, parts, not (run and run.corrected)), copies
        shelf.flush()
        if shelf.trouble:
            guard = Recovery()
            guard.note("This job's steps", Verdict("steps-not-kept", shelf.trouble))
            guard.tell(say("resume.not-kept"))

    def _folder(self) -> Path | None:
        return self._shelf.folder and self._shelf.folder / self._name

    def _write(self, number: int, held: Held) -> None:
        self._shelf.write((self._folder() or Path()) / f"{number:05}.pass", held)

    def _load(self, number: int) -> Held | None:
        if number in self._held or not (folder := self._folder()):
            return self._held.get(number)
        if not (found := steps.read(folder / f"{number:05}.pass")):
            return None
        return found[0], [
            torch.frombuffer(bytearray(data), dtype=getattr(torch, part.dtype)).view(part.shape)
            if part.size
            else None
            for part, data in zip(found[0].parts, found[1], strict=True)
        ]


def _bits(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1).view(torch.int32 if tensor.element_size() == 4 else torch.uint8)


def _checksum(tensor: Tensor) -> list[int]:
    """Summed on its own device. The second sum tells a mirrored picture from the first."""
    bits = _bits(tensor.detach())
    return [*tensor.shape, *torch.stack([bits.sum(), bits[::7].sum()]).tolist()]
