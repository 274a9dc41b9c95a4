"""flash-attn and xformers, and the NaN that a kernel can leave behind."""

from ..machine import Machine
from ..messages import Message, say
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import pip
from ._shared import DOES_NOT_LOAD, NO_KERNEL, RAISED, SHIELD, absent, outgrown, unloadable

# A kernel that fits the machine refused the caller's mask.
_BAD_MASK = r"attn_bias\.stride"


def _nan(machine: Machine) -> Message:
    if machine.gpu_vendor == "amd":
        return say("fix.nan-on-amd")
    return say("fix.nan-on-mac") if machine.system == "macos" else say("fix.nan", shield=SHIELD)


FAULTS = (
    Fault(
        "flash-attn-mismatch",
        "error",
        "flash-attn does not fit this torch or this GPU",
        "Whatever imports it fails, even node packs that could do without it.",
        (
            "Remove it, start ComfyUI without `--use-flash-attention`, and set attention options to sdpa.",
            lambda machine: pip(machine, "uninstall -y flash-attn"),
        ),
        (
            Sign("while importing flash_attn"),
            *(Sign(words, line=r"flash_attn\w*(?:\.|/+_c|_cuda)") for words in DOES_NOT_LOAD[:3]),
            *(
                Sign(words, frames=r"/flash_attn\w*/.*\Z", unless="triton|cuda_utils")
                for words in DOES_NOT_LOAD
            ),
            Sign("no module named 'flash_attn_", line=r"_cuda'"),
            Sign("flashattention only support", line=r"ampere|turing|hopper|gpus"),
            Sign("requires flash-attention version"),
            Sign("from 'flash_attn", line="cannot import name"),
            Sign("module 'flash_attn", line="has no attribute"),
            *outgrown(r"flash_attn\w*"),
            Sign("dynamic link library", near=r"link library\s+\S.{0,300}flash_attn"),
            Sign("flashattention does not support", line=r"gpu|turing|sm"),
            Sign(NO_KERNEL, frames=r"/flash_attn\w*/", strength=LIKELY),
            Sign("cuda error (", line=r"flash[-_]att", unless="xformers", strength=LIKELY),
            Sign("is not a supported wheel on this platform", line="flash_attn"),
            *unloadable(r"flash_attn\w*"),
            Sign(".pyd", line=r"flash_attn_\w*cuda", near=r"@@|entry point", strength=LIKELY),
            Sign("fwd(): incompatible function arguments", near="flash|varlen_fwd"),
            Sign("you need flash_attn package version"),
            Sign("flashattention requires", line=r"building with sm|ampere|capability"),
            Sign("flashattention is only supported on"),
            Sign("'_opnamespace'", line=r"'_opnamespace' 'flash_attn"),
            Sign("expected at most", line=r"flash_attn\w*::"),
            Sign(
                "'torch.library' has no attribute 'wrap_triton'", strength=VAGUE, unless_near="site-packages"
            ),
            Sign("no module named 'flash_attn.", unless="is not a package", strength=LIKELY),
            Sign("got an unexpected keyword", line=r"\b_?flash_attn\w*\(\) got", strength=LIKELY),
            Sign("is missing value for argument", line=r"flash_attn\w*::"),
        ),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    Fault(
        "flash-attn-missing",
        "error",
        "A node or a flag asks for flash-attn, which is not installed",
        "It fails, although PyTorch's own attention is about as fast.",
        "Set the node's attention option to sdpa, and start ComfyUI without `--use-flash-attention`.",
        (
            Sign("no module named 'flash_attn'"),
            Sign("`flash-attn` package must be installed"),
            Sign("the package flash_attn seems to be not installed"),
            Sign("not found in your environment: ", line=r"environment: (?:\w+, )*flash_attn\b"),
            *absent(r"flash[ _-]?att(?:entio)?n\w*"),
            Sign("name 'flash_attn_", line="is not defined", strength=VAGUE),
        ),
        optional="info",
    ),
    Fault(
        "xformers-mismatch",
        "error",
        "xformers does not fit this torch or this GPU",
        "ComfyUI prefers xformers whenever it is installed, and then fails in attention.",
        (
            "Remove it; ComfyUI then uses PyTorch's attention, which is as fast.",
            lambda machine: pip(machine, "uninstall -y xformers"),
        ),
        (
            Sign(
                "no operator found for",
                line="memory_efficient_attention|this attention",
                unless_near=_BAD_MASK,
            ),
            Sign("xformers wasn't build with cuda support"),
            Sign("xformers can't load c++/cuda extensions", severity="warning"),
            Sign("need to compile c++ extensions to", near="xformers", severity="warning"),
            Sign("no such operator xformers::"),
            Sign("dynamic link library", near=r"link library\s+\S.{0,300}xformers"),
            *outgrown("xformers"),
            Sign("xformers is not installed correctly"),
            Sign("cuda error (", line="xformers"),
            Sign("fatal: kernel `fmha_", near="xformers", strength=LIKELY),
            Sign(NO_KERNEL, frames="/xformers/", strength=LIKELY),
            *(
                Sign(words, line=r"xformers/+[\w/]*_c\w*\.|importing _c_flashattention")
                for words in DOES_NOT_LOAD
            ),
            *(Sign(words, frames=r"/xformers/.*\Z", unless="triton|flash_attn_") for words in DOES_NOT_LOAD),
            Sign("requires torch==", line=r"xformers \S+ requires torch==", severity="warning"),
            Sign("this version of xformers has a major bug", severity="warning"),
            *unloadable("xformers"),
            Sign("xformers was built for", severity="warning"),
            Sign("could not run 'xformers::"),
            Sign("operator xformers::", line="does not exist"),
            Sign("'_opnamespace'", line=r"'_opnamespace' 'xformers"),
            Sign("operator wasn't built", line="xformers", unless_near=_BAD_MASK),
            Sign(
                "requires device with capability",
                line=r"your gpu has capability",
                unless_near=_BAD_MASK,
                strength=LIKELY,
            ),
            Sign("have a compatible aten::", near="xformers|flash-attention"),
            Sign("no module named 'xformers._c"),
            Sign("depends on torch==", line=r"xformers \S+ depends", near="conflict"),
            *(
                Sign(words, frames=r"/xformers/", strength=LIKELY)
                for words in (
                    "no kernel found to launch",
                    "cuda error: invalid argument",
                    "invalid device function",
                )
            ),
            *(
                Sign(words, frames=r"/xformers/")
                for words in ("jitcallable._set_src", "cannot set attribute 'src' directly")
            ),
            Sign("xformers wasn't built with cuda support"),
            Sign("from 'xformers", line="cannot import name", strength=LIKELY),
            Sign("module 'xformers", line="has no attribute", strength=LIKELY),
            Sign(NO_KERNEL, near=r"_c_flashattention\.\w+\(", strength=LIKELY),
        ),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    Fault(
        "nan-output",
        "warning",
        "The result holds values that are not numbers (NaN)",
        "The picture or video is black or broken. A low-precision attention kernel or an fp16 VAE is the "
        "usual cause.",
        _nan,
        (
            Sign("invalid value encountered in cast", unless=r"triton/+runtime/+interpreter"),
            Sign("tensor with all nans was produced", severity="error"),
            Sign("a tensor with nans was produced", severity="error"),
            Sign("input contains (near) nan", severity="error"),
            Sign(
                "detected in",
                line=r"\bnans?(?: or inf)?(?: values?)? detected in (?:the )?(?:latent|output|vae|sampl)",
            ),
            Sign("nansexception", severity="error"),
            Sign("[nan, nan, nan", line=r"tensor\(\[+nan"),
            Sign(
                " nan",
                line=r"\b(?:latent|output|image|sample|noise_pred|audio|video)s?(?: tensors?)? "
                r"(?:contains?|has|have|is|are) (?:all )?nans?\b",
                unless=r"\b(?:if|whether|no)\b|false|nans?\W{1,3}0\b",
            ),
            Sign(
                "nan",
                line=r"(?:\w{3}error:|warning\W|!!!).{0,60}\bnans?(?:(?: or |/)infs?)?(?: values?)? "
                r"(?:detected|found|in (?:the )?(?:latent|output))",
                unless=r"\bno nan|loss|grad",
            ),
            Sign("audio buffer is not finite", severity="error"),
            Sign("probability tensor contains either", severity="error", strength=VAGUE),
            *(
                Sign(
                    words,
                    line=rf"{RAISED}.{{0,80}}"
                    rf"\b(?:produced|returned|generated|contains?) (?:only |all )?{words}s?\b",
                    near=r"latent|\bvae|decod|sampl|image|video",
                    unless=r"loss|grad",
                    severity="error",
                    strength=VAGUE,
                )
                for words in ("nan", "non-finite")
            ),
        ),
    ),
)
