"""What the crash journal and the VAE guard find."""

from ..messages import say
from ..records import error, note, warning
from ._shared import CHECK, RETRY

AFTER_A_CRASH = say("fix.after-a-crash", retry=RETRY)

FAULTS = (
    warning(
        "ended-without-trace",
        "ComfyUI ended during a first run and left no trace",
        "What was running may be healthy. To be safe it is left out for a day, and for longer if this "
        "happens again; then it is tried again by itself.",
        "Queue the job again. If RAM ran out, close other programs or enlarge the page file or swap. "
        f"If you ended ComfyUI yourself, or the power failed, nothing is wrong. {RETRY}",
    ),
    note(
        "stopped-during-first-run",
        "ComfyUI was stopped during a first run",
        "This was not a crash, so nothing is left out because of it.",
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
