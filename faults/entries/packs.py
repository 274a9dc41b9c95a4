"""Node packs, and the packages that they bring, against this torch and this ComfyUI."""

from ..builds import install_torch, this_torch
from ..messages import say
from ..packs import update, without_compile, without_sage
from ..records import LAYER, LIKELY, VAGUE, Fault, Sign
from ..shell import pip
from ._shared import DOES_NOT_LOAD, NO_KERNEL, RAISED

# Binaries that are not built against torch or CUDA. The faults of the others have entries of their own.
_UNRELATED = (
    r"\b(?:cv2|_imaging\w*|_multiarray\w*|numpy|scipy|pil|libgl|libglib\w*|libgthread|libx\w+|libav\w+|_core|_ssl"
    r"|_sqlite3|_ctypes|_rust|onnx_cpp2py_export|libsndfile|libstdc|libportaudio|image python extension)\b"
)
_BUILT_ON_TORCH = (
    r"_zn?k?\d+(?:c10|at|torch|caffe2)|torch_|importing _c\b|_cuda\b"
    r"|lib(?:cu(?:da|blas|dnn|sparse)|nv|c10|torch)"
)
_FOREIGN_KERNEL = r"\(at [^)]*\.cu:\d+\)"
# What ComfyUI has added to the functions that packs replace.
_NEW_ARGUMENTS = (
    r"transformer_options|attn_mask|attn_precision|skip_(?:output_)?reshape|control|latent_shapes|model_options"
    r"|modulation_dims\w*|timestep_zero_index|force_patch_weights|ref_latents|disable_dynamic|context_img_len"
)
_REPLACED = (
    r"forward_orig|\w+_forward|calc_cond_batch|calculate_weight|patch_model|load_models_gpu|sampling_function"
    r"|get_area_and_mult|prepare_sampling|outer_sample|cast_bias_weight|patch_weight_to_device|attention_"
)
_TORCH_MODULE = r"'torch(?:\.\w+)*'"


