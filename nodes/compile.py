"""The AccelGuardCompile node."""

from typing import Any

from comfy_api.latest import io

from ..compile.settings import MODES
from ..host.jobs import node_status, prompts
from ..host.patches import patches
from . import inputs


class AccelGuardCompile(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AccelGuardCompile",
            display_name="AccelGuard Compile",
            category="AccelGuard",
            description="torch.compile that is checked against uncompiled code, and falls back to it.",
            inputs=[
                io.Model.Input("model", tooltip="The model to compile. Other branches are not changed."),
                inputs.choice(
                    "scope",
                    ("blocks", "whole model"),
                    "blocks: one graph for each kind of repeated block, which is far quicker to compile.",
                ),
                inputs.choice(
                    "sizes",
                    ("any", "fixed"),
                    "any: a new resolution or length needs no compiling. fixed: compile again for each size.",
                ),
                inputs.choice(
                    "mode", MODES, "torch.compile's mode. The autotune modes compile for much longer."
                ),
                inputs.on_failure("uncompiled code"),
                io.Boolean.Input(
                    "wait",
                    **{"default": False, "optional": True},
                    tooltip="Off: the job starts at once, and compiled code takes over when it is ready. "
                    "On: compiled from the first step, so that a seed repeats exactly. stop implies it.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model with guarded compiling.")],
            **inputs.own_id(),
            **inputs.found_by("torch compile", "torch.compile", "TorchCompileModel", "triton"),
        )

    @classmethod
    def execute(cls, model: Any, scope: str = "blocks", sizes: str = "any", **options: Any) -> io.NodeOutput:
        if not prompts.is_enabled():
            return io.NodeOutput(model)
        from ..compile.guard import CompileGuard
        from ..host.sampling import compile

        patches.for_a_node()
        options = {"wait": False, **options, "whole_model": scope == "whole model", "dynamic": sizes == "any"}
        guard = CompileGuard(**options, host=node_status.host_for(cls.hidden.unique_id))
        return io.NodeOutput(compile.guarded_clone(model, guard))
