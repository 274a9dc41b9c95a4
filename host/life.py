"""Follow each job from its start to its end. No fault in here may end the thread that runs every job."""

import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import folder_paths

from .. import shield
from ..faults import Verdict
from ..store.verdicts import CONTEXT_LOST
from .jobs import failures, files, node_status, prompts, records, results
from .jobs import graph as graphs
from .jobs.nodes import is_paid
from .jobs.prompts import Prompt
from .recovery import restart
from .recovery.keeper import keeper
from .recovery.resume import offers
from .recovery.suspects import Avoidance
from .watch import counters, history
from .watch.watcher import Watcher

_PHASES = {"Load": "loading", "Decode": "decoding", "Encode": "encoding"}  # by a word in the node's type


@contextlib.contextmanager
def harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        logging.getLogger("accelguard").exception("AccelGuard could not follow the job.")


class Life:
    def __init__(self) -> None:
        self._job: Prompt | None = None
        self._watcher: Watcher | None = None
        self._avoidance: Avoidance | None = None

    def begin(self, job: Prompt) -> None:
        self._job = job
        keeper.begin(job)
        self._avoidance = Avoidance(keeper.earlier)
        self._avoidance.apply(job)
        if job.on["enabled"] and not job.part:
            job.models = files.models(graphs.texts(job.graph, job.graph))
            records.save(job)
            node_status.announce()
            self._watcher = Watcher(job, history.usual_step(job))
            self._watcher.start()

    def hear(self, job: Prompt, event: str, data: dict[str, Any]) -> None:
        """Before ComfyUI tells its clients, so that they find the record whole."""
        if job is self._job:
            job.events[event] = data
            if job.part:
                job.part.hear(event)
            if event == "execution_cached":
                results.inherit(job, data["nodes"])
            elif event in prompts.OUTCOMES:
                self._end(job)

    async def node(
        self,
        stock: Callable[..., Awaitable[Any]],
        name: str,
        node: str,
        obj: Any,
        inputs: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        job = prompts.running()
        job.node, shown_as = node, prompts.shown_as(node)
        if job is not self._job or not job.on["enabled"]:
            return await stock(name, node, obj, inputs, *args, **kwargs)
        started, before = time.monotonic(), results.fast_calls(job)
        with harmless():
            job.timeline.enter(shown_as, job.type_of(shown_as))
            job.has_api_node |= is_paid(obj)
            keeper.enter(job, obj)
            inputs = _with_metadata(job, shown_as, obj, inputs, kwargs.get("v3_data"))
        try:
            result = await stock(name, node, obj, inputs, *args, **kwargs)
        finally:
            samples = job.has_sampled or graphs.is_sampler(job.graph, shown_as)
            job.timeline.leave("sampling" if samples else _phase(job, shown_as), time.monotonic() - started)
            job.has_sampled = False
        with harmless():
            job.passed.add(shown_as)
            keeper.leave(obj, inputs, result[1])
            results.note(job, shown_as, before, samples, result[1])
            if self._avoidance:
                self._avoidance.passed(shown_as)
        return result

    def progress(
        self, stock: Callable[..., Any], bar: Any, value: Any, total: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if (job := self._job) and job.on["enabled"]:
            with harmless():
                job.timeline.moved_on()
                if job.patcher or graphs.is_sampler(job.graph, job.timeline.place.node):
                    job.timeline.tick(
                        bar, int(value), int(total or bar.total), counters.process().memory_info().rss
                    )
                    keeper.stepped(job)
        return stock(bar, value, total, *args, **kwargs)

    def naming_a_file(
        self, stock: Callable[..., Any], /, filename_prefix: Any, output_dir: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """A node that could not be left out of a comparison saves to the temporary folder."""
        folder = folder_paths.get_temp_directory() if self._job and self._job.part else output_dir
        return stock(filename_prefix, folder, *args, **kwargs)

    def loading(self, stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        started = time.monotonic()
        try:
            return stock(*args, **kwargs)
        finally:
            if job := self._job:
                job.timeline.loading += time.monotonic() - started

    def _end(self, job: Prompt) -> None:
        watcher, self._job, self._watcher, lost = self._watcher, None, None, None
        with harmless():
            if watcher:
                watcher.stop()
            shield.finish()
            if job.on["enabled"] and not job.part:
                lost = _sum_up(job)
        job.node = ""
        keeper.end(job, lost)
        if lost and job.on["restart"]:
            restart.restart()
        if keeper.gpu_is_lost:
            offers.collect()
        elif job.outcome == "finished":
            restart.job_finished()
        node_status.announce()


def _sum_up(job: Prompt) -> Verdict | None:
    """It gives the fault, if the GPU was lost."""
    from ..diagnostics.report.redact import redact

    node_status.shown.close(job)
    if error := job.events.get("execution_error"):
        job.timeline.failed_in(node := str(error.get("node_id")), job.type_of(node))
        trace, found = failures.trace_of(error), failures.causes(job, error)
        if found and found[0].id == failures.UNKNOWN:
            found = [history.with_owner(found[0], trace, job.timeline.place.node_type)]
        job.findings = history.with_changes(job, found, trace)
        job.summed_up["error"] = redact(failures.headline(job, error))
    elif job.outcome == "finished":
        job.findings = history.of_success(job)
    job.summed_up |= {"setup": history.setup_id(), "step_seconds": history.step_seconds(job)}
    failures.close(job)
    records.close(job)
    told = [*job.findings, *(entry.cause for entry in job.entries.values() if entry.cause)] if error else []
    return next((Verdict(one.id, one.evidence) for one in told if one.id in CONTEXT_LOST), None)


def _phase(job: Prompt, node: str) -> str:
    other = "encoding" if "CONDITIONING" in graphs.gives(job.graph, node) else "other"
    return next((phase for word, phase in _PHASES.items() if word in job.type_of(node)), other)


def _with_metadata(job: Prompt, node: str, obj: Any, inputs: Any, v3_data: Any) -> Any:
    """Nodes that save write each entry of `extra_pnginfo` into their file."""
    if "filename_prefix" not in inputs or not (how := results.for_metadata(job, node)):
        return inputs
    # Other packs take any such table for one that holds the workflow.
    is_stock = not str(getattr(obj, "RELATIVE_PYTHON_MODULE", "")).startswith("custom_nodes")

    def added(info: Any) -> Any:
        return (
            {**(info or {}), "accelguard": how} if isinstance(info, dict) or (is_stock and not info) else info
        )

    hidden = graphs.inside(v3_data, "hidden_inputs")
    hidden.update(
        {key: added(info) for key, info in hidden.items() if getattr(key, "name", "") == "extra_pnginfo"}
    )
    return (
        inputs | {"extra_pnginfo": [*map(added, inputs["extra_pnginfo"])]}
        if "extra_pnginfo" in inputs
        else inputs
    )


life = Life()
