"""Trials of Triton's toolchain, for a child process. They need no GPU, and raise on failure."""

import inspect
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.pop("TRITON_INTERPRET", None)  # Triton reads it as it is imported.

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import build

from ..store import scratch

_MODULE = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "launcher_trial", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_launcher_trial(void) { return PyModule_Create(&definition); }
"""
_LOAD = (
    "import sys, importlib.util as u; "
    "u.module_from_spec(u.spec_from_file_location('launcher_trial', sys.argv[1]))"
)


def _double(values):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  Triton reads annotations
    places = values + tl.arange(0, 64)
    tl.store(places, tl.load(places).to(tl.float32) * 2)


def assemble(capability: int | None = 89, dtype: str = "fp32") -> dict[str, Any]:
    """Compile a kernel down to machine code. 120 is NVIDIA's sm120, and None another maker's GPU."""
    target = (
        GPUTarget("cuda", capability, 32) if capability else triton.runtime.driver.active.get_current_target()
    )
    with tempfile.TemporaryDirectory(dir=scratch.folder(), ignore_cleanup_errors=True) as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        source = ASTSource(triton.JITFunction(_double), {"values": f"*{dtype}"})
        kernel = triton.compile(source, target=target)
        name = f"sm{target.arch}" if target.backend == "cuda" else str(target.backend)
        return {"triton": triton.__version__, "target": name, "bytes": len(kernel.kernel)}


def launcher(on_gpu: bool = False) -> dict[str, Any]:
    """Have Triton build a C module afresh, and load it. With a GPU, start Triton's own launcher too."""
    with tempfile.TemporaryDirectory(dir=scratch.folder(), ignore_cleanup_errors=True) as folder:
        source = Path(folder, "launcher_trial.c")
        source.write_text(_MODULE, encoding="ascii")
        # The public builders change between releases and use the cache. This one only gained `ccflags`.
        flags: list[list[str]] = [[]] if "ccflags" in inspect.signature(build._build).parameters else []
        library = build._build("launcher_trial", str(source), folder, [], [], [], *flags)
        # Loaded in a process of its own, because Windows cannot delete a library that is in use.
        subprocess.run([sys.executable, "-c", _LOAD, library], check=True)
    if on_gpu:
        # This links against the driver's library and the toolkit's headers, which the first build does not.
        triton.runtime.driver.active.utils  # noqa: B018
    return {"triton": triton.__version__, "driver": on_gpu}
