"""The AccelGuard VAE node."""

from typing import Any

from comfy_api.latest import io

from ..host.jobs import node_status, prompts
from ..vae import STEPS
from . import inputs


class AccelGuardVAE(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardVAE",
            display_name="AccelGuard VAE",
            category="AccelGuard",
            description="Tries the VAE in a separate process. If it crashes, hangs or gives a black "
            "picture, encoding or decoding is done in a safer way.",
            inputs=[
                io.Vae.Input("vae", tooltip="The VAE to guard. It is not changed."),
                inputs.choice(
                    "step",
                    STEPS,
                    "auto: the first step that works, from native (as without this node) down to cpu. "
                    "Any other choice uses only that step. library off runs without cuDNN or MIOpen.",
                ),
                inputs.on_failure("the next step that works"),
            ],
            outputs=[io.Vae.Output(tooltip="For any encode or decode node, tiled ones included.")],
            **inputs.own_id(),
        )

    @classmethod
    def execute(cls, vae: Any, step: str = "auto", on_failure: str = "fallback") -> io.NodeOutput:
        if not prompts.is_enabled():
            return io.NodeOutput(vae)
        from ..host.vae.wrapper import guarded
        from ..vae.guard import VAEGuard

        return io.NodeOutput(
            guarded(vae, VAEGuard(step, on_failure, node_status.host_for(cls.hidden.unique_id)))
        )
