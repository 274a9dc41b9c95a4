"""torch.compile and Triton at work: their limits and their fit with each other."""

from ..builds import WITHOUT_SAGE, install_triton, numbers, sm
from ..machine import Machine
from ..records import LIKELY, VAGUE, Fault, Sign
from ._shared import RAISED, absent

_TRITON_NAMES = (
    r"(?:'|\b)(?:compiledkernel|kernelmetadata|jitfunction|attrsdescriptor|astsource|cudaoptions|gputarget"
    r"|autotuner|cudadriver|cudautils|cudalauncher)\b"
)
_TRITON_GLUE = (
    r"torch/(?:_inductor/runtime/(?:hints|triton_(?:heuristics|compat|helpers)|static_\w+_launcher)"
    r"|utils/_triton|_higher_order_ops/triton_kernel_wrap)\.py in \S+\Z"
)
_NOT_TRACING = r"observed exception|making fake tensor call|out ?of ?memory|cuda error"
# Dynamo gives the same reasons for an error and for a graph break that it only logs.
_BREAKS = (
    "developer debug context",
    "compile-graph-break-site",
    "torch.* op returned non-tensor",
    "attempted to call function marked as skipped",
    "attempted to inline function marked as skipped",
    "`torch.compiler.disable()`d function",
    "dynamic control flow is not supported",
    "failed to trace builtin operator",
    "graph break under genericcontextwrappingvariable",
)
_ONLY_A_BREAK = (
    r"observed exception|fake tensor|graph break (?:in user code|from)|__graph_breaks|warning: dynamo"
    r"|encountered (?:a )?graph break|graph break reason"
)
_NO_COMPILE = "remove the compile node from the workflow"


def _fp8(machine: Machine) -> str:
    emulated = machine.system == "windows" and machine.gpu_vendor != "amd" and not 0 < sm(machine) < 80
    if emulated and numbers(machine.torch) >= (2, 9):
        return f"Triton for Windows serves fp8 on this GPU from 3.5.0.post21. {install_triton(machine)}"
    return (
        "In the model loader, choose fp8_e5m2 weights (or a GGUF or fp16 file) in place of fp8_e4m3fn. "
        f"To keep these weights, {_NO_COMPILE}."
    )


