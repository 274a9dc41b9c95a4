"""Parts of an install that were updated without the others."""

from ..advice import install_requirements
from ..packs import update
from ..records import certain, error, likely
from ._shared import RAISED

_OWN = (
    r"comfy_aimdo|comfy_kitchen|comfy_angle|comfyui_(?:frontend_package|workflow_templates\w*|embedded_docs)"
)
_NEEDED = r"alembic|sqlalchemy|av|pydantic(?:_settings)?|simpleeval|blake3|torchsde|spandrel|yarl|glfw"
# Those of torch, the kernels and ComfyUI have entries of their own.
_OTHERS = r"'(?:torch|triton|comfy|xformers|flash_attn|sage|bitsandbytes|folder_paths|nodes|server|execution)"
_LIBRARIES = (
    r"'(?:numpy|pil|cv2|scipy|kornia|transformers|diffusers|huggingface_hub|timm|peft|accelerate|mediapipe|librosa"
    r"|skimage|pydantic|google\.protobuf|moviepy|insightface|ultralytics|gradio|jax)[.']"
)

FAULTS = (
    error(
        "comfyui-requirements-outdated",
        "ComfyUI was updated, and the packages that it needs were not",
        "It does not start, or fails where it uses them.",
        install_requirements,
        certain("no module named '", line=rf"named '(?:{_OWN})[.']"),
        certain(
            "no module named '", line=rf"named '(?:{_NEEDED})'", unless_near="custom_nodes", near=r"main\.py"
        ),
        certain("from 'comfy_", line=rf"cannot import name .{{1,80}} from '(?:{_OWN})"),
        certain("module 'comfy_", line=rf"module '(?:{_OWN})[\w.]*' has no attribute"),
        certain("comfyui-frontend-package is not installed"),
        certain(
            "is lower than the recommended version", line="comfy[-_](?:aimdo|kitchen)", severity="warning"
        ),
        likely("please install the updated requirements.txt file", severity="info"),
    ),
    error(
        "pack-dependency-too-new",
        "A node pack uses something that a library no longer has",
        "The library was updated, often by installing another pack. This pack's nodes are missing or fail.",
        (
            update,
            "If that is not enough, put the library's earlier version back: the pack's command `changes` "
            "names it.",
        ),
        likely(
            "cannot import name ",
            line=r"from '\w.*site-packages",
            near="custom_nodes",
            unless=f"from {_OTHERS}|partially",
        ),
        likely(
            "has no attribute", line=rf"module {_LIBRARIES}", near="custom_nodes", unless="partially|warning"
        ),
        likely("was removed in the numpy 2", "numpy.dtype size changed", near="custom_nodes"),
        certain("no module named 'torchvision.transforms.functional_tensor'"),
        optional="warning",
    ),
    error(
        "nvrtc-failed",
        "torch's own run-time compiler for CUDA has failed",
        "torch builds a few small kernels with it as they are first used. Triton and torch.compile play no "
        "part.",
        (
            update,
            "If the error stays, reinstall torch, and remove any other CUDA toolkit from the variable PATH.",
        ),
        certain(
            "cuda nvrtc error", "nvrtc: error", "nvrtc compilation failed", "failed to open nvrtc-builtins"
        ),
        certain("nvrtc_error_", line=RAISED),
        certain("failed to open libnvrtc-builtins", "error in dlopen for library libnvrtc"),
        follows=("torch-arch-missing",),
    ),
)
