"""The AccelGuard Opt Out node."""

from typing import Any

from comfy_api.latest import io

from ..host.switches import OPT_OUT


class AccelGuardOptOut(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardOptOut",
            display_name="AccelGuard Opt Out",
            category="AccelGuard",
            description='Keeps the switches "Accelerate every model" away from this model.',
            inputs=[
                io.Model.Input("model", tooltip="Other branches are not changed."),
                io.Boolean.Input(
                    "attention",
                    default=True,
                    tooltip="On: this model gets no fast attention from the switch.",
                ),
                io.Boolean.Input(
                    "compile", default=True, tooltip="On: the switch does not compile this model."
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model that those switches leave alone.")],
        )

    @classmethod
    def execute(cls, model: Any, **refused: bool) -> io.NodeOutput:
        clone = model.clone()
        clone.set_attachments(OPT_OUT, frozenset(name for name in refused if refused[name]))
        return io.NodeOutput(clone)
