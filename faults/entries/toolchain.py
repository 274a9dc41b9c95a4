"""The compilers, headers and tools that Triton and Inductor build with."""

from ..builds import install_torch, install_triton, numbers, sm, triton_for
from ..machine import Machine
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import run, set_variable

_NO_TRITON = "No Triton kernel can be built, so torch.compile and SageAttention's Triton kernels fail."
_ABSENT = r"no such file|not found|c1083|lnk1104|lnk1181|cannot (?:open|find)"
_TRITON_BUILD = r"cuda_utils|hip_utils|__triton_launcher|triton/+(?:runtime|backends)|\bmain\.c\b"
_INDUCTOR_BUILD = r"cppcompileerror|c\+\+ compile error|cpp_prefix|cpp_builder|torchinductor"
_C_HEADERS = r"\b(?:std\w+|io|corecrt|windows|basetsd|assert|limits|vcruntime|dlfcn)\.h"
_FAILED = "returned non-zero exit status"
_BUILD_FAILED = rf"{_FAILED}|failed to compile\. cc_cmd"
_NO_PROGRAM = r"filenotfounderror|winerror (?:2|193)\]|errno [28]\]"
_BUILD_TOOLS = (
    'Install "Desktop development with C++" from https://aka.ms/vs/17/release/vs_BuildTools.exe, then start '
    'ComfyUI from the "x64 Native Tools Command Prompt" in the Start menu.'
)


def _apt(machine: Machine, packages: str) -> str:
    return run(machine, f"sudo apt install {packages}", lead="On Ubuntu or Debian, run")


def _headers(machine: Machine) -> str:
    version = ".".join(map(str, numbers(machine.python_version)[:2]))
    if machine.system in ("linux", "macos"):
        if machine.python_kind == "conda" or machine.system == "macos":
            return "Reinstall this Python: its `include` folder, with Python.h, is missing."
        return _apt(machine, f"python{version or 3}-dev")
    if machine.python_kind in ("venv", "desktop", "conda", "system"):
        return (
            f"Repair or reinstall the Python {version} that this one was made from, so that it has its "
            "`include` and `libs` folders. Then restart ComfyUI."
        ).replace("  ", " ")
    folder = machine.python.rpartition("\\")[0] or "python_embeded"
    wanted = f"Python {version}" if version else "your version of Python"
    text = (
        f"Download the include_libs zip for {wanted} from "
        "https://github.com/woct0rdho/triton-windows/releases/v3.0.0-windows.post1 and copy its `include` "
        f"and `libs` folders into `{folder}`. Leave the `Lib` folder as it is. Then restart ComfyUI."
    )
    return text if machine.system else f"{text}\nOn Linux, install the package python3-dev instead."


def _c_compiler(machine: Machine) -> str:
    if machine.system == "linux":
        return _apt(machine, "build-essential") + "\nIf the variable CC is set, it must name a real program."
    return (
        "Today's Triton for Windows brings its own compiler, unless the variable CC names another: remove CC "
        f'under "Edit environment variables" in the Start menu. {install_triton(machine)}'
    )


def _cxx_compiler(machine: Machine) -> str:
    if machine.system == "macos":
        return run(machine, "xcode-select --install", lead="Run")
    if machine.system == "linux":
        return _apt(machine, "g++") + "\nIf the variable CXX is set, it must name a real program."
    return (
        _BUILD_TOOLS if machine.system else f"On Linux, install the package g++. On Windows: {_BUILD_TOOLS}"
    )


def _libcuda(machine: Machine) -> str:
    folder = "/usr/lib/wsl/lib" if machine.wsl else "/usr/lib/x86_64-linux-gnu"
    text = set_variable(machine, "TRITON_LIBCUDA_PATH", folder)
    if machine.wsl:
        return text
    return (
        f"{text}\nThat folder must hold the NVIDIA driver's libcuda.so and libcuda.so.1; on NixOS it is "
        "/run/opengl-driver/lib. A container gets them when it is started with `--gpus all`."
    )


