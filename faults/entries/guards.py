"""What the guards and the shield find while a job runs. A failed compile shows in logs too."""

import functools

from ..advice import start_with
from ..messages import say
from ..packs import without_compile
from ..records import error, layer, likely, note, warning
from ._shared import CHECK, RAISED, RETRY, SHIELD

# An ordinary mistake in a workflow, which Dynamo met first.
_THE_MODELS_OWN = (
    r"must have same reduction dim|shapes cannot be|must match the size|sizes of tensors must|to broadcast"
    r"|is invalid for input|expected input|normalized_shape|interruptprocessing"
    r"|should be the same|on the same device|observed exception"
)
_IN_THE_COMPILER = r"torch/_(?:dynamo|inductor|functorch)/.*\Z|torchinductor_"
_through = functools.partial(layer, unless_near=_THE_MODELS_OWN, severity="error")
_COMPILER_SIGNS = (
    _through(
        *("torch._dynamo.exc.", "torch._inductor.exc.", "inductorerror", "backendcompilerfailed"),
        *("backend='inductor' raised", "loweringexception", "set torchdynamo_verbose=1", "c++ compile error"),
        *("'optimizedmodule' object", "does not support len()", "dynamo failed to run fx node"),
        unless="warning|fall(?:ing|s)? ?back",
    ),
    layer("failed to compile model", severity="error"),
    likely("cannot create non-dynamic delegate", severity="error"),
    layer("_orig_mod", line=RAISED, severity="error"),
    layer("'torch._", line=rf"{RAISED}.*'torch\._(?:inductor|dynamo)", severity="error"),
    _through("error", line=RAISED, frames=_IN_THE_COMPILER),
    *(
        _through(words, line=rf"{RAISED}.{{0,200}}(?<![/\w]){words}", unless="warn")
        for words in ("torch.compile", "inductor", "dynamo", "faketensor")
    ),
    layer("torch.compile failed"),
    layer("won't convert", near="_dynamo"),
)

_PRECISION = say("fix.nan-in-model")
_BY_ORIGIN = (
    ("from the LoRA", say("fix.nan-in-lora")),
    ("model's own weight", say("fix.nan-in-weights")),
    ("in the conditioning", (say("fix.nan-in-conditioning"), start_with("--fp32-text-enc"))),
    ("in the latent", (say("fix.nan-in-latent"), start_with("--fp32-vae"))),
)

