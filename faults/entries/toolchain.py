"""The compilers and headers that Triton and Inductor build with."""

from ..advice import Advice, by_machine, saying
from ..builds import HEADERS_PAGE, headers_zip, install_triton, numbers
from ..machine import Machine
from ..messages import Message, join, say
from ..records import certain, error, likely, vague
from ..shell import run
from ._shared import BAD_BUILD, BUILD_FAILED, FAILED, NO_TRITON, NOT_FOUND, TRITON_BUILD

_INDUCTOR_BUILD = r"cppcompileerror|c\+\+ compile error|cpp_prefix|cpp_builder|torchinductor"
_C_HEADERS = r"\b(?:std\w+|io|corecrt|windows|basetsd|assert|limits|vcruntime|dlfcn)\.h"
_SOURCE = r"(?:cuda_utils|hip_utils|__triton_launcher)\.c'"
_BACK_END = "triton/+(?:backends|third_party|common)"
_NO_MSVC = ("failed to find msvc", "failed to find windows sdk")
_NO_PROGRAM = r"filenotfounderror|winerror (?:2|193)\]|errno [28]\]"
# Left to itself, Inductor looks for one of these by its bare name, or, in torch 2.0, for several.
_UNUSUAL = r"(?!(?:g\+\+|clang\+\+|cl|icp?x|icx-cl)(?:\.exe)?[ ',)])[\w/\\\"~.][^'\n]{0,300}?"
_NAMED_BY_CXX = (
    rf"variable CXX names|\(tried {_UNUSUAL}\)|cxx: \((?:None, )?'{_UNUSUAL}',?\)"
    rf"|\bCompiler: {_UNUSUAL} is not found"
)
_BUILD_TOOLS = say("fix.build-tools")


def _apt(machine: Machine, packages: str) -> Message:
    return run(machine, f"sudo apt install {packages}", lead="run.on-debian")


def _unset(variable: str) -> Advice:
    return by_machine(
        say("fix.unset", variable=variable), windows=say("fix.unset-windows", variable=variable)
    )


def _compiler_on_linux(package: str, variable: str) -> Advice:
    return lambda machine: join("\n", [_apt(machine, package), say("fix.variable-if-set", variable=variable)])


def _headers(machine: Machine) -> Message:
    version = ".".join(map(str, numbers(machine.python_version)[:2]))
    if machine.system in ("linux", "macos"):
        if machine.python_kind == "conda" or machine.system == "macos":
            return say("fix.headers-reinstall")
        return _apt(machine, f"python{version or 3}-dev")
    if machine.python_kind in ("venv", "desktop", "conda", "system"):
        return say("fix.headers-repair", python=f"Python {version}".strip())
    folder = machine.python.rpartition("\\")[0] or "python_embeded"
    wanted = f"Python {version}" if version else say("python.your-version")
    text = say("fix.headers-zip", python=wanted, address=headers_zip(version) or HEADERS_PAGE, folder=folder)
    return text if machine.system else say("fix.headers-on-linux", zip=text)


