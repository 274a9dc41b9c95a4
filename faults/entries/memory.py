"""Memory that ran out."""

from ..machine import Machine
from ..messages import Message, say
from ..records import LIKELY, VAGUE, Fault, Sign
from ._shared import RAISED

_PINNING = r"in (?:block_swap|\w*pin_memory\w*|swap_blocks?\w*)\b"
_PAGE_FILE_TRANSLATED = (
    "auslagerungsdatei ist zu klein",
    "fichier de pagination est insuffisant",
    "页面文件太小",
    "分頁檔太小",
    "ページング ファイルが小さすぎる",
    "페이징 파일이 너무 작습니다",
    "подкачки слишком мал",
)


def _more_ram(machine: Machine) -> Message:
    if machine.wsl:
        return say("fix.ram-wsl")
    return say("fix.ram-windows") if machine.system == "windows" else say("fix.ram")


FAULTS = (
    Fault(
        "vram-exhausted",
        "error",
        "The GPU ran out of memory",
        "The job needs more VRAM than is free. Nothing is broken.",
        "Lower the resolution, the number of frames or the batch size, or load an fp8 or GGUF model. If it "
        "happened in the VAE, use the tiled VAE nodes. Close other programs that use the GPU.",
        (
            *(
                Sign(f"{device} out of memory", strength=LIKELY)
                for device in ("cuda", "hip", "xpu", "mps backend")
            ),
            Sign("allocation on device", strength=LIKELY),
            Sign(
                "out of memory",
                line=r"\b(?:cuda|hip)\b[a-z \]]{0,20}[ (]{0,2}\d{0,3}[ ):]{1,4}out of memory",
                strength=LIKELY,
            ),
            Sign(
                "outofmemoryerror",
                line=r"torch\.(?:cuda\.)?outofmem",
                unless="out of resource",
                strength=VAGUE,
            ),
            *(
                Sign(words, strength=LIKELY)
                for words in (
                    "cudaerrormemoryallocation",
                    "cuda_error_out_of_memory",
                    "hiperroroutofmemory",
                    "_status_alloc_failed",
                    "_device_allocation_failed",
                    "cupy.cuda.memory.outofmemory",
                    "_out_of_device_memory",
                    "not enough gpu video memory",
                    "not enough memory, use lower resolution",
                    "you ran out of memory on your gpu",
                )
            ),
            Sign("got an oom, unloading", strength=VAGUE),
            Sign("vram grow failed", strength=LIKELY),
            Sign("ran out of memory when regular vae", severity="info"),
            Sign("tried to allocate", line=r"tried to allocate [\d.]+ [kmg]ib", strength=LIKELY),
            Sign(
                "out of memory",
                line=r"(?:cuda|hip)malloc\w*.{0,60}out of memory",
                unless="host",
                strength=LIKELY,
            ),
            Sign("would exceed allowed memory", strength=LIKELY),
            Sign("erroroutofdevicememory", strength=LIKELY),
            Sign("callbackerroroutofmemory", strength=LIKELY),
            Sign("invalid buffer size: ", line=r"size: [\d.]+ gi?b", strength=LIKELY),
            Sign("failed to allocate memory for requested buffer", strength=VAGUE),
            Sign("_error_out_of_resources", line=r"(?:ur_result|pi|hsa_status)_error", strength=VAGUE),
            *(
                Sign(words, line=rf"{RAISED}.{{0,120}}(?:{short})", unless="shared memory", strength=VAGUE)
                for words, short in (
                    (
                        "out of ",
                        r"\bgpu (?:is |ran |has run )?out of memory|out of (?:vram|(?:gpu|video) memory)",
                    ),
                    ("insufficient ", r"insufficient (?:vram|(?:gpu|video|device) memory)"),
                    ("not enough ", r"not enough (?:free )?(?:vram|(?:gpu|video|device) memory)"),
                )
            ),
        ),
        follows=("shared-memory-exceeded", "ram-exhausted"),
    ),
    Fault(
        "ram-exhausted",
        "error",
        "The computer ran out of RAM",
        "This is the system's memory with its page file or swap, not the GPU's. Loading a large model or "
        "text encoder can briefly need twice its size.",
        _more_ram,
        (
            Sign("defaultcpuallocator", line=r"not enough memory|can't allocate"),
            Sign("error 1455"),
            Sign("paging file is too small"),
            Sign("error 1450", strength=LIKELY),
            Sign("[winerror 8]"),
            Sign("not enough memory resources"),
            Sign("cannot allocate memory", unless="static tls"),
            Sign("memoryerror", line=r"(?:^|[ *]|_array)memoryerror(?::|\s*$)", unless="vram|vbar"),
            Sign("unable to allocate", line=r"for an array with shape"),
            Sign("std::bad_alloc"),
            Sign("bad allocation"),
            Sign("out of memory: kill"),
            Sign("oom-kill"),
            Sign("status=9/kill", strength=LIKELY),
            Sign("killed by the oom killer"),
            Sign("oomkilled", unless=r"oomkilled\W+false"),
            Sign("killed", line=r"(?:^|\]|\d )\s*killed\s*$|\d killed +\S*python", strength=LIKELY),
            Sign("signals.sigkill", strength=LIKELY),
            Sign("_out_of_host_memory"),
            Sign("_host_allocation_failed"),
            Sign("error: out of memory", frames=_PINNING),
            Sign("error: out of memory", near=r"\.pin_memory\(|pin_memory=true|cudahost(?:alloc|register)"),
            Sign("error: out of memory", near=r"\.to\([\w.]*offload_device, non_blocking="),
            Sign(
                "killed",
                line=r"zsh: killed|\bkilled: 9\b|oomd.{0,80}killed|killed process \d+ \(",
                strength=LIKELY,
            ),
            Sign("signal 9", line=r"(?:by|with) signal 9\b", strength=LIKELY),
            Sign("sigkill", line=r"(?:exited|terminated|killed|died).{0,40}sigkill", strength=LIKELY),
            Sign("1455", line=r"(?:error ?code|errno|getlasterror|error)\W{1,3}1455\b"),
            Sign("low virtual memory condition"),
            Sign("insufficient system resources exist", strength=LIKELY),
            Sign("(-4:insufficient memory)"),
            Sign("memory allocation", line=r"memory allocation (?:of \d+ bytes|still) failed"),
            Sign("llvm error: out of memory"),
            Sign("os error 12)"),
            Sign("node running low on memory"),
            Sign(
                "out of memory",
                line=r"(?:cuda|hip)(?:host(?:alloc|register|malloc)|mallochost).{0,80}out of memory",
            ),
            Sign("system memory usage exceeded", line="backend process failed", strength=LIKELY),
            Sign(
                "out of ",
                line=rf"{RAISED}.{{0,80}}out of (?:system|host|cpu) (?:memory|ram)",
                strength=LIKELY,
            ),
            *(
                Sign(killed, line=r"(?:^|[]\d] ?)(?:\?{3,5}|get\?tet)\s*(?:$|\S*python)", strength=LIKELY)
                for killed in ("已杀死", "強制終了", "죽었음", "Убито", "Getötet")
            ),
            Sign("[errno 12]"),
            Sign("[winerror 14]"),
            Sign("alloc_cpu.cpp", line="enforce fail", unless="negative"),
            Sign("buy new ram"),
            Sign("after using all available ram"),
            *(Sign(words) for words in _PAGE_FILE_TRANSLATED),
        ),
    ),
)
