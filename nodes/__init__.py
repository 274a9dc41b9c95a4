"""The node schemas. A node imports its guard when it runs, to keep the start quick."""

from comfy_api.latest import ComfyExtension, io

from ..host import startup
from .attention import AccelGuardAttention
from .compile import AccelGuardCompile
from .diagnostics import AccelGuardDiagnostics
from .opt_out import AccelGuardOptOut
from .vae import AccelGuardVAE


class AccelGuardExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            AccelGuardAttention,
            AccelGuardCompile,
            AccelGuardVAE,
            AccelGuardOptOut,
            AccelGuardDiagnostics,
        ]


def load_extension() -> ComfyExtension:
    # Not in `on_load`, which ComfyUI 0.3.64 never calls.
    startup.attach()
    return AccelGuardExtension()
