"""The compile caches, and the libraries that Triton loads from them."""

from ..builds import install_triton, numbers
from ..machine import Machine
from ..messages import Message, join, say
from ..records import LIKELY, VAGUE, Fault, Sign
from ..shell import export, run, shell_of

_CACHE = r"[/'\"]\.triton\b|torchinductor|triton[_/]+cache|inductor[_/]+cache|/tmp/triton[_/-]"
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
_VC_RUNTIME = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


def _move_cache(machine: Machine) -> Message:
    lead = say("fix.move-cache")
    names = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
    if machine.system == "windows":
        commands = (f"setx {name} C:\\cache\\{folder}" for name, folder in names.items())
        return join("\n", [join(" ", [lead, run(machine, *commands)]), say("fix.new-window")])
    return join(
        " ", [lead, export(" ".join(f'{name}="$HOME/.cache/{last}"' for name, last in names.items()))]
    )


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
    if machine.system in ("linux", "macos"):
        return _move_cache(machine)
    key = "HKLM\\SYSTEM\\CurrentControlSet\\Control\\FileSystem"
    command = f"reg add {key} /v LongPathsEnabled /t REG_DWORD /d 1 /f"
    return run(Machine(system="windows", shell=machine.shell), command, lead="run.long-paths")


def _triton_dll(machine: Machine) -> Message:
    if machine.system == "linux":
        return install_triton(machine)
    return say("fix.triton-dll", address=_VC_RUNTIME, clear_cache=_clear_cache(machine))


FAULTS = (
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
            Sign("dll load failed", frames=r"/triton/.*\Z", strength=LIKELY),
            Sign("while importing spirv_utils"),
            Sign("failed to load newly compiled"),
            Sign("libtriton", line=r"entry point|invalid elf|file too short|could not find module"),
            Sign("while importing triton:"),
            Sign("no module named 'triton._c", unless="is not a package", strength=LIKELY),
            Sign("static tls block", line="libtriton"),
        ),
        follows=("compile-cache-corrupt", "cache-not-writable", "driver-too-old"),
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
            *(
                Sign(words, line=_CACHE, strength=LIKELY)
                for words in (
                    "permission denied",
                    "read-only file system",
                    "access is denied",
                    "quota exceeded",
                )
            ),
            Sign("cannot open output file", line=r"cuda_utils|__triton_launcher|torchinductor"),
            Sign("could not be opened", line=r"ptxas fatal.{0,20}output file"),
            Sign("application control policy has blocked", line=rf"{_CACHE}|cuda_utils|__triton_launcher"),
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
            Sign("unknown key: '", line=r"key: '(?:cubin|hsaco|ptx|llir|ttg?ir)'", strength=LIKELY),
            Sign("py_ssize_t_clean macro must be defined", near="triton|inductor"),
            Sign(
                "undefined symbol: cu", line=rf"(?:{_CACHE}).*symbol: cu(?:launchkernel|modulegetfunction)\b"
            ),
            Sign("conflicts with this version of python", near=r"cuda_utils|__triton_launcher|triton/"),
            Sign("triton cache error", severity="warning"),
            Sign("cache unable to load", line=r"(?:fx graph|aotautograd) cache", severity="warning"),
            Sign("[winerror 145]", line=_CACHE),
            Sign("[errno 116]", line=_CACHE),
            Sign(
                "filenotfounderror",
                frames=r"triton/(?:runtime/cache|compiler/compiler)\.py in \S+\Z",
                strength=VAGUE,
            ),
            Sign("could not get source code", near=_CACHE, strength=VAGUE),
            Sign("cannot contain null bytes", near=_CACHE),
            Sign("has no attribute", line=r"module '(?:__triton_launcher|cuda_utils)' has no"),
            Sign("eoferror", frames=_CACHE_FRAMES),
            *(
                Sign(words, near="inductor", strength=VAGUE)
                for words in ("source code not available", "should be defined in a python file")
            ),
            Sign("corrupted compilation artifact", strength=LIKELY),
            *(
                Sign(words, near=r"triton/(?:runtime/cache|compiler/compiler)\.py", strength=VAGUE)
                for words in ("jsondecodeerror", "unpicklingerror")
            ),
            Sign("cubin file saved by tritonbundler not found"),
            Sign("failed to import ", line=_CACHE, near=r"\nsyntaxerror|null bytes", strength=VAGUE),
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
            Sign(
                "tmp.pid_",
                near=r"(?:errno 2|winerror 3)\].{0,60}\s'?[a-z]:/.{0,400}tmp\.pid_",
                strength=LIKELY,
            ),
            Sign("_fused_", line=r"(?:errno 2|winerror 3)\].{0,60}'[a-z]:/.*_fused_\w{45}", strength=LIKELY),
            Sign(
                "_fused",
                line=r"(?:errno 2|winerror 3)\].{0,60}'[a-z]:/.*torchinductor.*triton_\w{3}_fused",
                strength=LIKELY,
            ),
            Sign("[errno 2]", line=r"'[a-z]:/", frames=r"triton/runtime/cache\.py in put\Z", strength=LIKELY),
            Sign("[errno 36]", line=r"triton_\w{3}_fused"),
            Sign("os error 206"),
            Sign("path too long", near=_CACHE),
        ),
    ),
)