FAULTS = (
    warning(
        "attention-kernel-failed",
        "A fast attention kernel does not run on this machine",
        "Its calls go to another kernel or to exact attention. The result is right, and may be slower.",
        f"Reinstall the kernel's package in the build for this torch and GPU. {RETRY}",
    ),
    warning(
        "attention-wrong-result",
        "A fast attention kernel gave a wrong result",
        "The work was redone, so the result is right. Only the layers that failed lost their speed.",
        "Nothing needs doing. If many layers fail, choose another attention kernel in the workflow.",
    ),
    note(
        "attention-candidate-failed",
        "One fast attention kernel failed, and another took its place",
        "The result is right, and attention is still accelerated.",
    ),
    warning(
        "attention-not-the-cause",
        "Exact attention is not finite either: the kernel is not the cause",
        "The model's own numbers overflowed or were already NaN. The picture may be black.",
        _PRECISION,
    ),
    warning(
        "attention-not-reached",
        "The model's attention never reached the guard",
        "The job ran as it would without the AccelGuard Attention node: no faster, and not checked.",
        "Remove any other attention node on this model. If there is none, this model has its own "
        "attention code: remove the AccelGuard Attention node.",
    ),
    warning(
        "attention-range-empty",
        "The range of steps leaves a sampler no fast attention",
        "That sampler ran exact attention on every step. The result is right, at the usual speed.",
        'If the steps are split over several samplers, set `count_steps` to "whole schedule" on the '
        "AccelGuard Attention node. Otherwise lower `first_step`, or set `last_step` to -1.",
    ),
    note(
        "attention-unavailable",
        "The chosen attention kernel cannot run here",
        "The job runs with exact attention. The result is right, at the usual speed.",
        'Choose "auto" or another attention kernel on the node that asks for this one.',
    ),
    warning(
        "compile-failed",
        "torch.compile failed",
        "Under AccelGuard, what failed runs uncompiled and the result is right. "
        "Without it, the job may stop.",
        (SHIELD, without_compile, RETRY),
        *_COMPILER_SIGNS,
    ),
    warning(
        "compile-wrong-result",
        "Compiled code gave a different result from uncompiled code",
        "It was dropped before its result was used. The result is right, at the usual speed.",
        f"Update torch; compiling is tried again by itself after that. {RETRY}",
    ),
    warning(
        "compile-short-of-memory",
        "There was too little memory to check or run the compiled code",
        "Those blocks run uncompiled in this job. The result is right, and the next job tries again.",
        (
            "Close other programs that use the GPU, or lower the resolution or length.",
            start_with("--reserve-vram 2"),
        ),
    ),
    note(
        "compile-slower",
        "Compiled code is slower here, so the model runs uncompiled",
        "Repeated timings of both showed it, for this model at this size. The result is right.",
        "Nothing needs doing. To keep the compiled code all the same, turn on `wait` on AccelGuard Compile.",
    ),
    warning(
        "compile-not-reached",
        "The model ran without calling any of its repeated blocks",
        "Nothing was compiled. The result is right, at the usual speed.",
        'Set the scope to "whole model" on the AccelGuard Compile node, or pass `whole_model=True`.',
    ),
    note(
        "compile-repaired",
        "AccelGuard worked round a torch.compile problem",
        "The model is compiled. The change applies only while this model runs.",
    ),
    error(
        "model-failed",
        "The model raised an error of its own",
        "The job failed. No fast path was the cause: a guard would have gone round that.",
        "Check that the model, text encoder, VAE and LoRAs belong together. Then run it without other "
        "packs' patches, adding them back one at a time. The evidence holds the error.",
    ),
    warning(
        "probe-hung",
        "A trial run or a compiler did not finish",
        "It ran in a separate process, which was ended. What it tested is not used for a day.",
        f"Close other programs that use the GPU, and update the graphics driver. {RETRY}",
    ),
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
        "sage-private-missing",
        "A memory-saving Sage patch needs SageAttention 2.2, which is not here",
        "Another attention kernel took its place. The result is right, and may need more VRAM.",
        'Bypass the "Mem Eff Sage Attention Patch" node, or install SageAttention 2.2: '
        "the AccelGuard tab has the steps for this machine.",
    ),
    note(
        "step-redone",
        "A step failed, and passed when it was done again",
        "PyTorch's own attention was checked from then on. The result is right, and may be slower.",
        "Update the graphics driver and torch.",
    ),
    warning(
        "precision-raised",
        "The model overflowed in its usual precision",
        "That step and the later ones ran in a higher one. The result is right, and may take longer.",
        "To start in it, put the node ModelComputeDtype after the model's loader.",
    ),
    warning(
        "steps-not-kept",
        "This job's steps cannot be kept on disk",
        "The job goes on. If ComfyUI dies, more of its sampling is done again.",
        "Free some space on the disk that holds ComfyUI's user folder.",
    ),
    warning(
        "shield-failed",
        "AccelGuard's shield had an error of its own",
        "The call ran as it would without AccelGuard, and was not checked.",
        'Update AccelGuard. If it happens again, send the text of "Copy bug report" to its authors.',
    ),
    warning(
        "vae-failed",
        "The VAE does not work in its usual way on this machine",
        "The work is done in a safer way, which may be slower.",
        f"Update the graphics driver and torch; the usual way is tried again by itself after that. {RETRY}",
    ),
    warning(
        "vae-not-finite",
        "The VAE gave NaN or infinite values",
        "That result, which would be a black or broken picture, was dropped and the work was redone.",
        "Start ComfyUI without --fp16-vae, or load a VAE that was made for fp16. " + RETRY,
        special=(
            (
                r"\((?:float32|bfloat16) on ",
                "This precision does not overflow, so the cause is the GPU's library or the VAE file. Update "
                f"the graphics driver, and download the VAE again. {RETRY}",
            ),
        ),
    ),
    warning(
        "vae-input-not-finite",
        "The VAE's input already held NaN or infinite values: the VAE is not the cause",
        "The picture may be black. No way of running the VAE can repair it.",
        "Look at the sampler: run the model in bf16 or fp32, and try it without LoRAs and fast attention.",
    ),
    error(
        "vae-no-step-works",
        "The VAE failed in every way that was tried",
        "The job was stopped. ComfyUI keeps running.",
        'If a step is pinned on the AccelGuard VAE node, set it to "auto". Otherwise download the VAE '
        f"file again. {CHECK} {RETRY}",
    ),
)
