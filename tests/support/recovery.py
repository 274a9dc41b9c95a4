"""A ComfyUI whose jobs can be made to fail or to die, and their graphs."""

import uuid
from pathlib import Path

from safetensors.torch import load_file

from .comfy import SUPPORT, Comfy
from .graphs import node, sampling


def fragile(base, env=None, **options):
    env = {"ACCELGUARD_KEEP_AFTER": "0", **(env or {})}
    return Comfy(
        base,
        env=env,
        packs=[SUPPORT / "recovery_nodes", SUPPORT / "vae_nodes", *options.pop("packs", ())],
        **options,
    )


class Work:
    """One job's graph, which gives the same latent whatever its fault is."""

    def __init__(self, comfy, fault="none", step=4, seconds=0.0, patches=None, sampler="euler", **options):
        self.comfy, self.name = comfy, uuid.uuid4().hex[:8]
        self.file = comfy.base / self.name
        acting = node("TestStepFault", fault=fault, step=step, file=str(self.file), seconds=seconds)
        size = {"width": 64, "height": 64, "steps": 6, "cfg": 3.0, **options}
        self.graph = sampling("wan_old", (patches or {}) | {"fault": acting}, **size)
        self.graph["sampler"]["inputs"]["sampler_name"] = sampler
        self.graph["save"]["inputs"]["filename_prefix"] = self.name

    def then(self, kind, **inputs):
        """Put a node between the sampler and the saving."""
        self.graph["after"] = node(kind, samples=["sampler", 0], **inputs)
        self.graph["save"]["inputs"]["samples"] = ["after", 0]
        return self

    def queue(self, **extra):
        self.id = self.comfy.queue(self.graph, **extra)
        return self

    def count(self, what="passes"):
        file = Path(f"{self.file}.{what}")
        return len(file.read_text()) if file.exists() else 0

    @property
    def latent(self):
        (file,) = (self.comfy.base / "output").glob(f"{self.name}_*")
        return load_file(file)["latent_tensor"]

    def told(self):
        guards = self.comfy.record(self.id)["guards"]
        return "\n".join(guard["summary"] for guard in guards if guard["guard"] == "recovery")


def finished(comfy, **options):
    work = Work(comfy, **options)
    work.id = comfy.finish(work.graph).id
    return work


def die_and_restart(comfy):
    comfy.process.wait(120)
    comfy.start()


def offered(comfy):
    return comfy.get("/accelguard/state")["resume"]["jobs"]


def resume(comfy, **which):
    reply = comfy.post("/accelguard/resume", which)
    comfy.wait_for_queue()
    return reply
