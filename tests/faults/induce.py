"""Make the real libraries fail, and print what the guards would read. Run by test_real_faults.py."""

import contextlib
import importlib
import json
import os
import sys
import sysconfig
import tempfile
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch
import triton
import triton.language as tl
from torch._inductor import codecache, config
from torch._inductor.runtime.cache_dir_utils import cache_dir
from triton.backends.compiler import GPUTarget
from triton.runtime import build

from accelguard.faults import describe

FOLDER = Path(sys.argv[1])
SOURCE = """#include <Python.h>
static struct PyModuleDef m = {PyModuleDef_HEAD_INIT, "cuda_utils", 0, -1, 0};
PyMODINIT_FUNC PyInit_cuda_utils(void) { return PyModule_Create(&m); }
"""
texts = {}


@contextlib.contextmanager
def trial(name, **variables):
    cache = {"TRITON_CACHE_DIR": str(FOLDER / name.split()[0])}
    with tempfile.TemporaryFile() as errors, mock.patch.dict(os.environ, {**cache, **variables}):
        os.dup2(errors.fileno(), 2)
        try:
            yield
            texts[name] = "did not fail"
        except Exception as error:
            errors.seek(0)
            texts[name] = errors.read().decode() + describe(error)
    torch._dynamo.reset()
    if hasattr(build, "_find_compiler"):
        build._find_compiler.cache_clear()


@triton.jit
def double(x):
    tl.store(x, tl.load(x).to(tl.float32) * 2)


def launcher():
    if hasattr(build, "compile_module_from_src"):
        return build.compile_module_from_src(SOURCE, "cuda_utils")
    # Triton 3.3 has it in the back end, which links against the driver.
    driver = importlib.import_module("triton.backends.nvidia.driver")
    with mock.patch.multiple(driver, library_dirs=list, libraries=[]):
        return driver.compile_module_from_src(SOURCE, "cuda_utils")


def assemble(pointer, arch):
    triton.compile(triton.compiler.ASTSource(double, {"x": pointer}), target=GPUTarget("cuda", arch, 32))


with trial("fp8-unsupported-arch"):
    assemble("*fp8e4nv", 86)
with trial("ptxas-too-old"):
    assemble("*fp32", 121 if triton.__version__ < "3.5" else 130)
with trial("gpu-too-old"):
    assemble("*bf16", 35)

with trial("c-compiler-missing", CC=str(FOLDER / "no-such-compiler")):
    launcher()
paths = {**sysconfig.get_paths(), "include": str(FOLDER)}
with trial("python-headers-missing"), mock.patch("sysconfig.get_paths", return_value=paths):
    launcher()
(FOLDER / "a-file").touch()
with trial("cache-not-writable triton", TRITON_CACHE_DIR=str(FOLDER / "a-file" / "cache")):
    launcher()
with trial("cache-not-writable inductor", TORCHINDUCTOR_CACHE_DIR=str(FOLDER / "a-file" / "cache")):
    cache_dir()
with trial("compile-cache-corrupt group"):
    assemble("*fp32", 89)
    for group in (FOLDER / "compile-cache-corrupt").rglob("double.json"):
        group.write_text("")
    assemble("*fp32", 89)
with trial("compile-cache-corrupt library"):
    (FOLDER / "kernel.so").touch()
    codecache.CppCodeCache._load_library(str(FOLDER / "kernel.so"), "key")

with trial("cxx-compiler-missing"), config.patch({"cpp.cxx": ("no-such-compiler",)}):
    torch.compile(lambda x: x.sin() + 1)(torch.ones(4))
with trial("dynamo-unsupported"):
    torch.compile(lambda x: x + os.getpid(), fullgraph=True, backend="eager")(torch.ones(4))
with trial("recompile-limit"):
    compiled = torch.compile(lambda x: x + 1, fullgraph=True, dynamic=False, backend="eager")
    for size in range(2, 20):
        compiled(torch.ones(size))
with trial("none compiled"):
    torch.compile(lambda x: x @ x, backend="eager")(torch.ones(2, 3))
with trial("none whole graph"):
    torch.compile(lambda x: x @ x, fullgraph=True, backend="eager")(torch.ones(2, 3))

with trial("ram-exhausted"):
    torch.empty(2**60, dtype=torch.uint8)
with trial("model-file-corrupt cut"):
    safetensors.torch.load(safetensors.torch.save({"w": torch.ones(64)})[:-9])
with trial("model-file-corrupt page"):
    (FOLDER / "page.safetensors").write_text("<!DOCTYPE html><html>Sign in</html>")
    safetensors.torch.load_file(FOLDER / "page.safetensors")
with trial("model-file-corrupt zip"):
    torch.save(torch.ones(64), FOLDER / "w.pt")
    (FOLDER / "w.pt").write_bytes((FOLDER / "w.pt").read_bytes()[:300])
    torch.load(FOLDER / "w.pt")

(FOLDER / "texts.json").write_text(json.dumps(texts))
