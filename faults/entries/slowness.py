"""Why a job is slow or stands still, and what has changed since it worked."""

from ..advice import start_with, start_without
from ..records import error, warning

FAULTS = (
    warning(
        "vram-spilling",
        "VRAM has spilled into shared memory",
        "Windows lends the GPU ordinary RAM, which makes each step several times slower.",
        (start_with("--reserve-vram 2"), "Otherwise lower the resolution or the length."),
    ),
    warning(
        "weights-from-disk",
        "The model is read from disk in every step",
        "It does not stay in RAM, so the GPU waits for the disk.",
        "Close programs that use much RAM, or load a smaller (fp8 or GGUF) file of the model.",
    ),
    warning(
        "weights-from-ram",
        "The model is streamed from RAM in every step, though it would fit",
        "The GPU waits for its weights.",
        (
            start_without("--lowvram", "--novram", "--reserve-vram"),
            "Bypass any node that swaps blocks or offloads the model.",
        ),
    ),
    warning(
        "swapping",
        "The computer is swapping",
        "RAM is full, so parts of the job wait for the page file or swap.",
        "Close other programs, or load a smaller (fp8 or GGUF) model and text encoder.",
    ),
    warning(
        "gpu-throttled",
        "The GPU is slowing itself down",
        "It protects itself from heat or from too little power.",
        "Clean its fans and give it air. Plug a laptop in, and check a desktop card's power cables.",
    ),
    warning(
        "gpu-shared",
        "Another program is using the GPU",
        "Less VRAM and time is left for this job.",
        "Close it. Games, language models and a second ComfyUI are the usual ones.",
    ),
    warning(
        "running-on-cpu",
        "The work is being done by the CPU",
        "The GPU is idle, and the job is many times slower than it could be.",
        "Set the device on the model's loader, or on any node that chooses one, to the GPU.",
    ),
    warning(
        "recompiling",
        "torch.compile compiles again in every step",
        "Something that it depends on changes from step to step, so compiling costs more than it saves.",
        "Use the node AccelGuard Compile in place of the other compile node, or bypass that.",
    ),
    warning(
        "job-stuck",
        "The job has made no progress for a long time",
        "AccelGuard does not end it. The evidence shows where it stands, and what is busy.",
        "If all is idle, cancel the job, or else restart ComfyUI and resume. Report it to the pack that is "
        "named.",
    ),
    warning(
        "changed-since-it-worked",
        "It worked before, and something has changed since",
        "The likeliest cause is named first. Put back one thing at a time.",
        "Run the pack's command `changes` to list them.",
    ),
    warning(
        "slower-than-before",
        "This workflow is much slower than it was",
        "The size is the same as in an earlier job, whose steps were quicker.",
        "Run the pack's command `changes` to see what differs.",
    ),
    error(
        "unknown-failure",
        "A node failed in a way that AccelGuard does not know",
        "It is no known fault of acceleration, memory or the installation.",
        "Check that node's inputs, and update the pack that is named.",
    ),
    warning(
        "hook-moved",
        "This ComfyUI has changed a part that AccelGuard relies on",
        "What needs that part is turned off. Jobs run, with less protection.",
        "Update AccelGuard.",
    ),
)
