"""The compile caches, and the libraries that Triton loads from them."""

from ..advice import by_machine, saying
from ..builds import install_triton, numbers
from ..machine import Machine
from ..messages import Message, join, say
from ..records import certain, error, likely, vague
from ..shell import CONTROL, export, run, shell_of

_CACHE = r"[/'\"]\.triton\b|torchinductor|triton[_/]+cache|inductor[_/]+cache|/tmp/triton[_/-]"
_BUILT = rf"{_CACHE}|cuda_utils|__triton_launcher"
_CACHE_FRAMES = (
    r"triton/(?:runtime/(?:cache|build)|knobs)\.py|_inductor/(?:codecache|cache|remote_cache)\.py"
    r"|_inductor/runtime/(?:cache_dir_utils|autotune_cache|runtime_utils|triton_bundler)\.py"
    r"|_inductor/triton_bundler|_inductor/utils\.py in cache_dir|_dynamo/(?:package|pgo)\.py"
)
_READER_FRAMES = rf"{_CACHE_FRAMES}|triton/compiler/compiler\.py|_inductor/runtime/compile_tasks"
_REFUSED = ("[errno ", "[winerror ", "permissionerror", "no space left")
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
_LONG_PATH = r"['\"][a-z]:(?:/{1,4}(?!/)|[^'\"/]){246}"
_NO_PATH = r"(?:errno 2|winerror 3)\].{0,60}"
_UNLOADED = r"not found|undefined symbol|cannot open shared|invalid elf|file too short|could not find module"
_TRITON_BINARIES = ("libtriton", "cuda_utils", "__triton_launcher", "hip_utils", "spirv_utils", "triton:")


def _move_cache(machine: Machine) -> Message:
    lead = say("fix.move-cache")
    names = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
    if machine.system == "windows":
        commands = (f"setx {name} C:\\cache\\{folder}" for name, folder in names.items())
        return join("\n", [join(" ", [lead, run(machine, *commands)]), say("fix.new-window")])
    assignments = (f'{name}="$HOME/.cache/{last}"' for name, last in names.items())
    return join(" ", [lead, export(" ".join(assignments))])


def _clear_cache(machine: Machine) -> Message:
    commands = {
        "cmd": 'rmdir /s /q "%USERPROFILE%\\.triton\\cache" "%TEMP%\\torchinductor_%USERNAME%"',
        "powershell": 'Remove-Item -Recurse -Force "$HOME\\.triton\\cache", "$env:TEMP\\torchinductor_*"',
        "posix": 'rm -rf ~/.triton/cache "${TMPDIR:-/tmp}/torchinductor_$(id -un)"',
    }
    text = say("fix.clear-cache", delete=run(machine, commands[shell_of(machine)]))
    if machine.system == "windows" and numbers(machine.torch) < (2, 7):
        return join(" ", [text, say("fix.winerror-183")])
    return text


def _long_paths(machine: Machine) -> Message:
    command = rf"reg add {CONTROL}\FileSystem /v LongPathsEnabled /t REG_DWORD /d 1 /f"
    return run(Machine(system="windows", shell=machine.shell), command, lead="run.long-paths")


