"""Memory that ran out."""

from ..advice import by_machine, start_with
from ..messages import say
from ..records import certain, error, likely, vague
from ._shared import RAISED, status

_PINNING = r"in (?:block_swap|\w*pin_memory\w*|swap_blocks?\w*)\b"
_VRAM = r"(?:vram|(?:gpu|video|device) memory)"
_NO_VRAM = rf"\bgpu (?:is |ran |has run )?out of memory|(?:out of|insufficient|not enough(?: free)?) {_VRAM}"
_PAGE_FILE_TRANSLATED = (
    "auslagerungsdatei ist zu klein",
    "fichier de pagination est insuffisant",
    "页面文件太小",
    "分頁檔太小",
    "ページング ファイルが小さすぎる",
    "페이징 파일이 너무 작습니다",
    "подкачки слишком мал",
)

FAULTS = (
    error(
        "vram-exhausted",
        "The GPU ran out of memory",
        "The job needs more VRAM than is free. Nothing is broken.",
        "Lower the resolution, the number of frames or the batch size, or load an fp8 or GGUF model. If it "
        "happened in the VAE, use the tiled VAE nodes. Close other programs that use the GPU.",
        *(likely(f"{device} out of memory") for device in ("cuda", "hip", "xpu", "mps backend")),
        likely("allocation on device", "would exceed allowed memory", "vram grow failed"),
        likely(
            "out of memory", line=r"\b(?:cuda|hip)\b[a-z \]]{0,20}[ (]{0,2}\d{0,3}[ ):]{1,4}out of memory"
        ),
        vague("outofmemoryerror", line=r"torch\.(?:cuda\.)?outofmem", unless="out of resource"),
        likely(
            *status("memory_allocation", "out_of_memory"),
            "erroroutofdevicememory",
            "_status_alloc_failed",
            "_device_allocation_failed",
            "cupy.cuda.memory.outofmemory",
            "_out_of_device_memory",
            "not enough gpu video memory",
            "not enough memory, use lower resolution",
            "you ran out of memory on your gpu",
        ),
        vague("got an oom, unloading", "failed to allocate memory for requested buffer"),
        certain("ran out of memory when regular vae", severity="info"),
        likely("tried to allocate", line=r"tried to allocate [\d.]+ [kmg]ib"),
        likely("out of memory", line=r"(?:cuda|hip)malloc\w*.{0,60}out of memory", unless="host"),
        likely("invalid buffer size: ", line=r"size: [\d.]+ gi?b"),
        vague("_error_out_of_resources", line=r"(?:ur_result|pi|hsa_status)_error"),
        vague(
            "out of ",
            "insufficient ",
            "not enough ",
            line=rf"{RAISED}.{{0,120}}(?:{_NO_VRAM})",
            unless="shared memory",
        ),
        follows=("shared-memory-exceeded", "ram-exhausted"),
    ),
    error(
        "ram-exhausted",
        "The computer ran out of RAM",
        "This is the system's memory with its page file or swap, not the GPU's. Loading a large model or "
        "text encoder can briefly need twice its size.",
        (
            by_machine(say("fix.ram"), wsl=say("fix.ram-wsl"), windows=say("fix.ram-windows")),
            start_with("--disable-pinned-memory", "--cache-none"),
        ),
        certain("defaultcpuallocator", line=r"not enough memory|can't allocate"),
        certain("error 1455", "paging file is too small", *_PAGE_FILE_TRANSLATED),
        likely("error 1450", "insufficient system resources exist", "status=9/kill", "signals.sigkill"),
        certain("[winerror 8]", "[winerror 14]", "not enough memory resources"),
        certain("cannot allocate memory", unless="static tls"),
        certain("memoryerror", line=r"(?:^|[ *]|_array)memoryerror(?::|\s*$)", unless="vram|vbar"),
        certain("unable to allocate", line=r"for an array with shape"),
        certain("std::bad_alloc", "bad allocation"),
        certain("out of memory: kill", "oom-kill", "killed by the oom killer"),
        certain("oomkilled", unless=r"oomkilled\W+false"),
        likely("killed", line=r"(?:^|\]|\d )\s*killed\s*$|\d killed +\S*python"),
        certain("_out_of_host_memory", "_host_allocation_failed"),
        certain("error: out of memory", frames=_PINNING),
        certain("error: out of memory", near=r"\.pin_memory\(|pin_memory=true|cudahost(?:alloc|register)"),
        certain("error: out of memory", near=r"\.to\([\w.]*offload_device, non_blocking="),
        likely("killed", line=r"zsh: killed|\bkilled: 9\b|oomd.{0,80}killed|killed process \d+ \("),
        likely("signal 9", line=r"(?:by|with) signal 9\b"),
        likely("sigkill", line=r"(?:exited|terminated|killed|died).{0,40}sigkill"),
        certain("1455", line=r"(?:error ?code|errno|getlasterror|error)\W{1,3}1455\b"),
        certain("low virtual memory condition", "node running low on memory"),
        certain("(-4:insufficient memory)", "llvm error: out of memory"),
        certain("memory allocation", line=r"memory allocation (?:of \d+ bytes|still) failed"),
        certain("os error 12)", "[errno 12]"),
        certain(
            "out of memory",
            line=r"(?:cuda|hip)(?:host(?:alloc|register|malloc)|mallochost).{0,80}out of memory",
        ),
        likely("system memory usage exceeded", line="backend process failed"),
        likely("out of ", line=rf"{RAISED}.{{0,80}}out of (?:system|host|cpu) (?:memory|ram)"),
        likely(
            "已杀死",
            "強制終了",
            "죽었음",
            "Убито",
            "Getötet",
            line=r"(?:^|[]\d] ?)(?:\?{3,5}|get\?tet)\s*(?:$|\S*python)",
        ),
        certain("alloc_cpu.cpp", line="enforce fail", unless="negative"),
        certain("buy new ram", "after using all available ram"),
    ),
)