def _own_tools(machine: Machine) -> str:
    return (
        "Let Triton use the CUDA tools that come with it: remove the variable TRITON_PTXAS_PATH if it is "
        f"set, and reinstall Triton. {install_triton(machine)}"
    )


def _newer_ptxas(machine: Machine) -> str:
    if machine.triton and numbers(machine.triton)[:2] < numbers(triton_for(machine.torch)):
        return install_triton(machine)
    path = "/usr/local/cuda/bin/ptxas"
    if machine.system == "windows":
        path = '"C:\\Program Files\\NVIDIA GPU Computing Toolkit\\CUDA\\v13.0\\bin\\ptxas.exe"'
    if not (0,) < numbers(machine.triton or triton_for(machine.torch)) < (3, 5):
        return (
            "Install the CUDA 13.0 toolkit from https://developer.nvidia.com/cuda-toolkit-archive and point "
            f"Triton at its ptxas. {set_variable(machine, _ptxas_variable(machine), path)}"
        )
    # Triton before 3.5 refuses a ptxas of CUDA 13.
    return f"Update torch, which brings a Triton with a newer ptxas. {install_torch(machine)}"


def _ptxas_variable(machine: Machine) -> str:
    separate = sm(machine) >= 100 and numbers(machine.triton or triton_for(machine.torch)) >= (3, 6)
    return "TRITON_PTXAS_BLACKWELL_PATH" if separate else "TRITON_PTXAS_PATH"


