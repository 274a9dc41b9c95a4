"""What the node packs share that put ComfyUI's work on the simulated card."""

import contextlib
import dataclasses
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import torch

stand_in = runpy.run_path(str(Path(__file__).with_name("card.py")))


def trials_pass():
    """No child process can reach the card. Kitchen is not offered on it, so that `auto` takes Sage."""
    child = next(m for name, m in sys.modules.items() if name.endswith("accelguard.runtime.child"))

    def call(self, target, arguments, *rest):
        offered = arguments.get("name") != "kitchen_int8"
        return child.Outcome("ok", {} if offered else {"errors": {}, "failures": {}})

    return mock.patch.object(child.Child, "call", call)


def metered(model, card, size, file, loaded):
    """A model that samples a latent of the real size on the card.

    `loaded(guider)` is a context that gives the model's work, as a function of the sampler's options. The
    file gets the readings of that work, and of the whole steps: each from one progress mark to the next.
    """

    def sample(executor, guider, sigmas, extra_args, callback, noise, latent, *rest):
        calls, steps, base = [], [], guider.inner_model

        def apply_model(x, t, concat, text, control, options, **kwargs):
            with card.meter() as reading:
                calls.append(reading)
                work(options)
            return torch.zeros_like(x)

        def step_done(*args):
            callback(*args)
            step.close()
            steps.append(step.enter_context(card.meter()))

        with (
            card,
            loaded(guider) as work,
            mock.patch.object(base, "_apply_model", apply_model),
            mock.patch.object(base, "memory_required", lambda *_, **__: 0),
            contextlib.ExitStack() as step,
        ):
            large = [card.tensor(*stand_in["LATENTS"][size], dtype=torch.float32) for _ in range(2)]
            steps.append(step.enter_context(card.meter()))
            executor(guider, sigmas.to(stand_in["DEVICE"]), extra_args, step_done, *large, *rest)
            del large
        Path(file).write_text(json.dumps({"calls": calls, "steps": steps[:-1]}, default=dataclasses.asdict))
        return torch.zeros_like(latent)

    model = model.clone()
    model.add_wrapper("sampler_sample", sample)
    return model
