"""ComfyUI's own management of memory: dynamic VRAM, weight streaming and the Comfy compiler."""

from ..advice import start_with
from ..records import certain, error, likely
from ._shared import RAISED, SHIELD

FAULTS = (
    error(
        "dynamic-vram-failed",
        "Dynamic VRAM does not work on this machine",
        "It reserves GPU addresses ahead, which virtual GPUs and some drivers refuse. The model cannot be "
        "loaded.",
        (
            start_with("--disable-dynamic-vram"),
            "Update ComfyUI with its requirements, and the graphics driver.",
        ),
        certain("vbar allocation failed", "vbar oom", "vram reservation failed", "vram destroy failed"),
        certain("virtual address space for vbar", "modelmmap allocation failed"),
        certain("comfy-aimdo", line=rf"{RAISED}.*comfy-aimdo (?:device \d+ )?is not initialized"),
        certain("fault failed: ", line=rf"{RAISED} *fault failed: -?\d"),
        certain("signatures of mismatched length"),
        likely(
            "error: ",
            frames=r"/comfy_aimdo/(?:model_vbar|vram_buffer|model_mmap|control|torch)\.py.*\Z",
            unless="vram grow",
        ),
    ),
    error(
        "weight-streaming-failed",
        "ComfyUI could not stream a model's weights",
        "It reads them from their file through pinned memory as they are needed, and that failed.",
        (
            SHIELD,
            start_with("--disable-pinned-memory", "--disable-async-offload", "--disable-dynamic-vram"),
            "Keep the model on an internal disk, and make sure that its download is complete.",
        ),
        certain("hostbuffer", line=r"hostbuffer(?:\.\w+| allocation) failed"),
        certain("hostbuf_file_reader_read failed"),
        certain("aimdo: ", line=r"hostbuf[\w-]*\.c:\d+:error", severity="warning"),
        likely("error: ", frames=r"/comfy_aimdo/host_buffer\.py.*\Z"),
    ),
    error(
        "comfy-compiler-failed",
        "ComfyUI's model compiler failed",
        "It records a model's allocations under dynamic VRAM. It is not torch.compile, and the model runs "
        "without it.",
        (
            start_with("--disable-comfy-compiler", "--disable-dynamic-vram"),
            "Update ComfyUI with its requirements.",
        ),
        certain("aimdo memory compile error", "comfy model compiler error"),
        likely(
            "error: ", frames=r"/comfy_aimdo/malloc_graph\.py|in malloc_graph_\w+\Z", unless="out of memory"
        ),
    ),
)