FAULTS = (
    Fault(
        "triton-missing",
        "error",
        "Triton is not installed in the Python that runs ComfyUI",
        "torch.compile on a GPU and SageAttention need it. Everything else works without it.",
        install_triton,
        (
            Sign("no module named 'triton'", unless="is not a package"),
            Sign("cannot find a working triton installation"),
            Sign("exc.tritonmissing"),
            Sign("no package metadata was found for triton"),
            Sign("no matching distribution found for triton"),
            Sign("satisfies the requirement triton"),
            Sign("requires triton", line=r"(?:error|exception)\b.{0,200}requires triton(?![=<>~-])"),
            Sign("triton is not installed", line=r"error|exception"),
            Sign("name 'triton' is not defined"),
            Sign("a matching triton is not available", severity="info"),
            Sign("triton not found; flop counting", severity="info"),
            *absent("triton(?:-windows)?"),
            Sign("no module named triton", line=r"named triton(?![\w.])"),
            Sign("tritonmissing:"),
            Sign("unable to find installation candidates for triton"),
            Sign("distribution `triton", line="can't be installed"),
            Sign(
                "'nonetype' object has no attribute '",
                line=r"'(?:cdiv|jit|autotune)'",
                near="triton",
                strength=VAGUE,
            ),
        ),
        optional="info",
    ),
    Fault(
        "triton-torch-mismatch",
        "error",
        "This Triton does not fit this torch",
        "Each torch works with one series of Triton. With another, torch.compile fails on a missing name.",
        install_triton,
        (
            Sign("from 'triton", line="cannot import name"),
            Sign("no module named 'triton.", unless=r"'triton\.ops"),
            Sign("no module named 'triton.ops", strength=LIKELY),
            Sign("module 'triton", line="has no attribute"),
            Sign("has no attribute", line=rf"{_TRITON_NAMES}' (?:object )?has no attribute"),
            Sign("typeerror", line=rf"{_TRITON_NAMES}\.\w+\(\) (?:got|takes|missing)"),
            Sign("must be called with a dataclass type or instance", near=r"inductor|attrsdescriptor"),
            Sign("signature keys must be string"),
            Sign(
                "unexpected keyword argument", frames=r"triton_heuristics\.py in \w*(?:compile|launcher)\w*\Z"
            ),
            Sign("typeerror: function takes exactly", frames=r"triton_heuristics|triton/backends/"),
            Sign("requires triton==", line=r"torch \S+ requires.{0,250}but you have", severity="warning"),
            *(
                Sign(words, frames=_TRITON_GLUE, strength=VAGUE)
                for words in ("attributeerror: ", "typeerror: ", "cannot import name", "keyerror: 'c")
            ),
            Sign("launcher() ", line=r"launcher\(\) (?:got|takes|missing)", near="inductor|triton"),
            Sign(
                "compile() got an unexpected keyword", line=r"'(?:signature|cc|device|constants|num_warps)'"
            ),
            Sign(
                "has no attribute '",
                line=r"'(?:cluster_dims|num_ctas|launch_(?:enter|exit)_hook|c_wrapper|divisible_by_\d+)'",
            ),
            Sign("jitcallable", line=r"\(\) (?:got|takes|missing)|has no attribute", strength=LIKELY),
            Sign("cannot set attribute 'src' directly", strength=LIKELY),
            Sign("libdevice is not defined"),
            Sign("depends on triton==", line=r"torch \S+ depends", near="conflict"),
        ),
        follows=("xformers-mismatch", "compile-cache-corrupt", "triton-missing", "triton-dll-load"),
        optional="warning",
    ),
    Fault(
        "fp8-unsupported-arch",
        "error",
        "fp8 (e4m3) cannot be compiled for this GPU",
        "Triton's fp8 e4m3 needs an RTX 40 series or later. The same weights work without compiling.",
        _fp8,
        (
            Sign("fp8e", line=r"fp8e\w+'? (?:data type )?(?:is )?not supported|unsupported .{0,20}fp8e"),
            Sign("e4m3", line=r"only supported on|requires \.target|not supported on|unsupported conversion"),
            Sign("e5m2", line=r"requires \.target"),
            Sign("_scaled_mm is only supported on"),
            # Triton before 3.2 shows only the line that it stopped at: the first cast of an fp8 weight.
            Sign(
                "compilationerror: at ",
                near=r"tl\.float8e4nv|'\*fp8e4nv'|= tmp\d+\.to\(tl\.b?float\d+\)\s+\^\s+set torch",
                strength=VAGUE,
            ),
            *(
                Sign(
                    words,
                    line=rf"(?:error|exception|!!!).{{0,120}}\b{words}\w* .{{0,60}}"
                    r"(?:only supported|requires?|not supported).{0,60}(?:capability|\bsm_?\d|arch)",
                )
                for words in ("fp8", "float8")
            ),
            Sign("does not support fp8", line=rf"{RAISED}.{{0,60}}(?:gpu|device|hardware)"),
            Sign("supported fp8 dtypes are"),
        ),
    ),
    Fault(
        "gpu-too-old",
        "error",
        "This GPU is too old for the kernel that was asked for",
        "bf16 needs compute capability 8.0 (RTX 30 series). Triton after 3.2 does not officially serve "
        "older cards, and no Triton serves those below 7.0.",
        f"Set the model's precision to fp16. If the error stays, {_NO_COMPILE}. {WITHOUT_SAGE}",
        (
            Sign("too old to be supported by the triton"),
            Sign("gputoooldfortriton"),
            Sign("triton only supports devices of cuda capability"),
            Sign("requires .target sm_", unless=r"e4m3|e5m2"),
            Sign("is not defined for option 'gpu-name'", line=r"'sm_(?:[3-6]\d|7[02])'"),
            Sign("does not support bfloat16 compilation natively", severity="warning"),
            Sign("current cuda device does not support bfloat16"),
            Sign("bf16 is not supported", near=r"inductor|triton"),
            Sign(
                "passmanager::run failed",
                near=r"cuda:[67]\d\b|capability=[67]\d\b|rtx 20[6-8]0|gtx 1|tesla t4",
            ),
            Sign("unsupported conversion from", line="bf16", unless=r"f8e|e4m3", strength=LIKELY),
            # Without int8 tensor cores, Triton takes SageAttention's int8 operands for floating point.
            Sign("floating-point", line=r"'(?:tt\.fp_to_fp|arith\.extf)' op.{0,200}xi8\b"),
            Sign("'tt.fp_to_fp' op operand #0 must be", unless="but got", strength=VAGUE),
            Sign("passmanager::run failed", near=r"'sm_[67]\d'|\bv100|\bp40\b|\bp100|quadro rtx|turing"),
            Sign("unsupported conversion from f16 to f16"),
            Sign("bfloat16 is only supported on", line=r"gpus|capability|ampere"),
            Sign("bf16 is only supported on", line=r"gpus|capability|ampere|a100", unless="^ {2,}bf16"),
            Sign("expected is_sm80", line="to be true"),
            Sign("cublas_status_not_supported", line="cuda_r_16bf", near=r"rtx 20[6-8]0|gtx |tesla [ptv]"),
            Sign(
                "cannot select: intrinsic %llvm.nvvm.shfl", strength=VAGUE, unless_near="recognized processor"
            ),
        ),
    ),
    Fault(
        "shared-memory-exceeded",
        "error",
        "A kernel needs more on-chip shared memory than this GPU has",
        "This is not VRAM: a smaller picture or model does not help.",
        "On the compile node, set the mode to default, not max-autotune. If the kernel is an attention "
        "kernel, choose another one, or sdpa.",
        (
            Sign("out of resource", line=r"out of resource:|hardware limit"),
            Sign("errors.outofresources"),
            Sign("uses too much shared data"),
            Sign("hardware limit", line=r"required: ?\d+"),
            Sign("outofresources: "),
            Sign(
                "shared memory",
                line=rf"{RAISED}.{{0,200}}(?:exceeds?|too much|not enough).{{0,40}}shared memory",
                unless=r"shm|dataloader",
            ),
            Sign("local memory (", line=r"\) exceeds limit"),
        ),
    ),
    Fault(
        "cudagraphs-conflict",
        "error",
        "CUDA graphs do not work with this allocator or this model",
        "The compile modes reduce-overhead and max-autotune, and the cudagraphs back end, fail in ComfyUI.",
        "On the compile node, choose the back end inductor and the mode default (or "
        "max-autotune-no-cudagraphs).",
        (
            Sign("cudamallocasync does not yet support", line=r"pool|checkpoint|capture|sharei"),
            Sign("output of cudagraphs that has been overwritten"),
            Sign("when stream is capturing"),
            Sign("due to a previous error during capture"),
            Sign("cudaerrorstreamcapture"),
            Sign("backend='cudagraphs' raised", strength=VAGUE),
            Sign("in the cudagraph pool", strength=LIKELY),
            Sign("static input data pointer changed"),
            Sign("offset increment outside graph capture"),
            Sign("already recording to mempool_id"),
            Sign("during cuda graph capture", line="error"),
            Sign("cuda graphs must be captured on a non-default stream"),
            Sign("these storage data ptrs are not allocated in pool"),
            Sign("assertionerror", frames=r"cudagraph_trees\.py in \w+\Z", strength=LIKELY),
            Sign("uncaptured free of a captured allocation", strength=LIKELY),
            Sign("skipping cudagraphs due to", severity="info"),
            Sign("hiperrorstreamcapture"),
            Sign("cuda_error_stream_capture"),
            Sign("depend on a capturing blocking stream"),
            Sign("captures_underway", line="assert|error"),
            Sign("curr_block->next == nullptr"),
            Sign("cudagraph.cpp", line="assert failed"),
            Sign(
                "graph capture",
                line=rf"{RAISED}.{{0,200}}(?:during|while) (?:a )?(?:cuda ?|hip )?graph capture",
            ),
            Sign(
                "error: ",
                frames=r"torch/(?:_inductor/cudagraph_\w+|cuda/graphs)\.py in \w+\Z",
                unless="out of memory",
                strength=VAGUE,
            ),
        ),
        follows=("vram-exhausted", "triton-missing", "recompile-limit"),
    ),
    Fault(
        "recompile-limit",
        "warning",
        "torch.compile gave up after recompiling too often",
        "New sizes or prompts each needed new code. Past the limit the model runs uncompiled, or stops if "
        "fullgraph is on.",
        "On the compile node, turn dynamic on and fullgraph off. If it has a cache size limit, raise it to "
        "128.",
        (
            Sign("hit config.", line=r"(?:cache_size|recompile)_limit"),
            *(
                Sign(words, severity="error")
                for words in (
                    "recompile_limit reached",
                    "cache_size_limit reached",
                    "exc.failonrecompilelimithit",
                    "exc.failoncachelimithit",
                    "recompilelimitexceeded",
                    "cachelimitexceeded",
                    "recompile limit exceeded",
                )
            ),
            Sign("limithit: ", line=r"failon(?:recompile|cache)limithit", severity="error"),
            Sign("hard failure due to fullgraph=true", severity="error"),
            Sign("exceeding the recompile_limit"),
            Sign("hit recompil", line=r"dynamo.*limit"),
        ),
    ),
    Fault(
        "dynamo-unsupported",
        "error",
        "torch.compile cannot trace this code",
        "The model, a patch or a weight format does something that Dynamo cannot follow. It works "
        "uncompiled.",
        "On the compile node, turn fullgraph off, and turn disable_dynamic_vram on if it is there. If the "
        "error stays, replace the node with AccelGuard Compile, which leaves such parts uncompiled.",
        (
            *(
                Sign(words, unless=_NOT_TRACING, strength=LIKELY)
                for words in (
                    "_dynamo.exc.unsupported",
                    "internaltorchdynamoerror",
                    "_dynamo.exc.usererror",
                    "uncapturedhigherorderoperror",
                    "guardondatadependentsymnode",
                    "datadependentoutputexception",
                    "dynamicoutputshapeexception",
                    "unsupportedoperatorexception",
                    "unsupportedfaketensorexception",
                    "constraintviolationerror",
                    "cannot access data pointer of tensor (e.g. faketensor",
                    "please convert all tensors to faketensors",
                    "there was no fake impl registered",
                    "guard failed on the same frame it was created",
                )
            ),
            Sign("dynamo does not know how to trace", unless="warning|builtin", strength=VAGUE),
            Sign(
                "unsupported: ",
                line=r"^unsupported: ",
                near=r"from user code|torchdynamo_verbose",
                strength=VAGUE,
            ),
            Sign("from user code:", frames=r"_dynamo/exc\.py in unimplemented\w*\Z", strength=VAGUE),
            Sign("variable' object has no attribute", near="from user code", strength=VAGUE),
            Sign(
                "explanation: ",
                line=r"explanation: (?:detected data-dependent|dynamo (?:does not|cannot|developers))",
                near="from user code",
                strength=VAGUE,
            ),
            Sign("dynamo is not supported on python"),
            Sign("not yet supported for torch.compile"),
            Sign("torch.compile is not supported on python"),
            *(
                Sign(words, unless=_NOT_TRACING, strength=VAGUE)
                for words in (
                    "could not guard on data-dependent expression",
                    "could not extract specialized integer from data-dependent",
                    "on tensor with symbolic sizes/strides",
                    "to symbolically trace a dynamo-optimized function",
                    "resumeprologuetracingerror",
                    "missingoperatorwithoutdecomp",
                )
            ),
            *(
                Sign(words, near=r"from user code|torchruntimeerror|backendcompilerfailed", strength=VAGUE)
                for words in (
                    "is not supported for tensor subclasses",
                    "but its data is not allocated yet",
                    "multiple dispatch failed",
                    "inference tensors do not track version counter",
                    "cannot set version_counter for inference tensor",
                    "cannot access data pointer of tensor",
                )
            ),
            *(Sign(words, strength=VAGUE, unless_near=_ONLY_A_BREAK) for words in _BREAKS),
            # Dynamo's own code gave way, and not an operator that it ran on fake tensors.
            *(
                Sign(
                    words,
                    frames=r"torch/_dynamo/(?:variables/\w+|guards|symbolic_convert"
                    r"|side_effects|source)\.py in \w+\Z",
                    near=r"from user code|torchdynamo_verbose",
                    strength=VAGUE,
                )
                for words in ("assertionerror", "notimplementederror")
            ),
        ),
        follows=(
            "recompile-limit",
            "vram-exhausted",
            "ram-exhausted",
            "gpu-context-lost",
            "triton-torch-mismatch",
        ),
    ),
)
