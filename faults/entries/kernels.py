"""flash-attn and xformers, and the NaN that a kernel can leave behind."""

from ..advice import by_machine, run_pip, start_with
from ..messages import say
from ..records import certain, error, likely, vague, warning
from ._shared import DOES_NOT_LOAD, NO_KERNEL, NO_KERNELS, RAISED, SHIELD, absent, unfit

# A kernel that fits the machine refused the caller's mask.
_BAD_MASK = r"attn_bias\.stride"
_NAN = say("fix.nan", shield=SHIELD)

FAULTS = (
    error(
        "flash-attn-mismatch",
        "flash-attn does not fit this torch or this GPU",
        "Whatever imports it fails, even node packs that could do without it.",
        (
            "Remove it, start ComfyUI without `--use-flash-attention`, and set attention options to sdpa.",
            run_pip("uninstall -y flash-attn"),
        ),
        certain("while importing flash_attn"),
        certain(*DOES_NOT_LOAD[:3], line=r"flash_attn\w*(?:\.|/+_c|_cuda)"),
        certain(*DOES_NOT_LOAD, frames=r"/flash_attn\w*/.*\Z", unless="triton|cuda_utils"),
        certain("no module named 'flash_attn_", line=r"_cuda'"),
        certain("flashattention only support", line=r"ampere|turing|hopper|gpus"),
        certain("requires flash-attention version", "you need flash_attn package version"),
        certain("from 'flash_attn", line="cannot import name"),
        certain("module 'flash_attn", line="has no attribute"),
        *unfit(r"flash_attn\w*"),
        certain("flashattention does not support", line=r"gpu|turing|sm"),
        likely(NO_KERNEL, frames=r"/flash_attn\w*/"),
        likely("cuda error (", line=r"flash[-_]att", unless="xformers"),
        likely(".pyd", line=r"flash_attn_\w*cuda", near=r"@@|entry point"),
        certain("fwd(): incompatible function arguments", near="flash|varlen_fwd"),
        certain("flashattention requires", line=r"building with sm|ampere|capability"),
        certain("flashattention is only supported on"),
        certain("'_opnamespace'", line=r"'_opnamespace' 'flash_attn"),
        certain("expected at most", "is missing value for argument", line=r"flash_attn\w*::"),
        vague("'torch.library' has no attribute 'wrap_triton'", unless_near="site-packages"),
        likely("no module named 'flash_attn.", unless="is not a package"),
        likely("got an unexpected keyword", line=r"\b_?flash_attn\w*\(\) got"),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    error(
        "flash-attn-missing",
        "A node or a flag asks for flash-attn, which is not installed",
        "It fails, although PyTorch's own attention is about as fast.",
        "Set the node's attention option to sdpa, and start ComfyUI without `--use-flash-attention`.",
        certain("no module named 'flash_attn'"),
        certain("`flash-attn` package must be installed"),
        certain("the package flash_attn seems to be not installed"),
        certain("not found in your environment: ", line=r"environment: (?:\w+, )*flash_attn\b"),
        *absent(r"flash[ _-]?att(?:entio)?n\w*"),
        vague("name 'flash_attn_", line="is not defined"),
        optional="info",
    ),
    error(
        "xformers-mismatch",
        "xformers does not fit this torch or this GPU",
        "ComfyUI prefers xformers whenever it is installed, and then fails in attention.",
        (
            "Remove it; ComfyUI then uses PyTorch's attention, which is as fast.",
            run_pip("uninstall -y xformers"),
        ),
        certain(
            "no operator found for", line="memory_efficient_attention|this attention", unless_near=_BAD_MASK
        ),
        certain("xformers wasn't build with cuda support", "xformers wasn't built with cuda support"),
        certain("xformers can't load c++/cuda extensions", "xformers was built for", severity="warning"),
        certain("need to compile c++ extensions to", near="xformers", severity="warning"),
        certain("no such operator xformers::", "could not run 'xformers::"),
        *unfit("xformers"),
        certain("xformers is not installed correctly"),
        certain("cuda error (", line="xformers"),
        likely("fatal: kernel `fmha_", near="xformers"),
        likely(*NO_KERNELS, "no kernel found to launch", "cuda error: invalid argument", frames="/xformers/"),
        certain(*DOES_NOT_LOAD, line=r"xformers/+[\w/]*_c\w*\.|importing _c_flashattention"),
        certain(*DOES_NOT_LOAD, frames=r"/xformers/.*\Z", unless="triton|flash_attn_"),
        certain("this version of xformers has a major bug", severity="warning"),
        certain("operator xformers::", line="does not exist"),
        certain("'_opnamespace'", line=r"'_opnamespace' 'xformers"),
        certain("operator wasn't built", line="xformers", unless_near=_BAD_MASK),
        likely("requires device with capability", line=r"your gpu has capability", unless_near=_BAD_MASK),
        certain("have a compatible aten::", near="xformers|flash-attention"),
        certain("no module named 'xformers._c"),
        certain("jitcallable._set_src", "cannot set attribute 'src' directly", frames=r"/xformers/"),
        likely("from 'xformers", line="cannot import name"),
        likely("module 'xformers", line="has no attribute"),
        likely(NO_KERNEL, near=r"_c_flashattention\.\w+\("),
        follows=("torch-arch-missing",),
        optional="warning",
    ),
    warning(
        "nan-output",
        "The result holds values that are not numbers (NaN)",
        "The picture or video is black or broken. A low-precision attention kernel or an fp16 VAE is the "
        "usual cause.",
        (
            by_machine(
                _NAN,
                amd=(_NAN, say("fix.nan-on-amd")),
                macos=(say("fix.nan-on-mac"), start_with("--force-upcast-attention")),
            ),
            start_with("--fp32-vae"),
        ),
        certain("invalid value encountered in cast", unless=r"triton/+runtime/+interpreter"),
        certain("tensor with all nans was produced", "a tensor with nans was produced", severity="error"),
        certain("input contains (near) nan", "nansexception", "audio buffer is not finite", severity="error"),
        certain(
            "detected in",
            line=r"\bnans?(?: or inf)?(?: values?)? detected in (?:the )?(?:latent|output|vae|sampl)",
        ),
        likely("avcodec_send_frame()", line="returned 22", near=r"\bnan\b|\baac\b", severity="error"),
        certain("[nan, nan, nan", line=r"tensor\(\[+nan"),
        certain(
            " nan",
            line=r"\b(?:latent|output|image|sample|noise_pred|audio|video)s?(?: tensors?)? "
            r"(?:contains?|has|have|is|are) (?:all )?nans?\b",
            unless=r"\b(?:if|whether|no)\b|false|nans?\W{1,3}0\b",
        ),
        certain(
            "nan",
            line=r"(?:\w{3}error:|warning\W|!!!).{0,60}\bnans?(?:(?: or |/)infs?)?(?: values?)? "
            r"(?:detected|found|in (?:the )?(?:latent|output))",
            unless=r"\bno nan|loss|grad",
        ),
        vague(
            "nan",
            "non-finite",
            line=rf"{RAISED}.{{0,80}}\b(?:produced|returned|generated|contains?) "
            r"(?:only |all )?(?:nans?|non-finite)\b",
            near=r"latent|\bvae|decod|sampl|image|video",
            unless=r"loss|grad",
            severity="error",
        ),
        vague("probability tensor contains either", severity="error"),
    ),
)
