"""torch.compile and Triton at work: their caches, their limits and their fit with each other."""

from ..builds import WITHOUT_SAGE, install_triton, numbers
from ..machine import Machine
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import run, shell_of

_CACHE = r"[/'\"]\.triton\b|torchinductor|triton[_/]+cache|inductor[_/]+cache"
_CACHE_FRAMES = (
    r"triton/(?:runtime/(?:cache|build)|knobs)\.py|_inductor/(?:codecache|cache|remote_cache)\.py"
    r"|_inductor/runtime/(?:cache_dir_utils|autotune_cache|runtime_utils|triton_bundler)\.py"
    r"|_inductor/triton_bundler|_inductor/utils\.py in cache_dir|_dynamo/(?:package|pgo)\.py"
)
_READER_FRAMES = rf"{_CACHE_FRAMES}|triton/compiler/compiler\.py|_inductor/runtime/compile_tasks"
_UNWRITABLE = (
    r"errno (?:13|17|20|28|30|122|1)\]|winerror (?:5|19|32|112|267)\]|permissionerror|notadirectoryerror"
    r"|permission denied|read-only file system|no space left|quota exceeded"
)
_UNREADABLE = (
    r"jsondecodeerror|unpicklingerror|eoferror|ran out of input|pickle data was truncated"
    r"|cannot contain null bytes|stale file handle"
)
_BAD_LIBRARY = (
    "file too short",
    "invalid elf header",
    "cannot read file data",
    "stale file handle",
    "does not define module export function",
)
_TRITON_NAMES = (
    r"(?:'|\b)(?:compiledkernel|kernelmetadata|jitfunction|attrsdescriptor|astsource|cudaoptions|gputarget"
    r"|autotuner|cudadriver|cudautils|cudalauncher)\b"
)
_NOT_TRACING = r"observed exception|making fake tensor call|out ?of ?memory|cuda error"
_NO_COMPILE = "remove the compile node from the workflow"
_VC_RUNTIME = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


def _move_cache(machine: Machine) -> str:
    lead = "Give the compile caches a short folder that you can write to, on a disk with free space."
    names = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
    if machine.system == "windows":
        commands = (f"setx {name} C:\\cache\\{folder}" for name, folder in names.items())
        return f"{lead} {run(machine, *commands)}\nThen start ComfyUI in a new window."
    values = " ".join(f'{name}="$HOME/.cache/{folder}"' for name, folder in names.items())
    return f"{lead} Start ComfyUI from a terminal in which you first ran:\n    export {values}"


def _clear_cache(machine: Machine) -> str:
    commands = {
        "cmd": 'rmdir /s /q "%USERPROFILE%\\.triton\\cache" "%TEMP%\\torchinductor_%USERNAME%"',
        "powershell": 'Remove-Item -Recurse -Force "$HOME\\.triton\\cache", "$env:TEMP\\torchinductor_*"',
        "posix": 'rm -rf ~/.triton/cache "${TMPDIR:-/tmp}/torchinductor_$(id -un)"',
    }
    text = (
        f"Delete the compile caches; they are rebuilt. {run(machine, commands[shell_of(machine)])}\n"
        "If TRITON_CACHE_DIR or TORCHINDUCTOR_CACHE_DIR is set, empty that folder instead."
    )
    if machine.system == "windows" and numbers(machine.torch) < (2, 7):
        text += " If WinError 183 comes back, update torch: old versions cannot replace a cached file."
    return text


def _long_paths(machine: Machine) -> str:
    if machine.system in ("linux", "macos"):
        return _move_cache(machine)
    key = "HKLM\\SYSTEM\\CurrentControlSet\\Control\\FileSystem"
    command = f"reg add {key} /v LongPathsEnabled /t REG_DWORD /d 1 /f"
    lead = "Turn on long paths, then restart Windows. As an administrator, run"
    return run(Machine(system="windows", shell=machine.shell), command, lead=lead)


def _triton_dll(machine: Machine) -> str:
    if machine.system == "linux":
        return install_triton(machine)
    return (
        f"If the error names libtriton, install {_VC_RUNTIME}, then copy msvcp140.dll, vcruntime140.dll and "
        "vcruntime140_1.dll from `C:\\Windows\\System32` over those beside python.exe (for a venv, the "
        "Python that it was made from).\nOtherwise the file was built by another Python. "
        f"{_clear_cache(machine)}"
    )


