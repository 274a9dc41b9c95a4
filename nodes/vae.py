"""The AccelGuard VAE node."""

from typing import Any

from comfy_api.latest import io

from ..isolation.lifecycle import ON_FAILURE
from ..vae.guard import VAEGuard
from ..vae.ladder import STEPS
from .board import host_for
from .vae_wrapper import guarded


class AccelGuardVAE(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardVAE",
            display_name="AccelGuard VAE",
            category="AccelGuard",
            description="Rehearses the VAE in a separate process. If it crashes, hangs or gives a black "
            "picture, encoding or decoding is done in a safer way.",
            inputs=[
                io.Vae.Input("vae", tooltip="The VAE to guard. It is not changed."),
                io.Combo.Input(
                    "step",
                    options=list(STEPS),
                    default="auto",
                    optional=True,
                    tooltip="auto takes the first step that works, from native (as without this node) down "
                    "to cpu. Any other choice uses only that step. library off runs without cuDNN or MIOpen.",
                ),
                io.Combo.Input(
                    "on_failure",
                    options=list(ON_FAILURE),
                    default="fallback",
                    optional=True,
                    tooltip="fallback goes on to the next step. stop ends the job and gives the reason.",
                ),
            ],
            outputs=[io.Vae.Output(tooltip="For any encode or decode node, tiled ones included.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, vae: Any, step: str = "auto", on_failure: str = "fallback") -> io.NodeOutput:
        return io.NodeOutput(guarded(vae, VAEGuard(step, on_failure, host_for(cls.hidden.unique_id))))
