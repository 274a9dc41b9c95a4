"""torch.compile and Triton at work: their limits and their fit with each other."""

from ..builds import install_triton, numbers, sm
from ..machine import Machine
from ..messages import say
from ..packs import without_compile, without_sage
from ..records import certain, error, likely, vague
from ._shared import OLD_GPU, RAISED, absent, not_listed

_TRITON_NAMES = (
    r"(?:'|\b)(?:compiledkernel|kernelmetadata|jitfunction|attrsdescriptor|astsource|cudaoptions|gputarget"
    r"|autotuner|cudabackend|hipbackend|hipoptions|cudadriver|cudautils|cudalauncher)\b"
)
_BEFORE_AMPERE = (
    r"cuda:[67]\d\b|capability=[67]\d\b|'sm_[67]\d'|rtx 20[6-8]0|gtx 1|tesla t4|\bv100|\bp40\b|\bp100"
    r"|quadro rtx|turing"
)
_TRITON_GLUE = (
    r"torch/(?:_inductor/runtime/(?:hints|triton_(?:heuristics|compat|helpers)|static_\w+_launcher)"
    r"|utils/_triton|_higher_order_ops/triton_kernel_wrap)\.py in \S+\Z"
)


def _fp8(machine: Machine) -> str:
    emulated = machine.system == "windows" and machine.gpu_vendor != "amd" and not 0 < sm(machine) < 80
    if emulated and numbers(machine.torch) >= (2, 9):
        return say("fix.fp8-in-newer-triton", install_triton=install_triton(machine))
    return say("fix.other-fp8", without_compile=without_compile(machine))


