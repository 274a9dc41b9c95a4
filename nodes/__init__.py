"""The only code that imports ComfyUI. A node imports its guard when it runs, to keep the start quick."""

import logging

from comfy_api.latest import ComfyExtension, io
from server import PromptServer

from ..isolation import journal
from . import routes
from .attention import AccelGuardAttention
from .compile import AccelGuardCompile
from .diagnostics import AccelGuardDiagnostics
from .vae import AccelGuardVAE


class AccelGuardExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [AccelGuardAttention, AccelGuardCompile, AccelGuardVAE, AccelGuardDiagnostics]


def load_extension() -> ComfyExtension:
    # Not in `on_load`, which ComfyUI 0.3.64 never calls.
    if routes.register(PromptServer.instance):
        _log_earlier_crashes()
    return AccelGuardExtension()


def _log_earlier_crashes() -> None:
    for found in journal.earlier_crashes():
        line = " ".join(f"{found.title} [{found.id}]. {found.evidence} Fix: {found.fix}".split())
        logging.getLogger("accelguard").warning("AccelGuard, from an earlier run: %s", line)