FAULTS = (
    error(
        "python-headers-missing",
        "This Python lacks the include and libs folders that Triton builds with",
        f"{NO_TRITON} Often the error shows only the compiler's command.",
        _headers,
        certain("python.h", "pyconfig.h", "frameobject.h", line=NOT_FOUND),
        certain(".lib", line=r"(?:lnk1(?:104|181)|(?:cannot|could not) open).{0,200}python3\d*t?\.lib"),
        certain("library 'python3", line="not found"),
        certain("cannot find -lpython", "unable to find library -lpython"),
        certain("undefined symbol '", line=r"tcc: error: undefined symbol '(?:__imp_)?_?py"),
        certain("lnk2019", line=r"__imp__?py", near=TRITON_BUILD),
        likely("failed to find python libs", severity="warning"),
        likely("failed to find python libs", near=BUILD_FAILED, severity="error"),
        likely("tcc.exe", line=rf"{FAILED} (?:1|4294967295)\b|command '?\["),
        certain("undefined reference to", line=r"to .(?:__imp_)?_?py[a-z]*_", near=TRITON_BUILD),
        likely("error: ", frames=r"triton/windows_utils\.py in find_python\Z"),
        # The command is often too long for its start and its end to be seen together, or is cut short.
        vague(FAILED, line=rf"{_SOURCE}|/main\.c'|{_BACK_END}/[\w/.]*(?:include|lib)'"),
        vague("command '[", line=rf"{_SOURCE}|/main\.c'.*{_BACK_END}"),
        vague("failed to compile. cc_cmd"),
        follows=(*BAD_BUILD, "path-too-long", "path-unreadable"),
    ),
    error(
        "c-compiler-missing",
        "Triton has no working C compiler",
        NO_TRITON,
        by_machine(
            saying("fix.c-compiler-windows", install_triton=install_triton),
            linux=_compiler_on_linux("build-essential", "CC"),
        ),
        certain("failed to find c compiler"),
        certain("filenotfounderror", line=_NO_PROGRAM, frames=r"triton/\w+/build\.py in _build\Z"),
        certain("[winerror", line=r"winerror (?:2|5|193)\]", frames=r"triton/\w+/build\.py in _build\Z"),
        certain("permission denied", frames=r"triton/\w+/build\.py in _build\Z", unless=r"/tmp|cache"),
        certain("no such file or directory: '", line=r"[-'/](?:gcc|cc|clang)(?:-\d+)?'", near="triton"),
        # Ports to Windows look for MSVC there, and then use the nothing that they found.
        certain("local variable 'cl_path'"),
        certain("'cc1'", line="cannot execute|error trying to exec"),
        certain(
            "fatal error",
            "include file",
            line=rf"{_C_HEADERS}\W?(?::| file)? (?:{NOT_FOUND})",
            near=TRITON_BUILD,
        ),
        likely(": error c2", line=TRITON_BUILD),
        likely("fatal error lnk", near=TRITON_BUILD, unless=r"python3|cuda\.lib"),
        certain("fatal error c1034", "cannot find crt", near=TRITON_BUILD),
        certain("lnk1104", line=r"(?:kernel32|libcmt|uuid|msvcrt|ucrt)\.lib", near=TRITON_BUILD),
        likely(*_NO_MSVC, near=rf"cl\.exe.{{0,1400}}{FAILED}", severity="error"),
        vague(*_NO_MSVC, severity="warning"),
        likely("[winerror", line=r"winerror (?:2|193)\]", near=r"cc_cmd"),
        certain("cc_cmd: [", line=r"cc_cmd: \['[^']*;'"),
        likely("error: ", frames=r"triton/windows_utils\.py in \w*(?:msvc|winsdk)\w*\Z", unless="codec"),
        certain(
            "c compiler", line=r"(?:no|find a|find any) (?:working |suitable )?c compiler", near="triton"
        ),
        likely(
            "only allowed in c99",
            "cannot execute '",
            "cannot find 'ld'",
            "error d80",
            "cannot find -lgcc",
            near=TRITON_BUILD,
        ),
        likely("unrecognized command", line=r"cc\S*: error", near=TRITON_BUILD, unless=r"\+\+"),
        certain("c1083", line=_C_HEADERS, near=TRITON_BUILD, unless=r"\.cpp|cpp_prefix|torch/+include"),
        certain("crt", line=r"cannot open crt\w+\.o", near=TRITON_BUILD),
        likely(FAILED, line=rf"\.c'.*{FAILED} 12[67]\b", near=TRITON_BUILD),
        # clang breaks its line between "fatal error:" and the header's name.
        certain("' file not found", line=rf"^\s*'{_C_HEADERS}' file", near=TRITON_BUILD),
        follows=("python-headers-missing", "cuda-toolkit-unusable"),
        special=(("variable CC names", _unset("CC")),),
    ),
    error(
        "cxx-compiler-missing",
        "torch.compile has no working C++ compiler",
        "Inductor cannot build the parts of a model that run on the CPU, so torch.compile fails.",
        by_machine(
            _BUILD_TOOLS,
            linux=_compiler_on_linux("g++", "CXX"),
            macos=lambda machine: run(machine, "xcode-select --install", lead="run.plain"),
            unknown=say("fix.cxx-any-system", build_tools=_BUILD_TOOLS),
        ),
        certain("invalidcxxcompiler", "no working c++ compiler found", "failed to find c++ compiler"),
        certain("compiler: ", line=r"compiler: .{1,300} is not found"),
        certain("'cc1plus'", line="cannot execute|error trying to exec"),
        certain("'where', 'cl'", line=FAILED),
        likely("error checking compiler version for", unless="codec can", severity="warning"),
        certain("filenotfounderror", frames=r"cpp_builder\.py in \w*(?:compiler|_cl|clang|gcc)\w*\Z"),
        certain("no such file or directory: '", line=r"[-'/](?:g|c|clang)\+\+(?:-\d+)?'"),
        certain("omp.h", line=NOT_FOUND),
        certain("c1083", line=r"\b(?:algorithm|crtdbg|cstddef|cstdint|cmath|corecrt|atomic|yvals\w*)\b"),
        vague("c1083", near=_INDUCTOR_BUILD, unless=r"python\.h|cuda\.h|\.c\("),
        certain("c1034", "invalid active developer path", near=_INDUCTOR_BUILD),
        vague("c++ compile error", near=r"command:\s+\S*\bcl(?:\.exe)? /"),
        certain("'cl' is not recognized", "failed to find cl.exe", "cannot find compiler 'cl.exe'"),
        certain("lnk1104", line=r"\.lib", near=r"cppcompileerror|compile error", unless="python3"),
        certain("unrecognized command", line=r"-std=(?:c|gnu)\+\+", near=_INDUCTOR_BUILD),
        certain("failed to run ", line=r"failed to run \S*(?:\+\+|\bcl)\S* -v"),
        certain(
            "'cl'", line=r"^\s*'cl' \W{4}|'cl' (?:no se rec|n'est pas rec)|no such file or directory: 'cl'"
        ),
        certain(
            "cl.exe",
            line=r"cl\.exe\W{0,2} (?:is |was )?not (?:found|recog|in path)",
            near=r"inductor|torch\.compile",
        ),
        certain("cannot find -l", line=r"-l(?:stdc\+\+|g?omp)", near=_INDUCTOR_BUILD),
        certain(
            "fatal error",
            line=r"error: '?(?:algorithm|atomic|c[a-z]{3,6}|std\w+\.h|crtdbg\.h)'?(?::| file) no",
            near=_INDUCTOR_BUILD,
            unless=r"\.c:",
        ),
        likely("[winerror 2]", frames=r"_inductor/(?:cpp_builder|cpu_vec_isa)\.py in \w+\Z"),
        certain("only support msvc-like cli"),
        certain("['which', '", line=rf"\+\+'\]' {FAILED}"),
        certain(
            "++: ", line=r"\b(?:g|c|clang)\+\+: (?:command )?not found", near=rf"{_INDUCTOR_BUILD}|torch"
        ),
        follows=("python-headers-missing", "path-too-long", "c-compiler-missing"),
        special=((_NAMED_BY_CXX, _unset("CXX")),),
    ),
    error(
        "path-unreadable",
        "Triton's compiler cannot read the name of this folder",
        f"Its path has letters that are not in this Windows' own language. {NO_TRITON}",
        "Move ComfyUI to a folder whose whole path has only English letters and digits.",
        # tcc.exe looks for this file beside itself, through the system's code page.
        certain("include file 'tccdefs.h' not found"),
    ),
    error(
        "compiler-locale-decode",
        "torch.compile cannot read the compiler's translated messages",
        "torch.compile stops at the first text that is not in the encoding it expects.",
        'Open Visual Studio Installer, choose Modify, then "Language packs". Tick English, untick the others '
        "and restart ComfyUI. If the error names a codec such as gbk or cp932, also run this, then start "
        "ComfyUI in a new window:\n    setx PYTHONUTF8 1",
        certain(
            "codec can't decode",
            frames=r"torch/_inductor/|cpp_builder|cpp_extension|triton/(?:windows_utils|runtime/build)",
            unless=r"pickle",
        ),
        certain("codec can't decode", line=r"inductorerror|backendcompilerfailed"),
        certain("codec can't decode", near=r"backend='inductor' raised:\s*unicodedecodeerror|_is_msvc_cl"),
        certain("msvc with english language pack"),
        likely(
            "codec can't decode",
            near=r"cpp_builder\.py|subprocess_decode_args|cppcompileerror|torchdynamo_verbose",
        ),
        likely("codec can't encode", frames=r"(?:torch/_inductor|triton/runtime)/.*\Z"),
        certain("codec can't decode", line="checking compiler version", severity="warning"),
    ),
)
