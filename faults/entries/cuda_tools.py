"""The parts of CUDA that Triton builds with."""

from ..advice import saying
from ..builds import PTXAS_VARIABLES, install_torch, install_triton, numbers, sm, triton_for
from ..machine import Machine
from ..messages import Message, say
from ..records import certain, error, likely, vague
from ..shell import set_variable
from ._shared import BUILD_FAILED, FAILED, NO_TRITON, NOT_FOUND, TRITON_BUILD, UNFIT_GPU

_NOT_RUN = r"(?:no such file or directory|permission denied|exec format error): '[^']*"
_UNKNOWN = r"(?:\.exe)?'?(?: is not recognized|: (?:command )?not found|: no such file)"
_own_tools = saying("fix.own-cuda-tools", install_triton=install_triton)


def _libcuda(machine: Machine) -> Message:
    folder = "/usr/lib/wsl/lib" if machine.wsl else "/usr/lib/x86_64-linux-gnu"
    text = set_variable(machine, "TRITON_LIBCUDA_PATH", folder)
    return text if machine.wsl else say("fix.libcuda-folder", set_variable=text)


def _newer_ptxas(machine: Machine) -> Message:
    wanted = numbers(triton_for(machine.torch))
    triton = numbers(machine.triton) if machine.triton else wanted
    if triton[:2] < wanted:
        return install_triton(machine)
    if (0,) < triton < (3, 5):  # It refuses a ptxas of CUDA 13.
        return say("fix.ptxas-with-torch", install_torch=install_torch(machine))
    usual, blackwell, on_windows = PTXAS_VARIABLES
    name, path = blackwell if sm(machine) >= 100 and triton >= (3, 6) else usual, "/usr/local/cuda/bin/ptxas"
    if machine.system == "windows":  # Its builds have one ptxas.
        name, path = on_windows, r'"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v13.0\bin\ptxas.exe"'
    return say("fix.newer-ptxas", set_variable=set_variable(machine, name, path))


FAULTS = (
    error(
        "libcuda-missing",
        "Triton cannot find the NVIDIA driver's library, libcuda",
        NO_TRITON,
        _libcuda,
        certain(" -lcuda", line=r"(?:cannot find|unable to find library|\bld: .{0,60}) -lcuda\b"),
        certain("libcuda.so", line=r"cannot f(?:ou|i)nd"),
        certain(
            "libcuda.so",
            line=r"cannot open shared|not found|failed to open|(?:unable to|could not|can't) (?:find|locate)",
            near="triton|inductor|cuda_utils",
        ),
        likely("error: libcuda.so", line="cannot open shared"),
        certain("/sbin/ldconfig", line=rf"no such file|{FAILED}|permission denied"),
        certain("assertionerror", frames=r"in libcuda_dirs\Z"),
        certain("ldconfig", line=f"{_NOT_RUN}ldconfig|ldconfig{_UNKNOWN}", near="triton"),
        certain("skipping incompatible", line=r"searching for -lcuda\b"),
        likely("error", line=r"\w+error\b", frames=r"in libcuda_dirs\Z"),
        certain("nvcuda.dll", line=r"failed to open|could not find|not found", near="triton"),
        vague('"nvcuda"', line=r"unable to (?:find|dynamically load)"),
    ),
    error(
        "cuda-toolkit-unusable",
        "The CUDA tools that Triton builds with are missing or unusable",
        NO_TRITON,
        _own_tools,
        *(certain(f"cannot find {tool}") for tool in ("ptxas", "cuobjdump", "nvdisasm")),
        certain("ptxas", "nvcc", line=rf"{_NOT_RUN}(?:ptxas|nvcc(?:\.exe)?')|ptxas{_UNKNOWN}"),
        certain("nvcc", line=f"nvcc{_UNKNOWN}", near="torch|triton"),
        certain("[winerror", frames=r"in (?:get_ptxas_version|_path_to_binary|path_to_ptxas)\Z"),
        certain("cuda.h", line=rf"\bcuda\.h'?:? (?:{NOT_FOUND})|c1083.{{0,120}}\bcuda\.h"),
        certain("cuda.lib", line=NOT_FOUND),
        certain("library 'cuda' not found", "library 'nvcuda' not found"),
        certain(
            "libdevice", line=r"libdevice\.10\.bc.{0,40}(?:not found|not exist)|no such file.{0,300}libdevice"
        ),
        certain("triton only support", line="supports? cuda"),
        likely("failed to find cuda.", severity="warning"),
        likely("failed to find cuda.", near=BUILD_FAILED, severity="error"),
        certain("cannot find cuda_home", "cuda_home environment variable is not set"),
        certain("mismatches the version that was used to compile"),
        certain("unsupported gpu architecture 'compute_"),
        likely("error: ", frames=r"triton/windows_utils\.py in \w*cuda\w*\Z", unless="codec"),
        vague(
            "error",
            line=r"\w+error\b",
            frames=r"in (?:_path_to_binary|path_to_ptxas|ptx_get_version)\Z",
            unless=FAILED,
        ),
        certain("cuda_runtime", line=rf"cuda_runtime(?:_api)?\.h'?:? (?:{NOT_FOUND})"),
        certain("nvrtc", line=r"failed to open (?:lib)?nvrtc-builtins"),
        certain("libamdhip64", line=r"cannot locate|does not point to a valid"),
        certain(
            "hip_runtime.h",
            line=rf"hip_runtime\.h'?(?::| file)? (?:{NOT_FOUND})|c1083.{{0,120}}hip_runtime",
            near=TRITON_BUILD,
        ),
        likely(FAILED, line=r"nvcc(?:\.exe)?', '(?:--version|-v)'\]"),
        likely("could not find nvcc", line="error"),
    ),
    error(
        "ptxas-too-old",
        "Triton's assembler, ptxas, is too old for this GPU or this code",
        NO_TRITON,
        _newer_ptxas,
        certain("is not defined for option 'gpu-name'", unless=r"'sm_(?:[3-6]\d|7[02])'"),
        certain("unsupported .version", "unsupported .target", "does not support .target"),
        certain("requires ptx isa"),
        likely("is not a recognized processor", line=r"'sm_(?:9|1\d)\d"),
        likely("computecapability not supported", near=r"sm_?1[02]\d|cuda:1[02]\d|rtx 50"),
        vague("computecapability not supported"),
        certain("ptxas", line=r"ptxas.{0,200}(?:unknown|unsupported) (?:target|gpu|arch)\w* .{0,20}sm_1\d\d"),
    ),
    error(
        "ptxas-failed",
        "Triton's assembler, ptxas, failed without a usable reason",
        f"{NO_TRITON} The code 4294967295 is only -1. Known causes are a ptxas that is too old for the code "
        "or the GPU, and bf16 on a GPU before the RTX 30 series.",
        lambda machine: say("fix.no-bf16") if 0 < sm(machine) < 80 else _own_tools(machine),
        likely(
            "failed with error code",
            "died with <signals",
            "to confirm that this is a bug in",
            "raised sigsegv",
            line="ptxas",
        ),
        likely(FAILED, line=r"ptxas(?:-blackwell)?(?:\.exe)?[ '\"]"),
        likely("ptxaserror", "internal triton ptx codegen error", "ptxas fatal", "ptx assembly aborted"),
        likely("ptxas", line=r"`?ptxas`? (?:failed|raised sig|crashed|died)"),
        follows=(*UNFIT_GPU, "cuda-toolkit-unusable", "cache-not-writable", "shared-memory-exceeded"),
    ),
)