FAULTS = (
    error(
        "triton-missing",
        "Triton is not installed in the Python that runs ComfyUI",
        "torch.compile on a GPU and SageAttention need it. Everything else works without it.",
        install_triton,
        certain("no module named 'triton'", unless="is not a package"),
        certain("no module named triton", line=r"named triton(?![\w.])"),
        certain("cannot find a working triton installation", "exc.tritonmissing", "tritonmissing:"),
        certain(*not_listed("triton")),
        certain("requires triton", line=r"(?:error|exception)\b.{0,200}requires triton(?![=<>~-])"),
        certain("triton is not installed", line=r"error|exception"),
        certain("name 'triton' is not defined"),
        certain("a matching triton is not available", "triton not found; flop counting", severity="info"),
        *absent("triton(?:-windows)?"),
        certain("distribution `triton", line="can't be installed"),
        vague("'nonetype' object has no attribute '", line=r"'(?:cdiv|jit|autotune)'", near="triton"),
        optional="info",
    ),
    error(
        "triton-torch-mismatch",
        "This Triton does not fit this torch",
        "Each torch works with one series of Triton. With another, torch.compile fails on a missing name.",
        install_triton,
        certain("from 'triton", line="cannot import name"),
        certain("no module named 'triton.", unless=r"'triton\.(?:ops|_c\b)"),
        certain("module 'triton", line="has no attribute"),
        certain("has no attribute", line=rf"{_TRITON_NAMES}' (?:object )?has no attribute"),
        certain("typeerror", line=rf"{_TRITON_NAMES}\.\w+\(\) (?:got|takes|missing)"),
        certain("must be called with a dataclass type or instance", near=r"inductor|attrsdescriptor"),
        certain("signature keys must be string", "libdevice is not defined"),
        certain(
            "unexpected keyword argument", frames=r"triton_heuristics\.py in \w*(?:compile|launcher)\w*\Z"
        ),
        certain("typeerror: function takes exactly", frames=r"triton_heuristics|triton/backends/"),
        certain("requires triton==", line=r"torch \S+ requires.{0,250}but you have", severity="warning"),
        vague("attributeerror: ", "typeerror: ", "cannot import name", "keyerror: 'c", frames=_TRITON_GLUE),
        certain("launcher() ", line=r"launcher\(\) (?:got|takes|missing)", near="inductor|triton"),
        certain("compile() got an unexpected keyword", line=r"'(?:signature|cc|device|constants|num_warps)'"),
        certain(
            "has no attribute '",
            line=r"'(?:cluster_dims|num_ctas|launch_(?:enter|exit)_hook|c_wrapper|divisible_by_\d+)'",
        ),
        likely("jitcallable", line=r"\(\) (?:got|takes|missing)|has no attribute"),
        likely("cannot set attribute 'src' directly"),
        certain("depends on triton==", line=r"torch \S+ depends", near="conflict"),
        likely(
            "got an unexpected keyword",
            line=r"\b(?:autotune|make_launcher|make_ttir|do_bench)\(\) got|\bdot\(\) got.*'trans_[ab]'"
            r"|\bconfig\.__init__\(\) got.*'(?:num_(?:ctas|consumer_groups|buffers_warp_spec)|maxnreg)'",
        ),
        vague("was specified but unrecognised", unless="waves_per_eu|matrix_instr|kpack"),
        likely("too old", line=rf"{RAISED}.{{0,80}}triton (?:version )?v?[\d.]+ is too old"),
        likely("keyerror: 'cls'", near="triton|inductor"),
        follows=("xformers-mismatch", "compile-cache-corrupt", "triton-missing", "triton-dll-load"),
        optional="warning",
    ),
    error(
        "fp8-unsupported-arch",
        "fp8 (e4m3) cannot be compiled for this GPU",
        "Triton's fp8 e4m3 needs an RTX 40 series or later. The same weights work without compiling.",
        _fp8,
        certain("fp8e", line=r"fp8e\w+'? (?:data type )?(?:is )?not supported|unsupported .{0,20}fp8e"),
        certain("e4m3", line=r"only supported on|requires \.target|not supported on|unsupported conversion"),
        certain("e5m2", line=r"requires \.target"),
        # Triton before 3.2 shows only the line that it stopped at: the first cast of an fp8 weight.
        vague(
            "compilationerror: at ",
            near=r"tl\.float8e4nv|'\*fp8e4nv'|= tmp\d+\.to\(tl\.b?float\d+\)\s+\^\s+set torch",
        ),
        certain(
            "fp8",
            "float8",
            line=r"(?:error|exception|!!!).{0,120}\b(?:fp8|float8)\w* .{0,60}"
            r"(?:only supported|requires?|not supported).{0,60}"
            r"(?:capability|\bsm_?\d|(?:gpu|cuda|on this) arch)",
        ),
        certain("t support fp8", line=rf"{RAISED}.{{0,60}}(?:gpu|device|hardware)"),
        certain("supported fp8 dtypes are"),
        certain("required for fp8", line="capability"),
    ),
    error(
        "gpu-too-old",
        "This GPU is too old for the kernel that was asked for",
        "bf16 needs compute capability 8.0 (RTX 30 series). Triton after 3.2 does not officially serve "
        "older cards, and no Triton serves those below 7.0.",
        ("Set the model's precision to fp16.", without_compile, without_sage),
        certain("too old to be supported by the triton", "gputoooldfortriton"),
        certain("triton only supports devices of cuda capability"),
        certain("requires .target sm_", unless=r"e4m3|e5m2"),
        certain("is not defined for option 'gpu-name'", line=r"'sm_(?:[3-6]\d|7[02])'"),
        certain("does not support bfloat16 compilation natively", severity="warning"),
        certain("current cuda device does not support bfloat16"),
        certain("bf16 is not supported", near=r"inductor|triton"),
        likely("unsupported conversion from", line="bf16", unless=r"f8e|e4m3"),
        # Without int8 tensor cores, Triton takes SageAttention's int8 operands for floating point.
        certain("floating-point", line=r"'(?:tt\.fp_to_fp|arith\.extf)' op.{0,200}xi8\b"),
        vague("'tt.fp_to_fp' op operand #0 must be", unless="but got"),
        certain("passmanager::run failed", near=_BEFORE_AMPERE),
        certain("bfloat16 is only supported on", line=r"gpus|capability|ampere"),
        certain("bf16 is only supported on", line=r"gpus|capability|ampere|a100", unless="^ {2,}bf16"),
        likely(
            "t support bf",
            line=rf"{RAISED}.{{0,60}}\b(?:gpu|device|card|hardware|setup)\b",
            unless=r"\b(?:mps|cpu|xpu)\b",
        ),
        certain("unsupported conversion from f16 to f16"),
        likely("error: 'tt.", near=r"for 'sm_[67][0-5]'"),
        certain("expected is_sm80", line="to be true"),
        certain("cublas_status_not_supported", line="cuda_r_16bf", near=OLD_GPU),
        vague(
            "cublas_status_not_supported",
            line="cuda_r_16bf",
            setup=rf"{OLD_GPU}|^(?!.*(?:cuda:|gpu 0))",
            unless_near=r"zluda|radeon|rtx [3-5]0|\b[ah]100",
        ),
        vague("cannot select: intrinsic %llvm.nvvm.shfl", unless_near="recognized processor"),
        certain("passmanager::run failed", "no kernel found to launch", setup=OLD_GPU),
        vague(
            "capability",
            line=rf"{RAISED}.{{0,120}}(?:requires?|needs?|only support\w*) .{{0,40}}"
            r"capability\D{1,16}(?:7\.[05]|8\.0)\b",
            unless=r"sage|flash|xformers|fp8|your gpu has",
        ),
    ),
    error(
        "shared-memory-exceeded",
        "A kernel needs more on-chip shared memory than this GPU has",
        "This is not VRAM: a smaller picture or model does not help.",
        "On the compile node, set the mode to default, not max-autotune. If the kernel is an attention "
        "kernel, choose another one, or sdpa.",
        certain("out of resource", line=r"out of resource:|hardware limit"),
        certain("errors.outofresources", "outofresources: ", "uses too much shared data"),
        certain("hardware limit", line=r"required: ?\d+"),
        certain(
            "shared memory",
            line=rf"{RAISED}.{{0,200}}(?:exceeds?|too much|not enough).{{0,40}}shared memory",
            unless=r"shm|dataloader",
        ),
        certain("local memory (", line=r"\) exceeds limit"),
    ),
)
