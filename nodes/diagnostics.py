"""The AccelGuardDiagnostics node."""

from typing import Any

from comfy_api.latest import io

from . import inputs


class AccelGuardDiagnostics(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardDiagnostics",
            display_name="AccelGuard Diagnostics",
            category="AccelGuard",
            description="Check this machine, and report versions, devices and what the guards did.",
            inputs=[
                io.Model.Input(
                    "model", optional=True, tooltip="Says what each guard would do with this model."
                ),
                inputs.choice(
                    "check",
                    ("quick", "full"),
                    "quick: read versions and files. full: also try each library, kernel and compiler.",
                ),
                io.Boolean.Input(
                    "stop_on_error",
                    **{"default": False, "optional": True},
                    tooltip="End the workflow here if an error is found, before the sampler starts.",
                ),
                io.AnyType.Input(
                    "after",
                    optional=True,
                    tooltip="Connect a latent or an image to run after it, and report what the guards did.",
                ),
            ],
            outputs=[io.String.Output("report", tooltip="The report, with user names and tokens removed.")],
            **inputs.own_id(),
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **unused: object) -> float:
        return float("nan")  # never cached: the machine changes while the workflow does not

    @classmethod
    def execute(
        cls, model: Any = None, check: str = "quick", stop_on_error: bool = False, after: object = None
    ) -> io.NodeOutput:
        from ..host.diagnosis.node import diagnose

        text, findings = diagnose(cls.hidden.unique_id, model, check == "full", stop_on_error)
        return io.NodeOutput(text, ui={"text": [text], "findings": findings})
