"""Run a node again with a cure, when it has failed with a fault that has one."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import comfy.model_management

from ... import shield
from ...faults import Verdict, errors, join, say
from ...runtime import causes
from ...runtime.guard import ends_the_job
from ...runtime.run import random_state
from ..jobs import nodes, prompts
from ..jobs.remarks import Recovery
from . import cures, remembered
from .cures import CURES, LADDERS

Inputs = dict[str, list[Any]]


async def cured(
    stock: Callable[..., Awaitable[Any]],
    job: str,
    node: str,
    obj: Any,
    inputs: Inputs,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if not (shield.is_on() and nodes.may_run_again(obj, inputs)):
        return await stock(job, node, obj, inputs, *args, **kwargs)
    reseed = random_state()
    try:
        return await stock(job, node, obj, inputs, *args, **kwargs)
    except Exception as error:
        if not (cause := _curable(error)):
            raise
        first = error
    before, used = remembered.in_force(), list[str]()
    try:
        for changed in _tries(cause.fault, inputs, used):
            reseed()
            try:
                result = await stock(job, node, obj, changed, *args, **kwargs)
            except Exception as error:
                if ends_the_job(error):
                    raise
                if not _curable(error):
                    break
            else:
                _worked(cause, used)
                return result
    except Exception as error:
        if ends_the_job(error):
            raise
        logging.getLogger("accelguard").warning("AccelGuard: a cure could not be applied.", exc_info=True)
    finally:
        remembered.set_flags(before | remembered.lasting())
    if used:
        Recovery().tell(tried := say("cure.in-vain", cures=join(", ", (CURES[name].done for name in used))))
        if len(first.args) == 1 and isinstance(first.args[0], str):  # which is all that ComfyUI shows of it
            first.args = (f"{first}\n\n{tried}",)
    raise first


def _curable(error: Exception) -> Verdict | None:
    cause = causes.of_error(error, "vram-exhausted" if errors.is_out_of_memory(error) else "")
    if ends_the_job(error) or cause.fault not in LADDERS:
        return None
    for link in errors.chain(error):  # Their frames hold tensors.
        traceback.clear_frames(link.__traceback__)
    return cause


def _tries(fault: str, inputs: Inputs, used: list[str]) -> Iterator[Inputs]:
    """Apply one more cure, add it to `used`, and give the node's inputs. What worked before comes as one."""
    known = remembered.recall().get(fault, [])
    for names in (known, *([name] for name in LADDERS[fault] if name not in known)):
        comfy.model_management.throw_exception_if_processing_interrupted()
        count = len(used)
        for name in names:
            cure, before = CURES[name], [value for values in inputs.values() for value in values]
            if cure.changed:
                inputs = {key: [*map(cure.changed, values)] for key, values in inputs.items()}
            after = (value for values in inputs.values() for value in values)
            if name == "unload" or cure.has_flags_to_set or any(map(lambda a, b: a is not b, before, after)):
                used.append(name)
        if len(used) > count:
            cures.unload()
            remembered.set_flags({*remembered.in_force(), *used})
            yield inputs


def _worked(cause: Verdict, used: list[str]) -> None:
    remembered.remember(cause.fault, used)
    done, last = join(", ", (CURES[name].done for name in used)), CURES[used[-1]]
    label = prompts.running().timeline.place.node_type
    impact = say("cure.impact", cost=last.cost)
    Recovery().rescued(say("cure.worked", cures=done), label, cause.fault, cause.evidence, impact)
