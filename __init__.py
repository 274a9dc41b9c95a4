"""AccelGuard: guards for SageAttention, torch.compile and VAEs in ComfyUI."""

__version__ = "0.3.0"

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> object:
    # Imported late, so that the command line and the guards work where there is no ComfyUI.
    from .nodes import load_extension

    return load_extension()
