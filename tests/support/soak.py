"""Queue jobs, kill ComfyUI at seeded random moments, and resume until all are done."""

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
        output, needed = comfy.base / "output", sum(map(Work.count, right))
        # Each moment is a pass of some job, and a wait. One in four is while that job saves.
        for moment in sorted(chance.sample(range(1, needed - STEPS), kills)):
            comfy.wait_until(lambda moment=moment: sum(map(Work.count, works)) >= moment or not _busy(comfy))
            if made % 4 == 1:
                files = set(output.iterdir())
                comfy.wait_until(lambda files=files: set(output.iterdir()) - files or not _busy(comfy))
            time.sleep(chance.uniform(0, 2 * STEP_SECONDS))
            if not _busy(comfy):
                break
            comfy.restart()
            made, waiting = made + 1, offered(comfy)
            place = (waiting[0]["place"] if waiting else None) or {}
            saving += place.get("node") == "save"
            for one in waiting:  # by name, since chance may kill a job twice at one place
                comfy.post("/accelguard/resume", {"job": one["job"]})
        comfy.wait_for_queue()
        redone = sum(map(Work.count, works)) - needed
        wrong = sum(not _is_right(*pair) for pair in zip(works, right, strict=True))
    return {
        "kills": made,
        "kills while saving": saving,
        "steps redone": redone,
        "wrong, missing or doubled outputs": wrong,
    }


def _busy(comfy):
    return comfy.get("/prompt")["exec_info"]["queue_remaining"]
