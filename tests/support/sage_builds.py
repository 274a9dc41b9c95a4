"""Build Sage's real Triton kernels ahead of time for one card, with the real ptxas. Run as a program."""

import json
import sys

import sageattention
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction, mangle_type

TARGET, built = GPUTarget("cuda", int(sys.argv[1]), 32), []


def build(kernel, *args, grid, warmup, num_warps=4, num_stages=3, **named):
    given = dict(zip(kernel.arg_names, args, strict=False)) | named
    fixed = {one.name: given[one.name] for one in kernel.params if one.is_constexpr}
    fixed |= {name: 1 for name, value in given.items() if type(value) is int and value == 1}
    types = {name: "constexpr" if name in fixed else mangle_type(given[name]) for name in kernel.arg_names}
    options = {"num_warps": num_warps, "num_stages": num_stages}
    made = triton.compile(triton.compiler.ASTSource(kernel, types, fixed), TARGET, options)
    built.append({"code": len(made.asm["cubin"]), "shared memory": made.metadata.shared})


JITFunction.run = build
says_cuda = type("SaysCuda", (torch.Tensor,), {"is_cuda": True})
q, k, v = torch.zeros(3, 1, 2, 256, 128, dtype=torch.float16)
sageattention.sageattn(q.as_subclass(says_cuda), k, v)
print(json.dumps(built))
