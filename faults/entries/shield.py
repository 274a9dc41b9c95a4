"""What the checks of a running job find."""

from ..records import Fault

_PRECISION = "Run the model in bf16 or fp32, not fp16 or fp8. Try it without LoRAs and with a lower CFG."
_BY_ORIGIN = (
    ("from the LoRA", "That file is damaged, or was trained badly. Download it again, or bypass its node."),
    ("model's own weight", "The model's file is damaged. Download it again."),
    ("in the conditioning", "Start ComfyUI with `--fp32-text-enc`, or download the text encoder again."),
    (
        "in the latent",
        "Look at the node that makes this latent. If it is a VAE, start ComfyUI with `--fp32-vae`.",
    ),
)

FAULTS = (
    Fault(
        "shield-found-late",
        "warning",
        "A fast path went wrong after its results had been used",
        "The work was done again from its start, so the result is right. That took longer.",
        "Nothing needs doing. If it happens in every job, choose another attention kernel in the workflow.",
    ),
    Fault(
        "sampler-not-finite",
        "error",
        "Sampling gave values that are not numbers (NaN)",
        "The job was stopped there, since the picture would have been black.",
        _PRECISION,
        special=_BY_ORIGIN,
    ),
    Fault(
        "batch-item-not-finite",
        "error",
        "One part of the batch holds values that are not numbers (NaN)",
        "That picture is black or broken. The others were finished, and are right.",
        _PRECISION,
        special=_BY_ORIGIN,
    ),
    Fault(
        "shield-failed",
        "warning",
        "AccelGuard's shield had an error of its own",
        "The call ran as it would without AccelGuard, and was not checked.",
        'Update AccelGuard. If it happens again, send the text of "Copy bug report" to its authors.',
    ),
)
