"""Node packs, and the packages that they bring, against this torch and this ComfyUI."""

from ..advice import run_pip, saying
from ..builds import install_torch, this_torch
from ..packs import update, without_compile, without_sage
from ..records import certain, error, layer, likely, vague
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
    error(
        "extension-abi-mismatch",
        "A package's compiled part was built for another torch, CUDA or GPU",
        "The nodes that need this package are missing or fail. Others are not affected.",
        saying("fix.extension", torch=this_torch),
        layer(*DOES_NOT_LOAD, unless=_UNRELATED, line=rf"{RAISED}|cannot import|{_BUILT_ON_TORCH}"),
        layer("could not load this library", unless=_UNRELATED),
        layer("is not a supported wheel on this platform"),
        layer("could not load libtorchcodec", "cuda setup failed despite", "not compiled with gpu support"),
        layer("could not find module", line=r"\.(?:pyd|dll)", near=r"load_library|cuda"),
        layer("mismatches the version that was used to compile"),
        likely(NO_KERNEL, line=_FOREIGN_KERNEL),
        likely(
            NO_KERNEL, frames=r"site-packages/(?:nunchaku|nvdiffrast|spconv|cumesh|flex_gemm|bitsandbytes)/"
        ),
        optional="warning",
    ),
    error(
        "torch-too-old-for-node",
        "A node or a library uses something that this torch does not have",
        "It was written for a newer torch, and fails on this one.",
        (update, "If the error stays, update torch.", install_torch),
        likely("config.", line=r"torch\.[\w.]*config\.[\w.]+ does not exist", unless="could not set"),
        layer(
            "module 'torch",
            line=rf"module {_TORCH_MODULE} has no attribute",
            unless="warning|partially|_cuda_",
        ),
        layer(
            "from 'torch",
            line=rf"cannot import name .{{1,80}} from {_TORCH_MODULE}",
            unless=r"warning|torch\._(?:inductor|dynamo)",
        ),
        layer("no module named 'torch.", unless=r"warning|torch\._(?:six|c)\b"),
        vague(
            "got an unexpected keyword argument",
            line=r"'enable_gqa'|sdpa_kernel\(\)|\bcompile\(\) got.*'(?:recompile_limit|name)'",
        ),
        vague(
            "torch",
            line=r"(?:not available|unavailable|not supported) in (?:this|your) "
            r"(?:version of )?(?:py)?torch",
            unless=r"warn|skipp",
        ),
        certain("unexpected optimization option guard_filter_fn"),
        layer("infer_schema(func)", line="unsupported type"),
        layer(
            "torch",
            line=rf"{RAISED}.{{0,160}}(?:requires?|upgrade|need) .{{0,20}}torch.{{0,24}}\d\.\d",
            unless=r"==|but you have",
        ),
        optional="warning",
    ),
    error(
        "pack-older-than-comfyui",
        "A node pack does not fit this version of ComfyUI",
        "One of the two was updated without the other, and the pack's code now fails.",
        (
            update,
            "Choose its nightly version if the latest is not enough, and update ComfyUI too. "
            "Until it is mended, disable the pack.",
        ),
        vague(
            "got an unexpected keyword argument",
            line=rf"argument '(?:{_NEW_ARGUMENTS})'",
            unless=r"sageattn\w*\(",
        ),
        layer("from 'comfy", line=r"cannot import name .{1,80} from 'comfy(?:_extras|_api)?[.']"),
        layer("module 'comfy", line=r"module 'comfy(?:\.\w+)*' has no attribute"),
        layer(
            "no module named 'comfy",
            line=r"'comfy(?:_extras|_api)?\.",
            unless="not a package",
            near="custom_nodes",
        ),
        layer("object has no attribute", line=r"'(?:gguf)?modelpatcher\w*' object"),
        layer(
            "() ",
            line=rf"(?:{_REPLACED})\w*\(\) "
            r"(?:got an unexpected|got multiple|takes (?:from )?\d|missing \d)",
        ),
        # ComfyUI called a function that a pack had put in the place of its own.
        layer(
            "typeerror: ",
            line=r"\(\) (?:got an unexpected|takes (?:from )?\d|missing \d)",
            frames=r"/comfy/[\w/]+\.py in \S+\Z",
            near="custom_nodes|<locals>",
        ),
        optional="warning",
    ),
    error(
        "bitsandbytes-too-old",
        "An old bitsandbytes asks for a part of Triton that is gone",
        "Every pack that imports it fails, often through diffusers. Triton itself is fine.",
        run_pip("install --upgrade --no-deps bitsandbytes"),
        certain("no module named 'triton.ops"),
        optional="warning",
    ),
    error(
        "fp8-fast-unsupported",
        "The loader's fp8 fast mode needs an RTX 40 series card or later",
        "The job stops. Triton and compiling play no part in it.",
        'On the model loader, choose the fp8 mode without "fast" in its name. '
        "Start ComfyUI without `--fast`.",
        certain("_scaled_mm is only supported on"),
        likely("_scaled_mm", line=r"not (?:supported|implemented)|only support", unless=r"\bmps\b"),
        likely("cublas_status_not_supported", near=r"_scaled_mm\("),
    ),
    error(
        "triton-kernel-failed",
        "Triton could not build or run a kernel",
        "Whatever asked for that kernel fails. It is usually fast attention or compiled code.",
        (without_sage, without_compile),
        layer(
            "passmanager::run failed", "triton.compiler.errors.", "triton error [", "compilationerror: at "
        ),
        layer("triton", line=rf"{RAISED}.{{0,200}}(?<![/\w'-])triton(?![/\w'-])", unless="warn"),
        layer("error", line=RAISED, frames=r"-packages/triton/.*\Z"),
        follows=("compile-failed", "sage-call-failed"),
    ),
)
