"""What the checks of a running job find."""

from ..messages import say
from ..records import error, warning

_PRECISION = say("fix.nan-in-model")
_BY_ORIGIN = (
    ("from the LoRA", say("fix.nan-in-lora")),
    ("model's own weight", say("fix.nan-in-weights")),
    ("in the conditioning", say("fix.nan-in-conditioning")),
    ("in the latent", say("fix.nan-in-latent")),
)

FAULTS = (
    warning(
        "shield-found-late",
        "A fast path went wrong after its results had been used",
        "The work was done again from its start, so the result is right. That took longer.",
        "Nothing needs doing. If it happens in every job, choose another attention kernel in the workflow.",
    ),
    error(
        "sampler-not-finite",
        "Sampling gave values that are not numbers (NaN)",
        "The job was stopped there, since the picture would have been black.",
        _PRECISION,
        special=_BY_ORIGIN,
    ),
    error(
        "batch-item-not-finite",
        "One part of the batch holds values that are not numbers (NaN)",
        "That picture is black or broken. The others were finished, and are right.",
        _PRECISION,
        special=_BY_ORIGIN,
    ),
    warning(
        "shield-failed",
        "AccelGuard's shield had an error of its own",
        "The call ran as it would without AccelGuard, and was not checked.",
        'Update AccelGuard. If it happens again, send the text of "Copy bug report" to its authors.',
    ),
)
