"""Say why the running job is slow, or where it stands still. It never ends a job."""

import collections
import contextlib
import faulthandler
import logging
import os
import statistics
import sys
import threading
import time
import traceback

from ...diagnostics.watch import causes
from ...faults import CATALOGUE, Verdict, packs, say
from ...runtime import background
from ..jobs import node_status, records
from ..jobs.prompts import Prompt
from ..jobs.remarks import Watch
from . import counters

STUCK = "job-stuck"

_EVERY = 1.0  # seconds
_LEAST_SAMPLES, _LEAST_STEPS = 4, 3
_RECENT_SAMPLES, _RECENT_STEPS = 30, 6
_TIMES_A_STEP = 10
_FRAMES = 12


def patience() -> float:
    """The least that a job may stand still before that is told."""
    return float(os.environ.get("ACCELGUARD_STUCK_SECONDS") or 60)


class Watcher(threading.Thread):
    def __init__(self, job: Prompt, usual_step: float | None) -> None:
        super().__init__(name="accelguard-watcher", daemon=True)
        self._job, self._usual, self._worker = job, usual_step, threading.get_ident()
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._samples: collections.deque[causes.Sample] = collections.deque(maxlen=3600)
        self._node, self._place, self._armed = "", job.timeline.place, 0.0
        self._stuck: tuple[Watch, float] | None = None

    def run(self) -> None:
        while not self._ended.wait(_EVERY):
            with self._lock:
                try:
                    if not self._ended.is_set():
                        self._look()
                except Exception:
                    logging.getLogger("accelguard").exception("AccelGuard no longer watches this job.")
                    return

    def start(self) -> None:
        self._arm()
        super().start()

    def stop(self) -> None:
        self._ended.set()
        with self._lock:
            faulthandler.cancel_dump_traceback_later()
            self._unstuck()

    def _arm(self) -> None:
        """Native code that keeps Python's lock stops this thread and the server too. This needs neither."""
        self._armed = time.monotonic()
        with contextlib.suppress(AttributeError, OSError, RuntimeError, ValueError):
            faulthandler.dump_traceback_later(1.25 * patience() + 2 * _EVERY, file=sys.__stderr__)  # type: ignore[arg-type]

    def _look(self) -> None:
        job, timeline = self._job, self._job.timeline
        if time.monotonic() > self._armed + patience() / 4:
            self._arm()
        place, seconds = timeline.place, timeline.seconds_of(timeline.place.node)
        if place.node != self._node:
            self._node = place.node
            self._samples.clear()
        self._samples.append(sample := counters.sample(len(seconds)))
        timeline.gpu_bytes = sample.gpu.used if sample.gpu else 0
        if self._stuck and self._stuck[1] != timeline.moved:
            self._unstuck()
        if place != self._place:
            self._place = place
            records.save(job)
            node_status.announce()
            self._judge_speed(seconds)
        if not self._stuck:
            self._judge_progress(seconds)

    def _judge_speed(self, seconds: list[float]) -> None:
        # The first steps load weights and compile.
        samples = [one for one in self._samples if one.steps]
        recent = sum(one.steps > len(seconds) - _RECENT_STEPS for one in samples)
        samples = samples[-max(recent, _RECENT_SAMPLES) :]
        if len(samples) < _LEAST_SAMPLES or samples[-1].steps - samples[0].steps < _LEAST_STEPS:
            return
        slowdown = statistics.median(seconds[-3:]) / (self._usual or statistics.median(seconds))
        model = counters.model(patcher) if (patcher := self._job.patcher) else None
        for verdict in causes.of_slowness(samples, model, slowdown):
            guard = Watch()
            if not any(found.id == verdict.fault for found in guard.findings):
                guard.note(f"At {seconds[-1]:.3g} s a step", verdict)
                guard.tell(say("sentence", words=CATALOGUE[verdict.fault].title))

    def _judge_progress(self, seconds: list[float]) -> None:
        """Loading or decoding may take minutes with no sign, so a busy node with no steps gets longer."""
        timeline, moved = self._job.timeline, self._job.timeline.moved
        still, longest = time.monotonic() - moved, max((step[1] for step in timeline.steps), default=0.0)
        recent = list(self._samples)[-5:]
        if len(recent) < 2 or still < max(patience(), _TIMES_A_STEP * longest):
            return
        if self._job.has_api_node and not seconds:  # It waits for a server, which may take any time.
            return
        doing, is_busy = causes.activity(recent)
        is_busy |= bool(background.unfinished())  # A trial or a build works in another process.
        if (
            (is_busy or (counters.has_a_gpu() and not recent[-1].gpu))
            and not seconds
            and still < 10 * patience()
        ):
            return
        frame, place = sys._current_frames().get(self._worker), timeline.place
        stack = "".join(traceback.format_stack(frame, _FRAMES)) if frame else ""
        pack = packs.pack_in(stack) or "ComfyUI"
        said = f"no progress for {still:.0f} s, in {pack}. {doing}.\n{stack}"
        guard, label = Watch(), f"{place.node_type} #{place.node}"
        self._stuck = guard, moved
        guard.note(label, Verdict(STUCK, said, severity="info" if is_busy and not seconds else ""))
        logging.getLogger("accelguard").warning("AccelGuard: %s: %s", label, said)
        guard.tell(say("sentence", words=CATALOGUE[STUCK].title))

    def _unstuck(self) -> None:
        if self._stuck:
            (guard, moved), self._stuck = self._stuck, None
            guard.withdraw(STUCK)
            guard.usage.said.pop(say("sentence", words=CATALOGUE[STUCK].title), None)
            guard.tell(say("watch.went-on", seconds=round(time.monotonic() - moved)))