FAULTS = (
    error(
        "triton-dll-load",
        "One of Triton's own libraries does not load",
        "Triton is installed but cannot start, so torch.compile and SageAttention's Triton kernels fail.",
        by_machine(saying("fix.triton-dll", clear_cache=_clear_cache), linux=install_triton),
        *(certain(f"while importing {name}") for name in _TRITON_BINARIES),
        certain("libtriton", line=rf"{_UNLOADED}|static tls block|entry point|winerror|error loading"),
        likely("cuda_utils", "__triton_launcher", line=r"undefined symbol|glibc(?:xx)?_[\d.]+' not found"),
        likely("dll load failed", frames=r"/triton/.*\Z"),
        certain("failed to load newly compiled"),
        likely("no module named 'triton._c", unless="is not a package"),
        follows=("compile-cache-corrupt", "cache-not-writable", "driver-too-old"),
        optional="warning",
    ),
    error(
        "cache-not-writable",
        "The folder for compiled code cannot be used",
        "It is read-only, full, locked or not allowed to hold programs, so nothing can be compiled.",
        _move_cache,
        likely(*_REFUSED, line=rf"^(?=.*(?:{_UNWRITABLE})).*(?:{_CACHE})"),
        likely(*_REFUSED, line=_UNWRITABLE, frames=_CACHE_FRAMES),
        likely(*_REFUSED, line=rf"(?:inductorerror|' raised): \w+: \[(?:{_UNWRITABLE})"),
        certain("no space left on device", near=r"cppcompileerror|ptxas|cuda_utils|backend='inductor'"),
        likely("error: [", frames=r"_inductor/\S+ in \w*cache_dir\Z"),
        certain("failed to map segment", "application control policy has blocked", line=_BUILT),
        certain("is mounted with noexec", "could not create or locate cache dir"),
        certain("fail to create path", frames="cpp_builder"),
        certain("getpwuid(): uid not found", frames=r"_inductor|_dynamo"),
        certain("no usable temporary directory found", near=r"inductor|triton|_dynamo"),
        likely(
            "permission denied", "read-only file system", "access is denied", "quota exceeded", line=_CACHE
        ),
        certain("cannot open output file", line=r"cuda_utils|__triton_launcher|torchinductor"),
        certain("could not be opened", line=r"ptxas fatal.{0,20}output file"),
        follows=("c-compiler-missing", "cuda-toolkit-unusable", "path-too-long"),
    ),
    error(
        "compile-cache-corrupt",
        "A file in the compile cache is damaged",
        "A crash, a full disk or two processes at once left it so. The error returns after every restart.",
        _clear_cache,
        certain(*_BAD_LIBRARY, "[winerror 183]", "[errno 39]", "[winerror 145]", "[errno 116]", line=_CACHE),
        certain(*_BAD_LIBRARY, "[winerror 183]", "eoferror", frames=_CACHE_FRAMES),
        certain("error: ", line=_UNREADABLE, frames=_READER_FRAMES),
        certain("error: ", line=rf"(?:inductorerror:|' raised:) (?:{_UNREADABLE})"),
        certain("' raised:", near=rf"'inductor' raised:\s*[\w.]{{0,20}}(?:{_UNREADABLE})"),
        certain("codec can't decode", frames=r"triton/(?:runtime/cache|compiler/compiler)\.py in \w+\Z"),
        certain("bytes object is corrupted, checksum does not match"),
        certain("inductor.runtime.compile_tasks.", line="has no attribute"),
        vague("cannot open shared object file", line=rf"(?:{_CACHE})\S*\.so: cannot"),
        vague("filenotfounderror", line=_CACHE),
        vague("no such file or directory: '", line=_CACHE, unless="cannot open"),
        likely("device or resource busy", "[winerror 193]", line=_CACHE),
        vague("syntaxerror", near=rf"file \"[^\"]*(?:{_CACHE})[^\"]*\", line \d+\n"),
        likely("keyerror: '", line=r"'(?:cubin|hsaco)'", frames=_READER_FRAMES),
        likely("unknown key: '", line=r"key: '(?:cubin|hsaco|ptx|llir|ttg?ir)'"),
        certain("py_ssize_t_clean macro must be defined", near="triton|inductor"),
        certain(
            "undefined symbol: cu", line=rf"(?:{_CACHE}).*symbol: cu(?:launchkernel|modulegetfunction)\b"
        ),
        certain("conflicts with this version of python", near=r"cuda_utils|__triton_launcher|triton/"),
        certain("triton cache error", severity="warning"),
        certain("cache unable to load", line=r"(?:fx graph|aotautograd) cache", severity="warning"),
        vague("filenotfounderror", frames=r"triton/(?:runtime/cache|compiler/compiler)\.py in \S+\Z"),
        vague("could not get source code", near=_CACHE),
        certain("cannot contain null bytes", near=_CACHE),
        certain("has no attribute", line=r"module '(?:__triton_launcher|cuda_utils)' has no"),
        vague("source code not available", "should be defined in a python file", near="inductor"),
        likely("corrupted compilation artifact"),
        vague("jsondecodeerror", "unpicklingerror", near=r"triton/(?:runtime/cache|compiler/compiler)\.py"),
        certain("cubin file saved by tritonbundler not found"),
        vague("failed to import ", line=_CACHE, near=r"\nsyntaxerror|null bytes"),
        follows=("path-too-long", "cache-not-writable", "c-compiler-missing", "cxx-compiler-missing"),
    ),
    error(
        "path-too-long",
        "A path is longer than the system allows",
        "Compiled kernels have long names, and Windows stops at 260 characters. It reports a missing file.",
        by_machine(_long_paths, linux=_move_cache, macos=_move_cache),
        certain("[winerror 206]", "os error 206", "filename or extension is too long"),
        certain("file name too long", "path too long", near=_CACHE),
        certain("does not have windows long path support"),
        certain("[errno 2]", "[winerror 3]", "[winerror 2]", "c1083", "lnk1104", line=_LONG_PATH),
        # People shorten a path before they post it. Only the longest of Triton's names end like these.
        likely("tmp.pid_", near=rf"{_NO_PATH}\s'?[a-z]:/.{{0,400}}tmp\.pid_"),
        likely(
            "_fused", line=rf"{_NO_PATH}'[a-z]:/.*(?:_fused_\w{{45}}|torchinductor.*triton_\w{{3}}_fused)"
        ),
        likely("[errno 2]", line=r"'[a-z]:/", frames=r"triton/runtime/cache\.py in put\Z"),
        certain("[errno 36]", line=r"triton_\w{3}_fused"),
    ),
)
