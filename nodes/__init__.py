"""The only code that imports ComfyUI."""

import logging

from comfy_api.latest import ComfyExtension, io

from ..isolation import journal
from .attention import AccelGuardAttention
from .compile import AccelGuardCompile
from .vae import AccelGuardVAE


class AccelGuardExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [AccelGuardAttention, AccelGuardCompile, AccelGuardVAE]


def load_extension() -> ComfyExtension:
    for found in journal.earlier_crashes():
        line = f"{found.title} [{found.id}]. {found.evidence} Fix: {found.fix}"
        logging.getLogger("accelguard").warning(
            "AccelGuard: an earlier run crashed. %s", " ".join(line.split())
        )
    return AccelGuardExtension()
