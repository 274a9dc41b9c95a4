"""Tell the run where a sampler's steps end, so that checks are read once a step and a step can be redone."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

from ...faults import say
from ...runtime import not_finite
from ...runtime.guard import Guard
from ...runtime.job import Usage
from ...runtime.remedies import Remedies, Remedy
from ...runtime.stack import with_room
from ...runtime.swapping import swapped
from ..jobs import node_status, nodes, prompts
from ..jobs.remarks import Recovery
from ..recovery.keeper import keeper
from . import origins, remedies


class _SamplerUsage(Usage):
    idle = say("sampler.bad-items")


class _SamplerGuard(Guard):
    """Speaks for a sampler that has no other guard."""

    name, new_usage = "sampler", _SamplerUsage


def sample(stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Sampling can start again by itself, even in a node that may not run twice."""
    run = prompts.running().run
    return run.repeat(lambda: stock(*args, **kwargs)) if run else stock(*args, **kwargs)


def model_pass(
    stock: Callable[..., Any], model: Any, conds: Any, x_in: Any, timestep: Any, model_options: Any
) -> Any:
    job = prompts.running()
    make = functools.partial(stock, model, conds, x_in, timestep, model_options)
    if job.run and job.run.in_step:  # A patch inside the model has called it.
        return make()
    # A step cache would keep what it saw of the first try.
    repeatable = "easycache" not in model_options.get("transformer_options", {})
    checked = functools.partial(_checked, job, conds, repeatable)
    return job.tape.model_pass(make, checked, conds, x_in, timestep) if job.tape else checked(make)


def _checked(job: prompts.Prompt, conds: Any, repeatable: bool, make: Callable[[], Any]) -> Any:
    if not (run := job.run):
        return make()

    def work() -> Any:
        results = make()
        unused = {side for side, cond in enumerate(conds) if cond is None}  # as the negative is at a CFG of 1
        return results, not run.read(*(one for side, one in enumerate(results) if side not in unused))

    step = functools.partial(run.step, work, repeatable)
    results, job.model_gave_nan = job.remedies.right(step) if job.remedies else step()
    return results


def loaded_sample(stock: Callable[..., Any], guider: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`CFGGuider.inner_sample`."""
    job = prompts.running()
    if len(args) < 7 or not job.node:
        return stock(guider, *args, **kwargs)
    job.has_sampled = True
    with contextlib.ExitStack() as stack:
        stack.enter_context(swapped([(vars(job), "patcher", guider.model_patcher)]))
        if keeper.shelf and not job.part:
            stack.enter_context(keeper.shelf.recording(job, guider, args[:6]))
        return with_room(
            lambda: _judged(job, stock, guider, args, kwargs) if job.run else stock(guider, *args, **kwargs)
        )


def _judged(job: prompts.Prompt, stock: Callable[..., Any], guider: Any, args: Any, kwargs: Any) -> Any:
    """Guidance and samplers may get rid of the model's NaN, so it is theirs that stops the job."""
    run, (noise, latent, _, _, sigmas, _, callback) = job.run, args[:7]
    assert run
    steps, told = len(sigmas) - 1, set[int]()
    in_inputs = functools.cache(lambda: origins.in_inputs(guider, noise, latent, job))

    def judge(result: Any, label: str) -> None:
        if set(bad := not_finite.bad_items(result)) <= told:
            return
        told.update(bad)
        guard = run.reporter() if run.guards else _SamplerGuard(host=node_status.host_of_running_node())
        not_finite.report(
            guard, label, bad, len(result), lambda: in_inputs() or origins.in_model(guider, run)
        )
        guard.report()
        nodes.drop_cache()

    def step_done(index: int, denoised: Any, *rest: Any) -> Any:
        if job.model_gave_nan:
            judge(denoised, f"Step {index + 1} of {steps}")
        run.at_step(min(index + 2, steps), steps)
        return callback(index, denoised, *rest) if callback else None

    def offer(error: Exception | None) -> Iterable[Remedy]:
        return remedies.for_a_step(guider, run, error) if error or not in_inputs() else ()

    def helped(remedy: Remedy, trouble: str) -> None:
        Recovery().rescued(say("recovery.step", step=run.number), remedy.label, remedy.fault, trouble)

    run.at_step(1, steps)
    with Remedies(offer, helped) as ways, swapped([(vars(job), "remedies", ways)]):
        result = stock(guider, *args[:6], step_done, *args[7:], **kwargs)
    judge(result, "The last step")
    run.not_finite.clear()  # It has been judged.
    return result


def progress(
    stock: Callable[..., Any], bar: Any, value: Any, total: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """A wrapper pack's sampling loop shows its steps only on its progress bar."""
    job = prompts.running()
    if job.run and job.run.guards and not job.remedies:
        job.run.mark_step(value, total or bar.total)
    if job.part:
        job.part.tick(bar, value)
    return stock(bar, value, total, *args, **kwargs)
