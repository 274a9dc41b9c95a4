"""What torch.compile cannot trace, keep or replay."""

from ..packs import without_compile
from ..records import certain, error, likely, vague, warning
from ._shared import NO_MEMORY, RAISED, SHIELD, status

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
_LIMIT_RAISED = r"(?:recompile|cache|cache_size)[_ ]?limit(?: reached|hit| ?exceeded)"
_RARE_ERRORS = ("argsmismatcherror", "stepunsupported", "unsafescriptobject", "infinitegenerator")
_ONLY_A_BREAK = (
    r"observed exception|fake tensor|graph break (?:in user code|from)|__graph_breaks|warning: dynamo"
    r"|encountered (?:a )?graph break|graph break reason"
)

FAULTS = (
    error(
        "cudagraphs-conflict",
        "CUDA graphs do not work with this allocator or this model",
        "The compile modes reduce-overhead and max-autotune, and the cudagraphs back end, fail in ComfyUI.",
        "On the compile node, choose the back end inductor and the mode default (or "
        "max-autotune-no-cudagraphs).",
        certain("cudamallocasync does not yet support", line=r"pool|checkpoint|capture|sharei"),
        certain("output of cudagraphs that has been overwritten"),
        certain("when stream is capturing", *status("stream_capture")),
        certain("due to a previous error during capture"),
        vague("backend='cudagraphs' raised"),
        likely("in the cudagraph pool", "uncaptured free of a captured allocation"),
        certain("static input data pointer changed"),
        certain("offset increment outside graph capture"),
        certain("already recording to mempool_id"),
        certain("cuda graphs must be captured on a non-default stream"),
        certain("these storage data ptrs are not allocated in pool"),
        likely("assertionerror", frames=r"cudagraph_trees\.py in \w+\Z"),
        certain("skipping cudagraphs due to", severity="info"),
        certain("depend on a capturing blocking stream"),
        certain("captures_underway", line="assert|error"),
        certain("curr_block->next == nullptr", "expected curr_block->"),
        certain("cudagraph.cpp", line="assert failed"),
        certain("during cuda graph capture", line="error"),
        certain(
            "graph capture", line=rf"{RAISED}.{{0,200}}(?:during|while) (?:a )?(?:cuda ?|hip )?graph capture"
        ),
        vague(
            "error: ",
            frames=r"torch/(?:_inductor/cudagraph_\w+|cuda/graphs)\.py in \w+\Z",
            unless="out of memory",
        ),
        certain("capturing stream has unjoined work"),
        follows=("vram-exhausted", "triton-missing", "recompile-limit"),
    ),
    warning(
        "recompile-limit",
        "torch.compile gave up after recompiling too often",
        "New sizes or prompts each needed new code. Past the limit the model runs uncompiled, or stops if "
        "fullgraph is on.",
        "On the compile node, turn dynamic on and fullgraph off. If it has a cache size limit, raise it to "
        "128.",
        certain("hit config.", line=r"(?:cache_size|recompile)_limit"),
        certain(
            "_limit reached",
            "limithit",
            "limitexceeded",
            "limit exceeded",
            line=_LIMIT_RAISED,
            severity="error",
        ),
        certain("hard failure due to fullgraph=true", severity="error"),
        certain("exceeding the recompile_limit"),
        certain("hit recompil", line=r"dynamo.*limit"),
        certain("last reason: ", line=r"_dynamo/convert_frame"),  # the limit's own warning has it,
    ),
    error(
        "dynamo-unsupported",
        "torch.compile cannot trace this code",
        "The model, a patch or a weight format does something that Dynamo cannot follow. It works "
        "uncompiled.",
        (
            "On the compile node, turn fullgraph off, and turn disable_dynamic_vram on if it is there. "
            f"{SHIELD} It leaves such parts uncompiled.",
            without_compile,
        ),
        likely(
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
            unless=_NOT_TRACING,
        ),
        vague("dynamo does not know how to trace", unless="warning|builtin"),
        likely("name '__subclass_", line="is not defined"),  # a name that Dynamo makes
        vague("unsupported: ", line=r"^unsupported: ", near=r"from user code|torchdynamo_verbose"),
        vague("from user code:", frames=r"_dynamo/exc\.py in unimplemented\w*\Z"),
        vague("variable' object has no attribute", near="from user code"),
        vague(
            "explanation: ",
            line=r"explanation: (?:detected data-dependent|dynamo (?:does not|cannot|developers))",
            near="from user code",
        ),
        certain("dynamo is not supported on python", "torch.compile is not supported on python"),
        certain("not yet supported for torch.compile"),
        vague(
            "could not guard on data-dependent expression",
            "could not extract specialized integer from data-dependent",
            "on tensor with symbolic sizes/strides",
            "to symbolically trace a dynamo-optimized function",
            "resumeprologuetracingerror",
            "missingoperatorwithoutdecomp",
            *(f"_dynamo.exc.{name}" for name in _RARE_ERRORS),
            unless=_NOT_TRACING,
        ),
        vague(
            "is not supported for tensor subclasses",
            "but its data is not allocated yet",
            "multiple dispatch failed",
            "inference tensors do not track version counter",
            "cannot set version_counter for inference tensor",
            "cannot access data pointer of tensor",
            near=r"from user code|torchruntimeerror|backendcompilerfailed",
        ),
        vague(*_BREAKS, unless_near=_ONLY_A_BREAK),
        # Dynamo's own code gave way, and not an operator that it ran on fake tensors.
        vague(
            "assertionerror",
            "notimplementederror",
            frames=r"torch/_dynamo/(?:variables/\w+|guards|symbolic_convert"
            r"|side_effects|source)\.py in \w+\Z",
            near=r"from user code|torchdynamo_verbose",
        ),
        follows=(*NO_MEMORY, "recompile-limit", "gpu-context-lost", "triton-torch-mismatch"),
    ),
)