FAULTS = (
    Fault(
        "python-headers-missing",
        "error",
        "This Python lacks the include and libs folders that Triton builds with",
        f"{_NO_TRITON} Often the error shows only the compiler's command.",
        _headers,
        (
            Sign("python.h", line=_ABSENT),
            Sign("pyconfig.h", line=_ABSENT),
            Sign(".lib", line=r"lnk1(?:104|181).{0,200}python3\d*t?\.lib"),
            Sign("library 'python3", line="not found"),
            Sign("cannot find -lpython"),
            Sign("undefined symbol '", line=r"tcc: error: undefined symbol '(?:__imp_)?_?py"),
            Sign("lnk2019", line=r"__imp__?py", near=_TRITON_BUILD),
            Sign("failed to find python libs", strength=LIKELY, severity="warning"),
            Sign("failed to find python libs", near=_BUILD_FAILED, strength=LIKELY, severity="error"),
            Sign("failed to compile. cc_cmd", line="python_embed", strength=VAGUE),
            Sign("tcc.exe", line=rf"{_FAILED} (?:1|4294967295)\b|command '?\[", strength=LIKELY),
            Sign(_FAILED, line=r"(?:cuda_utils|hip_utils|__triton_launcher|/main)\.c'", strength=VAGUE),
        ),
        follows=(
            "c-compiler-missing",
            "cuda-toolkit-unusable",
            "libcuda-missing",
            "cache-not-writable",
            "path-too-long",
        ),
    ),
    Fault(
        "c-compiler-missing",
        "error",
        "Triton has no working C compiler",
        _NO_TRITON,
        _c_compiler,
        (
            Sign("failed to find c compiler"),
            Sign("filenotfounderror", line=_NO_PROGRAM, frames=r"triton/\w+/build\.py in _build\Z"),
            Sign("[winerror", line=r"winerror (?:2|5|193)\]", frames=r"triton/\w+/build\.py in _build\Z"),
            Sign("permission denied", frames=r"triton/\w+/build\.py in _build\Z", unless=r"/tmp|cache"),
            Sign("no such file or directory: '", line=r"[-'/](?:gcc|cc|clang)(?:-\d+)?'", near="triton"),
            Sign("'cc1'", line="cannot execute|error trying to exec"),
            *(
                Sign(words, line=rf"{_C_HEADERS}\W?(?::| file)? (?:{_ABSENT})", near=_TRITON_BUILD)
                for words in ("fatal error", "include file")
            ),
            Sign(": error c2", line=_TRITON_BUILD, strength=LIKELY),
            Sign("fatal error lnk", near=_TRITON_BUILD, unless=r"python3|cuda\.lib", strength=LIKELY),
            Sign("fatal error c1034", near=_TRITON_BUILD),
            *(
                Sign(
                    f"failed to find {tool}",
                    near=rf"cl\.exe.{{0,1400}}{_FAILED}",
                    strength=LIKELY,
                    severity="error",
                )
                for tool in ("msvc", "windows sdk")
            ),
            Sign("lnk1104", line=r"(?:kernel32|libcmt|uuid|msvcrt|ucrt)\.lib", near=_TRITON_BUILD),
            Sign("cannot find crt", near=_TRITON_BUILD),
            Sign("failed to find msvc", strength=VAGUE, severity="warning"),
            Sign("failed to find windows sdk", strength=VAGUE, severity="warning"),
        ),
        follows=("python-headers-missing", "cuda-toolkit-unusable"),
    ),
    Fault(
        "cxx-compiler-missing",
        "error",
        "torch.compile has no working C++ compiler",
        "Inductor cannot build the parts of a model that run on the CPU, so torch.compile fails.",
        _cxx_compiler,
        (
            Sign("invalidcxxcompiler"),
            Sign("no working c++ compiler found"),
            Sign("failed to find c++ compiler"),
            Sign("compiler: ", line=r"compiler: .{1,300} is not found"),
            Sign("'cc1plus'", line="cannot execute|error trying to exec"),
            Sign("'where', 'cl'", line=_FAILED),
            Sign("error checking compiler version for", severity="warning", strength=LIKELY),
            Sign("filenotfounderror", frames=r"cpp_builder\.py in \w*(?:compiler|_cl|clang|gcc)\w*\Z"),
            Sign("no such file or directory: '", line=r"[-'/](?:g|c|clang)\+\+(?:-\d+)?'"),
            Sign("omp.h", line=_ABSENT),
            Sign("c1083", line=r"\b(?:algorithm|crtdbg|cstddef|cstdint|cmath|corecrt|atomic|yvals\w*)\b"),
            Sign("c1083", near=_INDUCTOR_BUILD, unless=r"python\.h|cuda\.h|\.c\(", strength=VAGUE),
            Sign("c1034", near=_INDUCTOR_BUILD),
            Sign("c++ compile error", near=r"command:\s+\S*\bcl(?:\.exe)? /", strength=VAGUE),
            Sign("'cl' is not recognized"),
            Sign("failed to find cl.exe"),
            Sign("lnk1104", line=r"\.lib", near=r"cppcompileerror|compile error", unless="python3"),
            Sign("unrecognized command", line=r"-std=(?:c|gnu)\+\+", near=_INDUCTOR_BUILD),
        ),
        follows=("python-headers-missing", "path-too-long", "c-compiler-missing"),
    ),
    Fault(
        "compiler-locale-decode",
        "error",
        "torch.compile cannot read the compiler's translated messages",
        "torch.compile stops at the first text that is not in the encoding it expects.",
        'Open Visual Studio Installer, choose Modify, then "Language packs". Tick English, untick the others '
        "and restart ComfyUI. If the error names a codec such as gbk or cp932, also run this, then start "
        "ComfyUI in a new window:\n    setx PYTHONUTF8 1",
        (
            Sign(
                "codec can't decode",
                frames=r"torch/_inductor/|cpp_builder|cpp_extension|triton/(?:windows_utils|runtime/build)",
                unless=r"pickle",
            ),
            Sign("codec can't decode", line=r"inductorerror|backendcompilerfailed"),
            Sign("codec can't decode", near=r"backend='inductor' raised:\s*unicodedecodeerror|_is_msvc_cl"),
            Sign("msvc with english language pack"),
        ),
    ),
    Fault(
        "libcuda-missing",
        "error",
        "Triton cannot find the NVIDIA driver's library, libcuda",
        _NO_TRITON,
        _libcuda,
        (
            Sign(" -lcuda", line=r"(?:cannot find|unable to find library|\bld: .{0,60}) -lcuda\b"),
            Sign("libcuda.so", line=r"cannot f(?:ou|i)nd"),
            Sign(
                "libcuda.so",
                line=r"cannot open shared|not found|failed to open",
                near="triton|inductor|cuda_utils",
            ),
            Sign("error: libcuda.so", line="cannot open shared", strength=LIKELY),
            Sign("/sbin/ldconfig", line=rf"no such file|{_FAILED}|permission denied"),
            Sign("assertionerror", frames=r"in libcuda_dirs\Z"),
        ),
    ),
    Fault(
        "cuda-toolkit-unusable",
        "error",
        "The CUDA tools that Triton builds with are missing or unusable",
        _NO_TRITON,
        _own_tools,
        (
            *(Sign(f"cannot find {tool}") for tool in ("ptxas", "cuobjdump", "nvdisasm")),
            Sign(
                "ptxas",
                line=r"(?:no such file or directory|permission denied|exec format error): '[^']*ptxas",
            ),
            Sign("ptxas", line=r"ptxas(?:\.exe)?'?(?: is not recognized|: (?:command )?not found)"),
            Sign("[winerror", frames=r"in (?:get_ptxas_version|_path_to_binary|path_to_ptxas)\Z"),
            Sign("cuda.h", line=rf"\bcuda\.h'?:? (?:{_ABSENT})|c1083.{{0,120}}\bcuda\.h"),
            Sign("cuda.lib", line=_ABSENT),
            Sign("library 'cuda' not found"),
            Sign("library 'nvcuda' not found"),
            Sign(
                "libdevice",
                line=r"libdevice\.10\.bc.{0,40}(?:not found|not exist)|no such file.{0,300}libdevice",
            ),
            Sign("triton only support cuda"),
            Sign("failed to find cuda.", strength=LIKELY, severity="warning"),
            Sign("failed to find cuda.", near=_BUILD_FAILED, strength=LIKELY, severity="error"),
            Sign("cannot find cuda_home"),
            Sign("cuda_home environment variable is not set"),
            Sign("mismatches the version that was used to compile"),
            Sign("unsupported gpu architecture 'compute_"),
            Sign("nvcc", line=r"(?:no such file or directory|permission denied): '[^']*nvcc(?:\.exe)?'"),
        ),
    ),
    Fault(
        "ptxas-too-old",
        "error",
        "Triton's assembler, ptxas, is too old for this GPU or this code",
        _NO_TRITON,
        _newer_ptxas,
        (
            Sign("is not defined for option 'gpu-name'", unless=r"'sm_(?:[3-6]\d|7[02])'"),
            Sign("unsupported .version"),
            Sign("does not support .target"),
            Sign("requires ptx isa"),
            Sign("is not a recognized processor", line=r"'sm_(?:9|1\d)\d", strength=LIKELY),
            Sign("computecapability not supported", strength=LIKELY, near=r"sm_?1[02]\d|cuda:1[02]\d|rtx 50"),
        ),
    ),
    Fault(
        "ptxas-failed",
        "error",
        "Triton's assembler, ptxas, failed without a usable reason",
        f"{_NO_TRITON} The code 4294967295 is only -1. Known causes are a ptxas that is too old for the code "
        "or the GPU, and bf16 on a GPU before the RTX 30 series.",
        lambda machine: (
            "This GPU has no bf16, which is the likely cause. Set the model's precision to fp16."
            if 0 < sm(machine) < 80
            else _own_tools(machine)
        ),
        (
            Sign("failed with error code", line="ptxas", strength=LIKELY),
            Sign(_FAILED, line=r"ptxas(?:-blackwell)?(?:\.exe)?[ '\"]", strength=LIKELY),
            Sign("died with <signals", line="ptxas", strength=LIKELY),
            Sign("ptxaserror", strength=LIKELY),
            Sign("internal triton ptx codegen error", strength=LIKELY),
            Sign("ptxas fatal", strength=LIKELY),
            Sign("to confirm that this is a bug in", line="ptxas", strength=LIKELY),
            Sign("raised sigsegv", line="ptxas", strength=LIKELY),
        ),
        follows=(
            "ptxas-too-old",
            "gpu-too-old",
            "fp8-unsupported-arch",
            "cuda-toolkit-unusable",
            "cache-not-writable",
            "shared-memory-exceeded",
        ),
    ),
)
