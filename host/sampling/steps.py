"""Tell the run where a sampler's steps end, so that checks are read once a step and a step can be redone."""

import functools
import math
from collections.abc import Callable
from typing import Any

from ...faults import say
from ...runtime import not_finite
from ...runtime.guard import Guard
from ...runtime.job import Usage
from ...runtime.remedies import Remedies, Remedy
from ..jobs import node_status, nodes, prompts, rescues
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
    if not (run := job.run):
        return stock(model, conds, x_in, timestep, model_options)

    def work() -> Any:
        results = stock(model, conds, x_in, timestep, model_options)
        return results, not all(map(math.isfinite, run.read(*(one.sum() for one in results))))

    # A step cache would keep what it saw of the first try.
    step = functools.partial(run.step, work, "easycache" not in model_options.get("transformer_options", {}))
    results, job.model_gave_nan = job.remedies.right(step) if job.remedies and not run.in_step else step()
    return results


def loaded_sample(stock: Callable[..., Any], guider: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`CFGGuider.inner_sample`. Guidance and samplers may get rid of the model's NaN, so theirs is judged."""
    job = prompts.running()
    if not (run := job.run) or len(args) < 7:
        return stock(guider, *args, **kwargs)
    noise, latent, _, _, sigmas, _, callback = args[:7]
    steps, told = len(sigmas) - 1, set[int]()

    def judge(result: Any, label: str) -> None:
        if set(bad := not_finite.bad_items(result)) <= told:
            return
        told.update(bad)
        guard = run.reporter() if run.guards else _SamplerGuard(host=node_status.host_of_running_node())
        not_finite.report(guard, label, bad, len(result), lambda: origins.find(guider, noise, latent, job))
        guard.report()
        nodes.drop_cache()

    def step_done(index: int, denoised: Any, *rest: Any) -> Any:
        if job.model_gave_nan:
            judge(denoised, f"Step {index + 1} of {steps}")
        run.at_step(min(index + 2, steps), steps)
        return callback(index, denoised, *rest) if callback else None

    def helped(remedy: Remedy, trouble: str) -> None:
        rescues.tell(say("recovery.step", step=run.number), remedy.label, remedy.fault, trouble)

    outer, job.remedies = job.remedies, Remedies(functools.partial(remedies.for_a_step, guider, run), helped)
    run.at_step(1, steps)
    try:
        with job.remedies:
            result = stock(guider, *args[:6], step_done, *args[7:], **kwargs)
    finally:
        job.remedies = outer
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
