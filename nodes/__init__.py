"""The only code that imports ComfyUI."""

from comfy_api.latest import ComfyExtension, io

from .attention import AccelGuardAttention


class AccelGuardExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [AccelGuardAttention]


def load_extension() -> ComfyExtension:
    return AccelGuardExtension()
