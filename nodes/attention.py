"""The AccelGuardAttention node."""

from typing import Any

from comfy_api.latest import io

from ..attention import backends
from ..attention.defaults import TOLERANCE, VERIFY_EVERY
from ..host.jobs import node_status, prompts
from ..host.patches import patches
from . import inputs


class AccelGuardAttention(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardAttention",
            display_name="AccelGuard Attention",
            category="AccelGuard",
            description="SageAttention and other fast kernels, checked against exact attention.",
            inputs=[
                io.Model.Input("model", tooltip="The model to speed up. Other branches are not changed."),
                inputs.choice(
                    "kernel",
                    backends.choices(),
                    "auto: the fastest that is right, measured on this GPU. sage: the best Sage kernel "
                    "that is right. Or one kernel by name; pytorch is exact attention.",
                ),
                inputs.on_failure("exact attention"),
                io.Int.Input(
                    "first_step",
                    **{"default": 1, "min": 1, "max": 10000, "optional": True},
                    tooltip="The first step that may use the fast kernel.",
                ),
                io.Int.Input(
                    "last_step",
                    **{"default": -1, "min": -10000, "max": 10000, "optional": True},
                    tooltip="The last step that may use it. -1 is the final step, -2 the one before.",
                ),
                io.Float.Input(
                    "tolerance",
                    **{"default": TOLERANCE, "min": 0.001, "max": 1.0, "step": 0.001, "optional": True},
                    tooltip="The largest error allowed in one layer, against exact attention.",
                ),
                io.Int.Input(
                    "verify_every",
                    **{"default": VERIFY_EVERY, "min": 1, "max": 10000, "optional": True},
                    tooltip="Steps between comparisons with exact attention, besides the first and last. "
                    "Every step is watched for NaN.",
                ),
                inputs.choice(
                    "count_steps",
                    ("each sampler", "whole schedule"),
                    "whole schedule: first_step and last_step count over samplers that share one schedule, "
                    "as Wan 2.2's two do.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model with guarded attention.")],
            **inputs.own_id(),
            **inputs.found_by("sage", "sage attention", "SageAttention", "fast attention"),
        )

    @classmethod
    def execute(cls, model: Any, count_steps: str = "each sampler", **options: Any) -> io.NodeOutput:
        if not prompts.is_enabled():
            return io.NodeOutput(model)
        from ..host.sampling import attention

        patches.for_a_node()
        guard = attention.guard_for(model, node_status.host_for(cls.hidden.unique_id), **options)
        guard.selector(guard.kernel).start_trials(model.load_device)
        patched = model.clone()
        attention.attach(patched, guard, count_steps == "whole schedule")
        return io.NodeOutput(patched)
