"""Sample the demo's model twice, and say what the guards did."""

import functools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..attention.guard import AttentionGuard
from ..compile.module import guarded_compile
from ..runtime.compare import difference
from ..runtime.host import Host
from ..runtime.status import Status
from .model import WIDTH, Transformer

STEPS, TOKENS, PROMPT_TOKENS = 6, 256, 77
LIMIT = 0.005


@dataclass(frozen=True)
class Result:
    device: str
    statuses: tuple[Status, ...]
    error: float

    @property
    def right(self) -> bool:
        return self.error <= LIMIT

    def to_json(self) -> dict[str, Any]:
        findings = [found.to_json() for status in self.statuses for found in status.findings]
        guards = [status.to_json() for status in self.statuses]
        measured = {"device": self.device, "guards": guards, "error": self.error}
        return {"schema": 1, "findings": findings, **measured}

    def to_text(self) -> str:
        lines = [f"\nDevice: {self.device}"]
        for status in self.statuses:
            lines += [f"\n{status.guard.capitalize()}: {status.state}", textwrap.indent(status.summary, "  ")]
            for found in status.findings:
                said = f"{found.title} [{found.id}]\n{found.evidence}\nFix: {found.fix}"
                lines.append(textwrap.indent(said, "  "))
        verdict = "within" if self.right else "NOT within"
        lines.append(f"\nError against the plain run: {self.error:.2g} (relative L2), {verdict} {LIMIT}.")
        return "\n".join(lines)


def compare(say: Callable[[str], None]) -> Result:
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    host = Host(lambda status: say(status.summary) if status.summary.endswith("...") else None)
    attention = AttentionGuard("sage", host=host)
    compiled = guarded_compile(_model(attention, device), host=host)
    plain = _model(torch.nn.functional.scaled_dot_product_attention, device)

    say("Sampling with plain PyTorch...")
    expected = _sample(plain, device, lambda step: None)

    def announce(step: int) -> None:
        attention.at_step(step, STEPS)
        say(f"Sampling through the guards: step {step} of {STEPS}")

    actual = attention.job(lambda: _sample(functools.partial(attention.step, compiled), device, announce))
    name = "CPU (no GPU, so Triton's interpreter runs any Sage kernel)"
    return Result(
        torch.cuda.get_device_name(device) if device.type == "cuda" else name,
        (attention.status(), compiled.status()),
        difference([actual], [expected]),
    )


def _model(attend: Callable[..., Tensor], device: torch.device) -> Transformer:
    torch.manual_seed(0)
    return Transformer(attend).to(device).eval()


def _sample(model: Callable[..., Tensor], device: torch.device, announce: Callable[[int], None]) -> Tensor:
    generator = torch.Generator().manual_seed(1)
    with torch.inference_mode():
        x = torch.randn(1, TOKENS, WIDTH, generator=generator).to(device)
        prompt = torch.randn(1, PROMPT_TOKENS, WIDTH, generator=generator).to(device)
        for step in range(STEPS):
            announce(step + 1)
            x = x - model(x, torch.tensor([1 - step / STEPS], device=device), prompt) / STEPS
    return x
