"""Queue jobs, kill ComfyUI at seeded random moments, and resume until all are done."""

import functools
import itertools
import random
import time

import torch

from .graphs import node
from .recovery import Work, fragile, offered

SAMPLERS = ("euler", "euler_ancestral", "dpmpp_2m_sde", "uni_pc", "res_multistep")
STEPS, STEP_SECONDS = 20, 0.03


def _work(comfy, number):
    work = Work(
        comfy, seconds=STEP_SECONDS, sampler=SAMPLERS[number % len(SAMPLERS)], seed=number, steps=STEPS
    )
    inputs = work.graph["save"]["inputs"]
    work.graph["save"] = node("TestSlowSave", **inputs, fault="none", file="")
    return work


def _is_right(work, right):
    try:
        return torch.equal(work.latent, right.latent)
    except Exception:  # none, several, or a torn one
        return False


def run(folder, jobs, kills, seed=0):
    chance, made, saving = random.Random(seed), 0, 0
    with fragile(folder) as comfy:
        right = [_work(comfy, number) for number in range(jobs)]
        for work in right:
            comfy.finish(work.graph)
        works = [_work(comfy, number).queue() for number in range(jobs)]
        ends = [*itertools.accumulate(map(Work.count, right))]
        # Each moment is a pass of some job, and a wait. Some are while a job saves, after its last pass.
        saves = chance.sample(range(jobs - 1), min(kills // 4, jobs - 1))
        moments = [(ends[n], works[n].name) for n in saves]
        moments += [(at, "") for at in chance.sample(range(1, ends[-1] - STEPS), kills - len(saves))]
        for moment in sorted(moments):
            comfy.wait_until(functools.partial(_has_come, comfy, works, *moment))
            time.sleep(chance.uniform(0, 2 * STEP_SECONDS))
            made += _busy(comfy) > 0
            comfy.restart()
            waiting = offered(comfy)
            place = (waiting[0]["place"] if waiting else None) or {}
            saving += place.get("node") == "save"
            for one in waiting:  # by name, since chance may kill a job twice at one place
                comfy.post("/accelguard/resume", {"job": one["job"]})
        comfy.wait_for_queue()
        redone = sum(map(Work.count, works)) - ends[-1]
        wrong = sum(not _is_right(*pair) for pair in zip(works, right, strict=True))
    return {
        "kills": made,
        "kills while saving": saving,
        "steps redone": redone,
        "wrong, missing or doubled outputs": wrong,
    }


def _has_come(comfy, works, passes, saved):
    return sum(map(Work.count, works)) >= passes and any((comfy.base / "output").glob(f"{saved}*"))


def _busy(comfy):
    return comfy.get("/prompt")["exec_info"]["queue_remaining"]
