"""The only code that imports ComfyUI."""

from comfy_api.latest import ComfyExtension, io

from .attention import AccelGuardAttention
from .compile import AccelGuardCompile


class AccelGuardExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [AccelGuardAttention, AccelGuardCompile]


def load_extension() -> ComfyExtension:
    return AccelGuardExtension()
