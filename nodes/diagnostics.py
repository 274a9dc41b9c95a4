"""The AccelGuardDiagnostics node."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import io

from ..isolation.lifecycle import GuardError, State, Status
from . import board, inputs, jobs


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
            hidden=[io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **unused: object) -> float:
        return float("nan")  # never cached: the machine changes while the workflow does not

    @classmethod
    def execute(
        cls, model: Any = None, check: str = "quick", stop_on_error: bool = False, after: object = None
    ) -> io.NodeOutput:
        from ..diagnostics import doctor, report
        from .forecast import forecast

        host = board.host_for(cls.hidden.unique_id)

        def progress(done: int, total: int, name: str) -> None:
            host.report(Status("diagnostics", "busy", f"Checking {done + 1} of {total}: {name}..."))

        result = doctor.examine(probes=check == "full", progress=progress, waiting=host.check_cancel)
        said = forecast(model, check == "full", host) if model is not None else {}
        findings = list(result.findings)
        for status in _last_run():
            said[f"Last run, {status.guard}"] = " ".join(status.summary.splitlines())
            findings += [found for found in status.findings if found.id not in {f.id for f in findings}]
        # Only the machine's present state stops a workflow, not what an earlier job met.
        error = next((found for found in result.findings if found.severity == "error"), None)
        result = replace(result, findings=findings, facts=result.facts | said)

        troubled = any(found.severity != "info" for found in findings)
        state: State = "degraded" if troubled else "working"
        lines = [report.summary(result), *(f"{name}: {text}" for name, text in said.items())]
        host.report(Status("diagnostics", state, "\n".join(lines), tuple(findings)))
        if error and stop_on_error:
            raise GuardError(error)
        text = report.as_text(result)
        return io.NodeOutput(text, ui={"text": [text], "findings": report.as_data(result)["findings"]})


def _last_run() -> list[Status]:
    """What the guards did in this workflow's latest job that had any."""
    workflow = jobs.running().workflow
    own = [e for e in board.entries() if e.workflow == workflow and e.status.guard != "diagnostics"]
    return [entry.status for entry in own if entry.job == own[-1].job]
