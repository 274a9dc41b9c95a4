"""A stand-in for a graphics card: CUDA tensors that have a size and no data, and a meter on them.

It shows memory, copies, launches and waits for the device. It says nothing of speed, or of the values that a
CUDA kernel gives. Work on CPU tensors goes on for real beside it. It imports nothing of the tests' or the
pack's, so that it also loads in ComfyUI.
"""

import contextlib
import time
import weakref
from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime import interpreter, jit

MB = 2**20
DEVICE = torch.device("cuda", 0)
# Tokens, heads and head size of one self-attention call.
SIZES = {"Wan 14B at 720p": (75_600, 40, 128), "Flux at 1024": (4_608, 24, 128)}
LATENTS = {"Wan 14B at 720p": (1, 16, 21, 90, 160), "Flux at 1024": (1, 16, 128, 128)}
# What ComfyUI leaves free during a job: with dynamic VRAM at least, and without it at most.
FREE = (192 * MB, 700 * MB)
LARGE = 16 * MB  # Less than any Q above, and more than the rows that a verification reads.

_aten = torch.ops.aten
_COPIES = (*(getattr(_aten.to, name) for name in _aten.to.overloads()), _aten._to_copy.default)
_READS = (_aten.item.default, _aten._local_scalar_dense.default, _aten.is_nonzero.default)


@dataclass
class Reading:
    peak: int = 0  # bytes above what was held when the reading began
    copies: int = 0  # new tensors of at least LARGE, so a copy shows as one more than the bare call makes
    launches: int = 0  # of Triton's kernels
    operations: int = 0  # of torch's, other than views
    syncs: int = 0  # reads from the card, copies to it that block, and bare waits
    stalls: int = 0  # syncs that found work queued. The others wait for nothing but their own bytes.
    fetched: int = 0  # bytes of tensors that were copied to RAM


class Card(TorchDispatchMode):
    """`with Card() as card`, then `card.tensor(...)` and `with card.meter() as reading`.

    Every number that is read from it is `answer`. With `limit` set, holding more bytes than that fails.
    """

    def __init__(self, capability=(8, 9), free=FREE[0], answer=0.0):
        super().__init__()
        self.capability, self.free, self.answer = capability, free, answer
        self.held, self.most, self.limit, self._is_busy = 0, 0, None, False
        self.fake = FakeTensorMode(allow_non_fake_inputs=True)
        self._storages, self._readings, self._stack = weakref.WeakSet(), [], contextlib.ExitStack()

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def tensor(self, *shape, dtype=torch.float16):
        return torch.empty(shape, dtype=dtype, device=DEVICE)

    @contextlib.contextmanager
    def meter(self):
        self._readings.append(entry := (Reading(), self.held))
        try:
            yield entry[0]
        finally:
            self._readings = [one for one in self._readings if one is not entry]

    def __enter__(self):
        with self.fake:  # Entering it once gives torch a CUDA device guard that needs no driver.
            pass
        properties = SimpleNamespace(
            **{"name": "Simulated card", "major": self.capability[0], "minor": self.capability[1]},
            **{"total_memory": 24_576 * MB, "multi_processor_count": 128},
        )
        answers = {
            **dict.fromkeys(("_lazy_init", "set_device", "set_rng_state", "empty_cache"), lambda *_: None),
            "current_device": lambda: 0,
            "get_device_capability": lambda *_: self.capability,
            "get_device_name": lambda *_: properties.name,
            "get_device_properties": lambda *_: properties,
            "get_allocator_backend": lambda: "native",
            "get_rng_state": lambda *_: torch.zeros(16, dtype=torch.uint8),
            "mem_get_info": lambda *_: (self.free, properties.total_memory),
            **dict.fromkeys(("memory_allocated", "memory_reserved"), lambda *_: self.held),
            "memory_stats": lambda *_: defaultdict(lambda: self.held),
            "synchronize": lambda *_: self._wait(),
        }
        for patch in (
            mock.patch.multiple(torch.cuda, **answers),
            # A function of its own, since Dynamo keeps a table by function.
            mock.patch.object(torch.accelerator, "synchronize", lambda *_: self._wait()),
            mock.patch.object(FakeTensor, "tolist", lambda tensor: self._read(tensor.shape)),
            *(self._counting(kind) for kind in (interpreter.GridExecutor, jit.JITFunction)),
        ):
            self._stack.enter_context(patch)
        return super().__enter__()

    def __exit__(self, *error):
        self._stack.close()
        return super().__exit__(*error)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = tree_leaves((args, kwargs))
        if not any(isinstance(x, FakeTensor) or getattr(x, "type", None) == "cuda" for x in given):
            return func(*args, **kwargs)
        if func is _aten.equal.default:
            return not self._read(())
        if func in _READS:
            return bool(self._read(())) if func is _aten.is_nonzero.default else self._read(())
        from_ram = any(type(x) is torch.Tensor and x.is_cpu and (x.ndim or func in _COPIES) for x in given)
        # torch would really copy a small tensor from the CPU to the card.
        args = [self.fake.from_tensor(x) if type(x) is torch.Tensor else x for x in args]
        with self.fake:
            attends = func is _aten.scaled_dot_product_attention.default
            out = _fused_attention(*args) if attends else func(*args, **kwargs)
        if isinstance(out, FakeTensor) and out.device.type == "cpu":
            self._wait()
            self._count("fetched", out.numel() * out.element_size())
            return torch.full(out.shape, self.answer).to(out.dtype)
        if from_ram and func.namespace == "aten":  # The pack's operators take a handle that stays in RAM.
            self._wait()
        elif any(isinstance(x, FakeTensor) for x in tree_leaves(out)) and _does_work(func, args, out):
            self._queue("operations")
        for tensor in tree_leaves(out):
            if isinstance(tensor, FakeTensor):
                self._hold(tensor.untyped_storage())
        return out

    def _counting(self, kind):
        """Triton's kernels are launched with their real arguments, and do nothing on the card."""
        name = "run" if kind is jit.JITFunction else "__call__"
        real = getattr(kind, name)

        def launch(kernel, *args, **kwargs):
            on_card = any(isinstance(x, FakeTensor) for x in args)
            return self._queue("launches") if on_card else real(kernel, *args, **kwargs)

        return mock.patch.object(kind, name, launch)

    def _hold(self, storage):
        if storage in self._storages:
            return
        if self.limit is not None and self.held + storage.nbytes() > self.limit:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {storage.nbytes()} bytes.")
        self._storages.add(storage)
        self._change(storage.nbytes())
        weakref.finalize(storage, self._change, -storage.nbytes())
        self._count("copies", storage.nbytes() >= LARGE)

    def _change(self, size):
        self.held += size
        self.most = max(self.most, self.held)
        for reading, before in self._readings:
            reading.peak = max(reading.peak, self.held - before)

    def _count(self, figure, amount=1):
        for reading, _ in self._readings:
            setattr(reading, figure, getattr(reading, figure) + amount)

    def _queue(self, figure):
        self._count(figure)
        self._is_busy = True

    def _wait(self):
        self._count("syncs")
        self._count("stalls", self._is_busy)
        self._is_busy = False

    def _read(self, shape):
        self._wait()
        return torch.full(shape, self.answer).tolist()


def _does_work(func, args, out):
    """torch lists a cast as a view, since it is one where nothing changes."""
    return out is not args[0] if func in _COPIES else not getattr(func, "is_view", False)


def _fused_attention(q, k, v, *rest):
    """It allocates only its result. A whole call takes long enough for `auto` to prefer Sage."""
    time.sleep(0.25 * (q.shape[2] == k.shape[2] > 4096))
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)