def _fp8(machine: Machine) -> str:
    if machine.system == "windows" and machine.gpu_vendor != "amd" and numbers(machine.torch) >= (2, 9):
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
            Sign("py_ssize_t_clean macro must be defined", near="triton"),
            Sign("requires triton==", line=r"torch \S+ requires.{0,250}but you have", severity="warning"),
        ),
        optional="warning",
    ),
    Fault(
        "triton-dll-load",
        "error",
        "One of Triton's own libraries does not load",
        "Triton is installed but cannot start, so torch.compile and SageAttention's Triton kernels fail.",
        _triton_dll,
        (
            *(
                Sign(f"while importing {name}")
                for name in ("libtriton", "cuda_utils", "__triton_launcher", "hip_utils")
            ),
            Sign("libtriton", line=r"not found|undefined symbol|cannot open shared|winerror|error loading"),
            Sign("cuda_utils", line=r"undefined symbol|glibc(?:xx)?_[\d.]+' not found", strength=LIKELY),
            Sign(
                "__triton_launcher", line=r"undefined symbol|glibc(?:xx)?_[\d.]+' not found", strength=LIKELY
            ),
        ),
        optional="warning",
    ),
    Fault(
        "cache-not-writable",
        "error",
        "The folder for compiled code cannot be used",
        "It is read-only, full, locked or not allowed to hold programs, so nothing can be compiled.",
        _move_cache,
        (
            *(
                sign
                for words in ("[errno ", "[winerror ", "permissionerror", "no space left")
                for sign in (
                    Sign(words, line=rf"^(?=.*(?:{_UNWRITABLE})).*(?:{_CACHE})", strength=LIKELY),
                    Sign(words, line=_UNWRITABLE, frames=_CACHE_FRAMES, strength=LIKELY),
                    Sign(
                        words, line=rf"(?:inductorerror|' raised): \w+: \[(?:{_UNWRITABLE})", strength=LIKELY
                    ),
                )
            ),
            Sign("no space left on device", near=r"cppcompileerror|ptxas|cuda_utils|backend='inductor'"),
            Sign("error: [", frames=r"_inductor/\S+ in \w*cache_dir\Z", strength=LIKELY),
            Sign("failed to map segment from shared object", line=rf"{_CACHE}|cuda_utils|__triton_launcher"),
            Sign("is mounted with noexec"),
            Sign("could not create or locate cache dir"),
            Sign("fail to create path", frames="cpp_builder"),
            Sign("getpwuid(): uid not found", frames=r"_inductor|_dynamo"),
            Sign("no usable temporary directory found", near=r"inductor|triton|_dynamo"),
        ),
        follows=("c-compiler-missing", "cuda-toolkit-unusable", "path-too-long"),
    ),
    Fault(
        "compile-cache-corrupt",
        "error",
        "A file in the compile cache is damaged",
        "A crash, a full disk or two processes at once left it so. The error returns after every restart.",
        _clear_cache,
        (
            *(Sign(words, line=_CACHE) for words in _BAD_LIBRARY),
            *(Sign(words, frames=_CACHE_FRAMES) for words in _BAD_LIBRARY),
            Sign("error: ", line=_UNREADABLE, frames=_READER_FRAMES),
            Sign("error: ", line=rf"(?:inductorerror:|' raised:) (?:{_UNREADABLE})"),
            Sign("' raised:", near=rf"'inductor' raised:\s*[\w.]{{0,20}}(?:{_UNREADABLE})"),
            Sign("codec can't decode", frames=r"triton/(?:runtime/cache|compiler/compiler)\.py in \w+\Z"),
            Sign("[winerror 183]", line=_CACHE),
            Sign("[winerror 183]", frames=_CACHE_FRAMES),
            Sign("[errno 39]", line=_CACHE),
            Sign("bytes object is corrupted, checksum does not match"),
            Sign("inductor.runtime.compile_tasks.", line="has no attribute"),
            Sign("cannot open shared object file", line=rf"(?:{_CACHE})\S*\.so: cannot", strength=VAGUE),
            Sign("filenotfounderror", line=_CACHE, strength=VAGUE),
            Sign("no such file or directory: '", line=_CACHE, unless="cannot open", strength=VAGUE),
            Sign("device or resource busy", line=_CACHE, strength=LIKELY),
            Sign("[winerror 193]", line=_CACHE, strength=LIKELY),
            Sign("syntaxerror", near=rf"file \"[^\"]*(?:{_CACHE})[^\"]*\", line \d+\n", strength=VAGUE),
            Sign("keyerror: '", line=r"'(?:cubin|hsaco)'", frames=_READER_FRAMES, strength=LIKELY),
        ),
        follows=("path-too-long", "cache-not-writable", "c-compiler-missing", "cxx-compiler-missing"),
    ),
    Fault(
        "path-too-long",
        "error",
        "A path is longer than the system allows",
        "Compiled kernels have long names, and Windows stops at 260 characters. It reports a missing file.",
        _long_paths,
        (
            Sign("[winerror 206]"),
            Sign("filename or extension is too long"),
            Sign("file name too long", near=_CACHE),
            Sign("does not have windows long path support"),
            *(
                Sign(words, line=r"['\"][a-z]:(?:/{1,4}(?!/)|[^'\"/]){246}")
                for words in ("[errno 2]", "[winerror 3]", "[winerror 2]", "c1083", "lnk1104")
            ),
            # People shorten a path before they post it. Only the longest of Triton's names end like these.
            Sign("tmp.pid_", line=r"(?:errno 2|winerror 3)\].{0,60}'[a-z]:/", strength=LIKELY),
            Sign("_fused_", line=r"(?:errno 2|winerror 3)\].{0,60}'[a-z]:/.*_fused_\w{45}", strength=LIKELY),
        ),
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
        ),
    ),
    Fault(
        "gpu-too-old",
        "error",
        "This GPU is too old for the kernel that was asked for",
        "Triton needs compute capability 7.0, and 8.0 (RTX 30 series) for bf16 and most fast kernels.",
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