FAULTS = (
    Fault(
        "extension-abi-mismatch",
        "error",
        "A package's compiled part was built for another torch, CUDA or GPU",
        "The nodes that need this package are missing or fail. Others are not affected.",
        lambda machine: say("fix.extension", torch=this_torch(machine)),
        (
            *(
                Sign(
                    words,
                    unless=_UNRELATED,
                    line=rf"{RAISED}|cannot import|{_BUILT_ON_TORCH}",
                    strength=LAYER,
                )
                for words in DOES_NOT_LOAD
            ),
            Sign("could not load this library", unless=_UNRELATED, strength=LAYER),
            Sign("is not a supported wheel on this platform", strength=LAYER),
            Sign("could not load libtorchcodec", strength=LAYER),
            Sign("could not find module", line=r"\.(?:pyd|dll)", near=r"load_library|cuda", strength=LAYER),
            Sign("cuda setup failed despite", strength=LAYER),
            Sign("mismatches the version that was used to compile", strength=LAYER),
            Sign("not compiled with gpu support", strength=LAYER),
            Sign(NO_KERNEL, line=_FOREIGN_KERNEL, strength=LIKELY),
            Sign(
                NO_KERNEL,
                frames=r"site-packages/(?:nunchaku|nvdiffrast|spconv|cumesh|flex_gemm|bitsandbytes)/",
                strength=LIKELY,
            ),
        ),
        optional="warning",
    ),
    Fault(
        "torch-too-old-for-node",
        "error",
        "A node or a library uses something that this torch does not have",
        "It was written for a newer torch, and fails on this one.",
        (update, "If the error stays, update torch.", install_torch),
        (
            Sign(
                "config.",
                line=r"torch\.[\w.]*config\.[\w.]+ does not exist",
                unless="could not set",
                strength=LIKELY,
            ),
            Sign(
                "module 'torch",
                line=rf"module {_TORCH_MODULE} has no attribute",
                unless="warning|partially|_cuda_",
                strength=LAYER,
            ),
            Sign(
                "from 'torch",
                line=rf"cannot import name .{{1,80}} from {_TORCH_MODULE}",
                unless=r"warning|torch\._(?:inductor|dynamo)",
                strength=LAYER,
            ),
            Sign("no module named 'torch.", unless=r"warning|torch\._(?:six|c)\b", strength=LAYER),
            Sign(
                "got an unexpected keyword argument",
                line=r"'enable_gqa'|sdpa_kernel\(\)|\bcompile\(\) got.*'(?:recompile_limit|name)'",
                strength=VAGUE,
            ),
            Sign(
                "torch",
                line=r"(?:not available|unavailable|not supported) in (?:this|your) "
                r"(?:version of )?(?:py)?torch",
                unless=r"warn|skipp",
                strength=VAGUE,
            ),
            Sign("unexpected optimization option guard_filter_fn"),
            Sign("infer_schema(func)", line="unsupported type", strength=LAYER),
            Sign(
                "torch",
                line=rf"{RAISED}.{{0,160}}(?:requires?|upgrade|need) .{{0,20}}torch.{{0,24}}\d\.\d",
                unless=r"==|but you have",
                strength=LAYER,
            ),
        ),
        optional="warning",
    ),
    Fault(
        "pack-older-than-comfyui",
        "error",
        "A node pack does not fit this version of ComfyUI",
        "One of the two was updated without the other, and the pack's code now fails.",
        (
            update,
            "Choose its nightly version if the latest is not enough, and update ComfyUI too. "
            "Until it is mended, disable the pack.",
        ),
        (
            Sign(
                "got an unexpected keyword argument",
                line=rf"argument '(?:{_NEW_ARGUMENTS})'",
                unless=r"sageattn\w*\(",
                strength=VAGUE,
            ),
            Sign(
                "from 'comfy",
                line=r"cannot import name .{1,80} from 'comfy(?:_extras|_api)?[.']",
                strength=LAYER,
            ),
            Sign("module 'comfy", line=r"module 'comfy(?:\.\w+)*' has no attribute", strength=LAYER),
            Sign(
                "no module named 'comfy",
                line=r"'comfy(?:_extras|_api)?\.",
                unless="not a package",
                near="custom_nodes",
                strength=LAYER,
            ),
            Sign(
                "object has no attribute",
                line=r"'(?:gguf)?modelpatcher\w*' object",
                strength=LAYER,
            ),
            Sign(
                "() ",
                line=rf"(?:{_REPLACED})\w*\(\) "
                r"(?:got an unexpected|got multiple|takes (?:from )?\d|missing \d)",
                strength=LAYER,
            ),
            # ComfyUI called a function that a pack had put in the place of its own.
            Sign(
                "typeerror: ",
                line=r"\(\) (?:got an unexpected|takes (?:from )?\d|missing \d)",
                frames=r"/comfy/[\w/]+\.py in \S+\Z",
                near="custom_nodes|<locals>",
                strength=LAYER,
            ),
        ),
        optional="warning",
    ),
    Fault(
        "bitsandbytes-too-old",
        "error",
        "An old bitsandbytes asks for a part of Triton that is gone",
        "Every pack that imports it fails, often through diffusers. Triton itself is fine.",
        lambda machine: pip(machine, "install --upgrade --no-deps bitsandbytes"),
        (Sign("no module named 'triton.ops"),),
        optional="warning",
    ),
    Fault(
        "fp8-fast-unsupported",
        "error",
        "The loader's fp8 fast mode needs an RTX 40 series card or later",
        "The job stops. Triton and compiling play no part in it.",
        'On the model loader, choose the fp8 mode without "fast" in its name. '
        "Start ComfyUI without `--fast`.",
        (
            Sign("_scaled_mm is only supported on"),
            Sign(
                "_scaled_mm",
                line=r"not (?:supported|implemented)|only support",
                unless=r"\bmps\b",
                strength=LIKELY,
            ),
            Sign("cublas_status_not_supported", near=r"_scaled_mm\(", strength=LIKELY),
        ),
    ),
    Fault(
        "triton-kernel-failed",
        "error",
        "Triton could not build or run a kernel",
        "Whatever asked for that kernel fails. It is usually fast attention or compiled code.",
        (without_sage, without_compile),
        (
            Sign("passmanager::run failed", strength=LAYER),
            Sign("triton.compiler.errors.", strength=LAYER),
            Sign("triton error [", strength=LAYER),
            Sign(
                "triton",
                line=rf"{RAISED}.{{0,200}}(?<![/\w'-])triton(?![/\w'-])",
                unless="warn",
                strength=LAYER,
            ),
            Sign("compilationerror: at ", strength=LAYER),
            Sign("error", line=RAISED, frames=r"-packages/triton/.*\Z", strength=LAYER),
        ),
        follows=("compile-failed", "sage-call-failed"),
    ),
)
